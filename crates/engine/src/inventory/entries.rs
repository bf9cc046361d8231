//! The entries of clients' configs, each with how it stands.

use rugstop_clients::{Entry, Server};
use rugstop_contract::{ItemType, Pending};
use rugstop_store::Settings;
use serde::Serialize;

use crate::targets::{ServerGroup, TargetServer};
use crate::workspace::shown_path;
use crate::{launch, launch_text};

/// One entry of one config. Keys may be added, and none may go.
#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub client: &'static str,
    pub config: String,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub url: Option<String>,
    pub disabled: bool,
    pub wrapped: bool,
    /// The name in the lock.
    pub pin: String,
    pub state: &'static str,
    pub version: Option<String>,
    pub owner: Option<String>,
    pub tools: Option<usize>,
    pub error: Option<String>,
}

/// In order of their names in the lock.
pub fn rows(group: &ServerGroup, settings: &Settings, pending: &[Pending]) -> Vec<Row> {
    let entries = group.targets.iter().filter_map(|target| Some((target, target.entry.as_ref()?)));
    entries.map(|(target, entry)| row(group, target, entry, settings, pending)).collect()
}

/// Says how many of a server's entries are wrapped.
pub fn guard_in_words(wrapped: usize, entries: usize) -> String {
    match wrapped {
        0 => "not wrapped".to_owned(),
        _ if wrapped == entries => "wrapped".to_owned(),
        _ => format!("wrapped in {wrapped} of {entries}"),
    }
}

/// Whether a change to the server's definitions waits for review.
pub fn is_pending(group: &ServerGroup, name: &str, pending: &[Pending]) -> bool {
    let pins = group.lock.servers.get(name).cloned().unwrap_or_default();
    let differences =
        pending.iter().filter(|pending| pending.server == name).flat_map(|pending| pending.differences(&pins));
    // Launches are compared afresh.
    differences.into_iter().any(|difference| difference.id.kind != ItemType::Launch)
}

fn row(group: &ServerGroup, target: &TargetServer, entry: &Entry, settings: &Settings, pending: &[Pending]) -> Row {
    let pins = group.lock.servers.get(&target.name).filter(|pins| !pins.is_empty() && target.launch.is_some());
    let shown = entry.written().map(launch_text::without_secrets).unwrap_or_default();
    let words = launch_text::command_of(&shown);
    let error = if let Server::Invalid(reason) = &entry.server { Some(reason.clone()) } else { None };
    let has_changed = || is_pending(group, &target.name, pending) || launch::blocking_change(group, target).is_some();
    let state = match target.skipped() {
        Some(why) => why,
        None if error.is_some() => "invalid",
        None if pins.is_none() => "unpinned",
        None if has_changed() => "pending",
        None => "approved",
    };
    Row {
        name: entry.name.clone(),
        client: entry.config.client.id,
        config: shown_path(&entry.config.path),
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
