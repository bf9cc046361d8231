//! `rugstop import`: RugSnare's pins and rules. The pins cover only part of each definition, so the rest stays to be reviewed.

mod policies;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rugstop_contract::{Contract, Definition, Digest, ItemId, ItemType, Launch, Limits, List, ServerPins, json, text};
use rugstop_engine::check::{Check, InspectOptions};
use rugstop_engine::targets::{Group, Target};
use rugstop_engine::workspace::Workspace;
use rugstop_engine::written;
use rugstop_store::files;
use serde_json::{Map, Value, json};

use crate::flags::{ConfigFlags, ReportOutput, SurveyFlags};
use crate::{Exit, terminal};

/// What RugSnare keeps of an item, where it has it.
const COVERED: [&str; 6] = ["name", "description", "inputSchema", "annotations", "arguments", "mimeType"];

#[derive(clap::Args)]
pub(super) struct Args {
    /// RugSnare's folder, or its pins.json
    #[arg(default_value = ".rugsnare")]
    path: PathBuf,
    #[command(flatten)]
    configs: ConfigFlags,
    #[command(flatten)]
    survey_options: SurveyFlags,
    #[command(flatten)]
    output: ReportOutput,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let path = if args.path.is_file() { args.path.clone() } else { args.path.join("pins.json") };
    let file = json::parse(files::read_text(&path)?.as_bytes(), Limits::MAX_NESTING)
        .with_context(|| path.display().to_string())?;
    ensure!(
        file["version"] == 1,
        "{}: not version 1 of RugSnare's pins, which is the one that rugstop reads",
        path.display()
    );
    let servers = file["servers"].as_object().filter(|servers| !servers.is_empty());
    let servers = servers.with_context(|| format!("nothing to import: {} pins no server", path.display()))?;
    let mut group = args.configs.configs().groups(workspace)?.into_iter().next().context("no config was found")?;
    group.broken.clear();
    terminal::require_if_set(&group.project)?;
    let (old, new): (Vec<_>, Vec<_>) = servers.iter().partition(|(name, _)| group.lock.servers.contains_key(*name));
    let mut summary: Vec<_> =
        old.iter().map(|(name, _)| format!("{name} is pinned already, and was left as it was.")).collect();

    // The servers are asked what they offer now, to check bare hashes against and to review the rest from.
    let project = group.project.clone();
    summary.extend(policies::import(path.parent().unwrap_or(&path), &project)?);
    let mut check = Check::new(&project, project.settings()?, &InspectOptions::default())?;
    let mut targets = Vec::new();
    for (name, server) in &new {
        let noted = noted_target(&group, name, &server["cmd"]);
        let configured = group.active().find(|target| target.name == **name && !runs_rugsnare(target)).cloned();
        if let Some(pins) =
            configured.as_ref().zip(noted.as_ref()).and_then(|(now, then)| earlier_launch(&group, now, then))
        {
            group.lock.servers.insert((*name).clone(), pins);
        }
        targets.extend(configured.or(noted));
    }
    let listed = check.list(&group, targets, &args.survey_options.options());
    let lock = group.project.update_lock(|lock| {
        for (name, server) in &new {
            let live = listed.iter().find(|one| one.target.name == **name);
            let mut pins = convert(server, live.and_then(|live| live.contract.as_ref()));
            let count = pins.items.keys().filter(|id| id.kind != ItemType::Server).count();
            summary.push(format!("Imported {name}: {}.", text::count(count, "item")));
            if let Some((live, launch)) = live.and_then(|live| Some((live, live.launch.as_ref()?))) {
                pins.add(live.target.launch_id(), launch.definition());
            }
            pins.items.extend(group.lock.servers.get(*name).map(|earlier| earlier.items.clone()).unwrap_or_default());
            if !pins.items.is_empty() {
                lock.servers.entry((*name).clone()).or_insert(pins);
            }
        }
        Ok(lock.clone())
    })?;
    for one in &listed {
        check.compare(&group, one, &lock.servers.get(&one.target.name).cloned().unwrap_or_default());
    }
    check.inspect(&lock, &group.places);
    if check.report.fails() {
        summary.push("RugSnare's pins did not cover the above. Review it with `rugstop approve`.".to_owned());
    }
    args.output.print(&check.report, &summary)
}

