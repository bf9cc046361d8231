//! `rugstop list`: the inventory. It starts nothing.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use rugstop_clients::{Entry, Server, split_command};
use rugstop_contract::{ItemType, Pending, json, text};
use rugstop_store::Settings;
use serde::Serialize;
use serde_json::json;

use crate::render::{self, Output};
use crate::targets::{self, Configs, Group, Target};
use crate::workspace::Workspace;
use crate::{Exit, launch, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    configs: Configs,
    #[command(flatten)]
    output: Output,
}

/// One entry of one config. Keys may be added, and none may go.
#[derive(Serialize)]
struct Row {
    name: String,
    client: &'static str,
    config: String,
    command: Option<String>,
    args: Vec<String>,
    url: Option<String>,
    disabled: bool,
    wrapped: bool,
    /// The name in the lock.
    pin: String,
    state: &'static str,
    version: Option<String>,
    owner: Option<String>,
    tools: Option<usize>,
    error: Option<String>,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let groups = args.configs.groups(workspace)?;
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for group in &groups {
        let (settings, pending) = (group.project.settings()?, group.project.pending()?);
        let entries = group.targets.iter().filter_map(|target| Some((target, target.entry.as_ref()?)));
        let own: Vec<_> = entries.map(|(target, entry)| row(group, target, entry, &settings, &pending)).collect();
        lines.extend(own.chunk_by(|one, other| (&one.pin, one.state) == (&other.pin, other.state)).map(line));
        lines.extend(group.skill_folders.keys().map(|name| skills_line(group, name, &pending)));
        rows.extend(own);
    }
    if args.output.is_json() {
        let examined: Vec<_> =
            groups.iter().flat_map(|group| &group.examined).map(|one| terminal::path(&one.path)).collect();
        terminal::print(&json::pretty(&json!({ "version": 1, "servers": rows, "examined": examined })))?;
    } else if lines.is_empty() {
        let hint = if groups.iter().all(|group| group.scope == rugstop_clients::Scope::Project) {
            " --global lists your own."
        } else {
            ""
        };
        terminal::say(&format!("No servers in {}.{hint}", targets::examined(workspace, &groups)))?;
    } else {
        let heading = ["SERVER", "VERSION", "OWNER", "CLIENTS", "TOOLS", "STATE", "GUARD"].map(str::to_owned);
        terminal::print(&render::table(&heading, &lines))?;
        terminal::note(&format!("Examined {}.", targets::examined(workspace, &groups)));
    }
    rows.iter().filter_map(|row| row.error.as_deref()).for_each(terminal::warn);
    let broken: Vec<_> = groups.iter().flat_map(|group| &group.broken).collect();
    broken.iter().for_each(|(_, reason)| terminal::error(&anyhow!("{reason}")));
    Ok(if broken.is_empty() { Exit::Clean } else { Exit::Unusable })
}

fn is_pending(group: &Group, name: &str, pending: &[Pending]) -> bool {
    let pins = group.lock.servers.get(name).cloned().unwrap_or_default();
    let differences =
        pending.iter().filter(|pending| pending.server == name).flat_map(|pending| pending.differences(&pins));
    // Launches are compared afresh.
    differences.into_iter().any(|difference| difference.id.kind != ItemType::Launch)
}

fn row(group: &Group, target: &Target, entry: &Entry, settings: &Settings, pending: &[Pending]) -> Row {
    let pins = group.lock.servers.get(&target.name).filter(|pins| !pins.is_empty() && target.launch.is_some());
    let shown = entry.written().map(launch::without_secrets).unwrap_or_default();
    let words = split_command(launch::invocation_of(&shown.words().cloned().collect::<Vec<_>>()));
    let error = if let Server::Invalid(reason) = &entry.server { Some(reason.clone()) } else { None };
    let state = match (target.skipped(), pins) {
        (Some(why), _) => why,
        _ if error.is_some() => "invalid",
        (_, Some(_)) if is_pending(group, &target.name, pending) || launch::obstacle(group, target).is_some() => {
            "pending"
        }
        (_, Some(_)) => "approved",
        _ => "unpinned",
    };
    Row {
        name: entry.name.clone(),
        client: entry.config.client.id,
        config: terminal::path(&entry.config.path),
        command: shown.command.is_some().then_some(words.program),
        args: words.args,
        url: shown.url,
        disabled: entry.is_disabled,
        wrapped: entry.wrapper.is_some(),
        pin: target.name.clone(),
        state,
        version: pins.and_then(|pins| pins.facts.version.clone()),
        owner: settings.owner(&target.name).map(str::to_owned),
        tools: pins.map(|pins| pins.items.keys().filter(|id| id.kind == ItemType::Tool).count()),
        error,
    }
}

/// One server, in all the configs that have it.
fn line(rows: &[Row]) -> [String; 7] {
    let (first, wrapped) = (&rows[0], rows.iter().filter(|row| row.wrapped).count());
    let guard = match wrapped {
        0 if first.command.is_none() && first.url.is_some() => "remote: not yet guarded".to_owned(),
        0 => "not wrapped".to_owned(),
        _ if wrapped == rows.len() => "wrapped".to_owned(),
        _ => format!("wrapped in {wrapped} of {}", rows.len()),
    };
    let clients = Vec::from_iter(rows.iter().map(|row| row.client).collect::<BTreeSet<_>>()).join(", ");
    let [version, owner] = [&first.version, &first.owner].map(|value| value.clone().unwrap_or_default());
    let tools = first.tools.map(|count| count.to_string()).unwrap_or_default();
    [first.pin.clone(), version, owner, clients, tools, first.state.to_owned(), guard]
}

fn skills_line(group: &Group, name: &str, pending: &[Pending]) -> [String; 7] {
    let pins = group.lock.servers.get(name);
    let state = if is_pending(group, name, pending) { "pending" } else { pins.map_or("unpinned", |_| "approved") };
    let count = pins.map(|pins| text::count(pins.items.len(), "skill")).unwrap_or_default();
    [name, "", "", "", &count, state, "checked by diff"].map(str::to_owned)
}
