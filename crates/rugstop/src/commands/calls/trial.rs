//! `rugstop calls test`: the guard's own rules, on a call that is not made.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rugstop_contract::{ItemId, ItemType, Limits, Lock, json, text};
use rugstop_engine::guarding::local_files;
use rugstop_engine::workspace::Workspace;
use rugstop_engine::{unconfirmed, written};
use rugstop_guard::rules::{self, Action, LocalFiles, Ruling, ToolCall};
use rugstop_guard::{Flag, History, Mark, Policy, Reason, Source};
use rugstop_store::ActiveSettings;
use rugstop_store::events::Reader;
use rugstop_store::shared::switch::Switch;
use serde_json::{Value, json};

use crate::flags::Output;
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A pinned tool, or a server and a resource's URI
    #[arg(value_name = "SERVER/TOOL", required_unless_present = "recorded")]
    call: Option<String>,
    /// Its arguments, as a JSON object
    #[arg(default_value = "{}")]
    arguments: String,
    /// Try the calls in the event log, and show those that would be decided otherwise
    #[arg(long, conflicts_with = "call")]
    recorded: bool,
    /// Use this file in place of the project's settings
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// As if a result had just been flagged
    #[arg(long)]
    flagged: bool,
}

/// A history with nothing in it, but perhaps a flag.
struct Supposed(bool);

impl History for Supposed {
    fn latest_flag(&mut self) -> Option<Flag> {
        self.0.then(|| Flag { origin: "some server".to_owned(), rules: vec!["supposed".to_owned()] })
    }

    fn sources(&mut self, marks: &[Mark], _: bool) -> Vec<Option<Source>> {
        vec![None; marks.len()]
    }
}

/// What a guard of one server would go by.
struct Guarded {
    policy: Policy,
    files: LocalFiles,
}

pub(super) fn run(workspace: &Workspace, args: &Args, output: &Output) -> Result<Exit> {
    // The project's servers come last, and so win.
    let mut policies = BTreeMap::new();
    for project in workspace.projects(false)?.into_iter().rev() {
        let settings = project.settings()?;
        let settings = args.rules.as_ref().map_or(Ok(settings.clone()), |path| settings.with_project_file(path))?;
        let Lock { servers, .. } = project.lock()?.unwrap_or_default();
        let files = local_files(&project);
        let mut in_force = ActiveSettings::from(settings);
        if args.rules.is_none() && !unconfirmed::check_confirmed(&project)? {
            in_force = in_force.distrusting_the_project();
        }
        for (name, pins) in servers {
            let policy = in_force.policy(&name, None, None, &pins);
            policies.insert(name, Guarded { policy, files: files.clone() });
        }
    }
    let Some(call) = &args.call else { return recorded(workspace, &policies, args, output) };
    let arguments = json::parse(args.arguments.as_bytes(), Limits::default().nesting).context("the arguments")?;
    ensure!(arguments.is_object(), "the arguments are a JSON object, such as '{{\"path\": \"a.txt\"}}'");
    let of_server = |guarded: &Guarded| {
        let Guarded { policy, files } = guarded;
        let name = call.strip_prefix(&policy.server)?.strip_prefix('/')?;
        let ruling = rule_on(guarded, name, &arguments, args.flagged)
            .map(|ruling| misfit(policy, name, &arguments).filter(|_| ruling.action != Action::Deny).unwrap_or(ruling))
            .or_else(|| name.contains(':').then(|| policy.rules.on_resource(name, files)))?;
        let is_off = Switch::new(&workspace.folders)
            .is_off(&[&policy.server, written::family_of(&policy.server)], Some(name))
            .unwrap_or(true);
        let off = Ruling {
            action: Action::Deny,
            rules: vec!["disabled".to_owned()],
            why: "`rugstop disable` has switched it off".to_owned(),
        };
        Some(if is_off { off } else { ruling })
    };
    let ruling = policies
        .values()
        .find_map(of_server)
        .with_context(|| format!("`{call}` is no pinned SERVER/TOOL; `rugstop scan` pins servers"))?;
    if output.is_json() {
        terminal::print(&json::pretty(
            &json!({ "version": 1, "verdict": ruling.action, "rules": ruling.rules, "why": ruling.why }),
        ))?;
    } else {
        terminal::say(&explained(&ruling))?;
    }
    Ok(if ruling.action == Action::Allow { Exit::Clean } else { Exit::Findings })
}

