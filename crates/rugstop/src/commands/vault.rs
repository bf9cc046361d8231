//! `rugstop vault`

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, bail, ensure};
use rugstop_contract::{ItemId, ItemType, json};
use rugstop_engine::frontend::Frontend;
use rugstop_engine::launch;
use rugstop_engine::targets::{Configs, Group};
use rugstop_engine::workspace::Workspace;
use rugstop_store::vault::{Binding, Entry, Vault};
use serde_json::json;

use crate::flags::Output;
use crate::{Exit, terminal};

/// A shorter value would be scrubbed out of ordinary words.
const LENGTHS: std::ops::RangeInclusive<usize> = 6..=16_384;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store a secret, read from a prompt or from stdin, in place of any by that name
    Set(Bound),
    /// Bind a stored secret anew, as after an upgrade of its server; needs a terminal
    Bind(Bound),
    /// Show the names and what each is bound to
    List,
    /// Print a value; needs a terminal
    Get {
        /// As in {{VAULT:NAME}}
        name: String,
    },
    /// Remove a secret
    #[command(alias = "remove")]
    Rm {
        /// As in {{VAULT:NAME}}
        name: String,
    },
}

#[derive(clap::Args)]
struct Bound {
    /// As in {{VAULT:NAME}}
    name: String,
    /// Who may have it
    #[arg(long = "for", value_name = "SERVER[/TOOL]", required = true)]
    receivers: Vec<String>,
    /// The server is in your own lock [default: the project's, or else your own]
    #[arg(long, short)]
    global: bool,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let vault = Vault::new(&workspace.folders);
    let absent = |name: &str| format!("the vault has no `{name}`; `rugstop vault list` shows what it has");
    match &args.action {
        Action::Set(bound) => {
            let is_name = |name: &str| {
                !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
            };
            ensure!(is_name(&bound.name), "a secret's name is made of letters, digits, `_`, `-` and `.`");
            let entry = Entry { bindings: bindings(workspace, bound)?, value: value(&bound.name)? };
            let (_, key) = vault.update(|contents| Ok(contents.secrets.insert(bound.name.clone(), entry)))?;
            args.output.done(
                json!({ "stored": bound.name, "for": bound.receivers }),
                &format!(
                    "Stored. Write {{{{VAULT:{}}}}} where {} needs it. The vault's key is in {key}.",
                    bound.name,
                    bound.receivers.join(" or ")
                ),
            )?;
        }
        Action::Bind(bound) => {
            terminal::require("binding a stored secret")?;
            let bindings = bindings(workspace, bound)?;
            vault.update(|contents| {
                contents
                    .secrets
                    .get_mut(&bound.name)
                    .map(|entry| entry.bindings = bindings)
                    .with_context(|| absent(&bound.name))
            })?;
            args.output.done(
                json!({ "bound": bound.name, "for": bound.receivers }),
                &format!("Bound {} to {} alone.", bound.name, bound.receivers.join(" and ")),
            )?;
        }
        Action::Get { name } => {
            terminal::require("reading a secret")?;
            let entry = vault.read()?.secrets.remove(name).with_context(|| absent(name))?;
            terminal::print(&if args.output.is_json() {
                json::pretty(&json!({ "version": 1, "name": name, "value": entry.value }))
            } else {
                rugstop_contract::text::visible(&entry.value).into_owned() + "\n"
            })?;
        }
        Action::Rm { name } => {
            vault.update(|contents| contents.secrets.remove(name).with_context(|| absent(name)))?;
            args.output.done(
                json!({ "removed": name }),
                &format!("Removed {name}. A server that was given it still knows it."),
            )?;
        }
        Action::List => list(workspace, &vault, &args.output)?,
    }
    Ok(Exit::Clean)
}

fn list(workspace: &Workspace, vault: &Vault, output: &Output) -> Result<()> {
    let secrets = vault.read()?.secrets;
    let receiver =
        |Binding { server, tool, .. }: &Binding| if tool == "*" { server.clone() } else { format!("{server}/{tool}") };
    let rows = secrets.iter().flat_map(|(name, entry)| entry.bindings.iter().map(move |binding| (name, binding)));
    if output.is_json() {
        let rows = rows.map(
            |(name, binding)| json!({ "name": name, "for": receiver(binding), "lock": binding.lock.to_string_lossy() }),
        );
        return terminal::print(&json::pretty(&json!({ "version": 1, "secrets": Vec::from_iter(rows) })));
    } else if secrets.is_empty() {
        return terminal::say("The vault is empty. `rugstop vault set NAME --for SERVER` stores a secret.");
    }
    rows.into_iter().try_for_each(|(name, binding)| {
        terminal::say(&format!("{name}  for {}  in {}", receiver(binding), workspace.show(&binding.lock)))
    })
}

fn value(name: &str) -> Result<String> {
    let mut value = String::new();
    if io::stdin().is_terminal() {
        value = terminal::Terminal.ask_for_value(&format!("The value of {name}:"), true).unwrap_or_default();
    } else {
        io::stdin()
            .take(2 * *LENGTHS.end() as u64)
            .read_to_string(&mut value)
            .context("cannot read the value as text")?;
    }
    let value = value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(
        LENGTHS.contains(&value.len()),
        "nothing was stored: a value has from {} to {} bytes",
        LENGTHS.start(),
        LENGTHS.end()
    );
    Ok(value.to_owned())
}

fn bindings(workspace: &Workspace, bound: &Bound) -> Result<Vec<Binding>> {
    let groups = Configs { all: !bound.global, global: bound.global, ..Configs::default() }.groups(workspace)?;
    let bind = |receiver: &String| {
        let found = groups.iter().find_map(|group| binding(group, receiver).transpose());
        found.with_context(|| {
            format!("no server of `{receiver}` is configured or pinned here; `rugstop list --all` shows the servers")
        })?
    };
    bound.receivers.iter().map(bind).collect()
}

/// To the launches that are approved. A server that needs its secret to start has only its config so far.
fn binding(group: &Group, receiver: &str) -> Result<Option<Binding>> {
    let mut servers = group.lock.servers.keys().chain(group.targets.iter().map(|target| &target.name));
    let Some((server, tool)) = servers.find_map(|server| {
        let rest = receiver.strip_prefix(server.as_str())?;
        Some((server, if rest.is_empty() { "*" } else { rest.strip_prefix('/')? }))
    }) else {
        return Ok(None);
    };
    let pins = group.lock.servers.get(server);
    if pins.is_some_and(|pins| !tool.contains('*') && !pins.items.contains_key(&ItemId::new(ItemType::Tool, tool))) {
        bail!("{server} has no approved tool `{tool}`");
    }
    let mut launches: BTreeSet<_> =
        pins.into_iter().flat_map(|pins| pins.launches()).map(|(_, approved)| launch::identity(&approved)).collect();
    let own = group.targets.iter().filter(|target| target.name == *server && launch::obstacle(group, target).is_none());
    launches.extend(own.filter_map(|target| launch::observe(group, target, None)).map(|seen| launch::identity(&seen)));
    ensure!(!launches.is_empty(), "{server} has no approved launch to bind the secret to; run `rugstop scan` first");
    Ok(Some(Binding { lock: group.project.lock_path.clone(), server: server.clone(), tool: tool.to_owned(), launches }))
}
