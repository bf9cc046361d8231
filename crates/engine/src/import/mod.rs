//! Imports RugSnare's pins and rules. Its pins cover only part of each definition, so the rest waits for review.

mod policies;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rugstop_contract::{
    Contract, Definition, Digest, Invocation, ItemId, ItemType, Launch, Limits, List, Report, ServerPins, json, text,
};
use rugstop_store::files;
use serde_json::{Map, Value, json};

use crate::check::{Check, InspectOptions};
use crate::launch_text;
use crate::survey::SurveyOptions;
use crate::targets::{ServerGroup, TargetServer};

/// What RugSnare keeps of an item, where it has it.
const COVERED: [&str; 6] = ["name", "description", "inputSchema", "annotations", "arguments", "mimeType"];

/// RugSnare's `pins.json`.
pub struct RugSnarePins {
    path: PathBuf,
    servers: Map<String, Value>,
}

impl RugSnarePins {
    /// `path` is the file, or the folder that holds it.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_file() { path.to_owned() } else { path.join("pins.json") };
        let shown = path.display().to_string();
        let file = json::parse(files::read_text(&path)?.as_bytes(), Limits::MAX_NESTING).context(shown.clone())?;
        ensure!(file["version"] == 1, "{shown}: not version 1 of RugSnare's pins, which is the one that rugstop reads");
        let servers = file["servers"].as_object().cloned().unwrap_or_default();
        ensure!(!servers.is_empty(), "nothing to import: {shown} pins no server");
        Ok(Self { path, servers })
    }

    /// Adds the pins, and the rules beside them, to the group's project. Returns what is left to review, and a summary.
    pub fn import(&self, mut group: ServerGroup, options: &SurveyOptions) -> Result<(Report, Vec<String>)> {
        group.broken.clear();
        let (old, new): (Vec<_>, Vec<_>) =
            self.servers.iter().partition(|(name, _)| group.lock.servers.contains_key(*name));
        let mut summary: Vec<_> =
            old.iter().map(|(name, _)| format!("{name} is pinned already, and was left as it was.")).collect();
        let project = group.project.clone();
        summary.extend(policies::import(self.path.parent().unwrap_or(&self.path), &project)?);

        // The servers are started, to check bare hashes against what they offer and to review the rest of it.
        let mut check = Check::new(&project, project.settings()?, &InspectOptions::default())?;
        let targets = new.iter().filter_map(|(name, server)| target_to_start(&mut group, name, server)).collect();
        let listed = check.list(&group, targets, options);
        let lock = project.update_lock(|lock| {
            for (name, server) in &new {
                let live = listed.iter().find(|one| one.target.name == **name);
                let mut pins = convert(server, live.and_then(|live| live.contract.as_ref()));
                let count = pins.items.keys().filter(|id| id.kind != ItemType::Server).count();
                summary.push(format!("Imported {name}: {}.", text::count(count, "item")));
                if let Some((live, launch)) = live.and_then(|live| Some((live, live.launch.as_ref()?))) {
                    pins.add(live.target.launch_id(), launch.definition());
                }
                if let Some(earlier) = group.lock.servers.get(*name) {
                    pins.items.extend(earlier.items.clone());
                }
                if !pins.items.is_empty() {
                    lock.servers.entry((*name).clone()).or_insert(pins);
                }
            }
            Ok(lock.clone())
        })?;
        for one in &listed {
            check.compare(&group, one, &lock.servers.get(&one.target.name).cloned().unwrap_or_default());
        }
        check.inspect(&lock, &group.dirs);
        if check.report.fails() {
            summary.push("RugSnare's pins did not cover the above. Review it with `rugstop approve`.".to_owned());
        }
        Ok((check.report, summary))
    }
}

/// The server's entry in a config, or else the command that RugSnare noted. If the two differ, RugSnare's command goes
/// into the group's lock, so that the changed one is not started.
fn target_to_start(group: &mut ServerGroup, name: &str, server: &Value) -> Option<TargetServer> {
    let noted = noted_target(group, name, &server["cmd"]);
    let configured = group.active().find(|target| target.name == name && !runs_rugsnare(target)).cloned();
    if let (Some(now), Some(then)) = (&configured, &noted)
        && let Some(pins) = earlier_launch(group, now, then)
    {
        group.lock.servers.insert(name.to_owned(), pins);
    }
    configured.or(noted)
}

fn runs_rugsnare(target: &TargetServer) -> bool {
    let is_wrapped = target.launch.iter().flat_map(Launch::words).take(3).any(|word| word.contains("rugsnare"));
    if is_wrapped {
        log::warn!("{}: its config still starts RugSnare; take that out, and then run `rugstop wrap`", target.name);
    }
    is_wrapped
}

/// Pins with only the command that RugSnare approved, if the config has another now.
fn earlier_launch(group: &ServerGroup, now: &TargetServer, then: &TargetServer) -> Option<ServerPins> {
    let (seen, noted, run) = (now.launch.as_ref()?, then.launch.clone()?, then.invocation.as_ref().ok()?);
    if launch_text::fits(seen, &launch_text::words_of(run), &group.portable(), true) {
        return None;
    }
    let mut pins = ServerPins::default();
    pins.add(now.launch_id(), Launch { command: noted.command, args: noted.args, ..seen.clone() }.definition());
    Some(pins)
}

/// The command that RugSnare noted.
fn noted_target(group: &ServerGroup, name: &str, cmd: &Value) -> Option<TargetServer> {
    let args = cmd["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let words: Vec<_> = [cmd["command"].as_str()?].into_iter().chain(args).collect();
    let env = cmd["env"].as_object().into_iter().flatten();
    let env = env.filter_map(|(name, value)| Some((name.clone(), Some(value.as_str()?.to_owned())))).collect();
    let invocation = Invocation { env, ..launch_text::invocation_of(&words) };
    let env = group.portable().launch(&Launch { env: invocation.env.clone(), ..Launch::default() }).env;
    let target = group.target_of(name, invocation);
    Some(TargetServer { launch: target.launch.map(|launch| Launch { env, ..launch }), ..target })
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
            if let Some(part) = covered(list, name, pin, seen) {
                pins.add(id, Definition::new(list.kind, part));
            }
        }
    }
    // The model does not read a server's name, so that needs no review.
    let name = live.and_then(|live| live.items.get(&ItemId::SERVER)?.value()["serverInfo"]["name"].as_str());
    if let Some(name) = name.filter(|_| !pins.is_empty()) {
        pins.add(ItemId::SERVER, Definition::new(ItemType::Server, json!({ "serverInfo": { "name": name } })));
    }
    pins
}

/// The part of an item's definition that RugSnare's pin covers.
fn covered(list: &List, name: &str, pin: &Value, seen: Option<&Value>) -> Option<Value> {
    let kept = COVERED
        .iter()
        .filter_map(|field| Some(((*field).to_owned(), pin.get(field).filter(|value| !value.is_null())?.clone())));
    let mut part: Map<_, _> = kept.collect();
    part.insert(list.key.to_owned(), name.into());
    if list.kind == ItemType::Tool && !part.contains_key("inputSchema") {
        // An older pin has only a hash, so it is imported only if the tool still matches that.
        let mut hashed = seen?.as_object()?.clone();
        hashed.retain(|field, _| matches!(field.as_str(), "name" | "description" | "inputSchema"));
        if pin["hash"] != Digest::of_json(&hashed.clone().into()).hex() {
            return None;
        }
        part.extend(hashed);
    }
    // RugSnare writes an absent description as an empty one.
    part.retain(|field, value| *value != "" || seen.is_some_and(|seen| seen.get(field).is_some()));
    Some(part.into())
}