fn runs_rugsnare(target: &Target) -> bool {
    let is_wrapped = target.launch.iter().flat_map(Launch::words).take(3).any(|word| word.contains("rugsnare"));
    if is_wrapped {
        terminal::warn(&format!(
            "{}: its config still starts RugSnare; take that out, and then run `rugstop wrap`",
            target.name
        ));
    }
    is_wrapped
}

/// Pins with only the command that RugSnare approved, if the config has another now.
fn earlier_launch(group: &Group, now: &Target, then: &Target) -> Option<ServerPins> {
    let (seen, noted, run) = (now.launch.as_ref()?, then.launch.clone()?, then.invocation.as_ref().ok()?);
    (!written::fits(seen, &written::words_of(run), &group.portable(), true)).then_some(())?;
    let mut pins = ServerPins::default();
    pins.add(now.launch_id(), Launch { command: noted.command, args: noted.args, ..seen.clone() }.definition());
    Some(pins)
}

/// The command that RugSnare noted.
fn noted_target(group: &Group, name: &str, cmd: &Value) -> Option<Target> {
    let args = cmd["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let words: Vec<_> = [cmd["command"].as_str()?].into_iter().chain(args).map(str::to_owned).collect();
    let mut target = group.target_of(name, written::invocation_of(&words));
    let env = cmd["env"].as_object().into_iter().flatten();
    let mut invocation = written::invocation_of(&words);
    invocation.env = env.filter_map(|(name, value)| Some((name.clone(), Some(value.as_str()?.to_owned())))).collect();
    let env = group.portable().launch(&Launch { env: invocation.env.clone(), ..Launch::default() }).env;
    (target.launch, target.invocation) = (target.launch.map(|launch| Launch { env, ..launch }), Ok(invocation));
    Some(target)
}

fn convert(server: &Value, live: Option<&Contract>) -> ServerPins {
    let mut pins =
        ServerPins { facts: live.map(|live| live.facts.clone()).unwrap_or_default(), ..ServerPins::default() };
    for list in List::ALL {
        let approved =
            server[list.member].as_object().into_iter().flatten().filter(|(_, pin)| pin["approved"] != false);
        for (name, pin) in approved {
            let id = ItemId::new(list.kind, name);
            let seen = live.and_then(|live| live.items.get(&id)).map(Definition::value);
            covered(list, name, pin, seen)
                .into_iter()
                .for_each(|part| pins.add(id.clone(), Definition::new(list.kind, part)));
        }
    }
    // A server's bare name is nothing that the model reads.
    let name = live.and_then(|live| live.items.get(&ItemId::SERVER)?.value()["serverInfo"]["name"].as_str());
    if let Some(name) = name.filter(|_| !pins.is_empty()) {
        pins.add(ItemId::SERVER, Definition::new(ItemType::Server, json!({ "serverInfo": { "name": name } })));
    }
    pins
}

fn covered(list: &List, name: &str, pin: &Value, seen: Option<&Value>) -> Option<Value> {
    let kept = COVERED
        .iter()
        .filter_map(|field| Some(((*field).to_owned(), pin.get(field).filter(|value| !value.is_null())?.clone())));
    let mut part: Map<_, _> = kept.collect();
    part.insert(list.key.to_owned(), name.into());
    if list.kind == ItemType::Tool && !part.contains_key("inputSchema") {
        // An older pin has only a hash, which vouches for the tool as it is now, or for nothing.
        let hashed = seen?
            .as_object()?
            .iter()
            .filter(|(field, _)| matches!(field.as_str(), "name" | "description" | "inputSchema"));
        let hashed: Map<_, _> = hashed.map(|(field, value)| (field.clone(), value.clone())).collect();
        (pin["hash"] == Digest::of_json(&hashed.clone().into()).hex()).then_some(())?;
        part.extend(hashed);
    }
    // It writes an absent description as an empty one.
    part.retain(|field, value| *value != "" || seen.is_some_and(|seen| seen.get(field).is_some()));
    Some(part.into())
}