fn pinned<'a>(policy: &'a Policy, tool: &str) -> Option<&'a Value> {
    Some(policy.pins.items.get(&ItemId::new(ItemType::Tool, tool))?.definitions().next()?.value())
}

fn rule_on(Guarded { policy, files }: &Guarded, tool: &str, arguments: &Value, is_flagged: bool) -> Option<Ruling> {
    let definition = pinned(policy, tool)?;
    let call = ToolCall::new(&policy.server, tool, definition, policy.capabilities(tool, definition), arguments);
    Some(rules::decide(&policy.rules, &call.with_files(files), &mut Supposed(is_flagged)).ruling)
}

fn misfit(policy: &Policy, tool: &str, arguments: &Value) -> Option<Ruling> {
    let problem = rugstop_guard::check_given_arguments(&pinned(policy, tool)?["inputSchema"], arguments)?;
    let why = format!("its arguments do not fit the approved schema: {problem}");
    Some(Ruling { action: Action::Deny, rules: vec!["arguments".to_owned()], why })
}

fn word(action: Action) -> String {
    format!("{action:?}").to_lowercase()
}

fn explained(Ruling { action, rules, why }: &Ruling) -> String {
    if rules.is_empty() {
        "allow: no rule matches".to_owned()
    } else {
        format!("{}, by {}: {why}", word(*action), rules.join(" and "))
    }
}

fn recorded(workspace: &Workspace, policies: &BTreeMap<String, Guarded>, args: &Args, output: &Output) -> Result<Exit> {
    let (mut changes, mut tried, mut blind) = (BTreeMap::<_, usize>::new(), 0, 0);
    Reader::new(&workspace.folders).read(|event, _| {
        // The others were decided by a pin, the switch or a person, and would be again.
        let is_ruled = event.method.as_deref() == Some("tools/call")
            && (event.reason.text().is_none() || matches!(event.reason.known(), Some(Reason::Rule | Reason::Ticket)));
        let guarded = policies.get(event.server_name()).filter(|_| is_ruled);
        let (tool, was) = (event.tool.as_deref().unwrap_or_default(), event.verdict.text().unwrap_or_default());
        let arguments = event.arguments.clone().unwrap_or(json!({}));
        if let Some(ruling) = guarded.and_then(|guarded| rule_on(guarded, tool, &arguments, args.flagged)) {
            tried += 1;
            blind += usize::from(event.arguments.is_none());
            if word(ruling.action) != was {
                let call = format!("{}/{tool}", event.server_name());
                *changes.entry((call, was.to_owned(), ruling.action, ruling.rules, ruling.why)).or_default() += 1;
            }
        }
        Ok(true)
    })?;
    ensure!(tried > 0, "nothing to check: the event log has no call to a pinned tool");
    if blind > 0 {
        terminal::warn(&format!(
            "{blind} of the calls were tried without arguments, which only `arguments = true` under [events] records"
        ));
    }
    let total: usize = changes.values().sum();
    if output.is_json() {
        let row = |((call, was, action, rules, why), count)| json!({ "call": call, "was": was, "verdict": action, "rules": rules, "why": why, "count": count });
        terminal::print(&json::pretty(
            &json!({ "version": 1, "tried": tried, "changes": Vec::from_iter(changes.into_iter().map(row)) }),
        ))?;
    } else {
        for ((call, was, action, rules, why), count) in changes {
            terminal::say(&format!(
                "{call}, {}: was {was}, now {}",
                text::count(count, "call"),
                explained(&Ruling { action, rules, why })
            ))?;
        }
        terminal::say(&format!("{total} of {} would be decided otherwise.", text::count(tried, "recorded call")))?;
    }
    Ok(if total == 0 { Exit::Clean } else { Exit::Findings })
}
