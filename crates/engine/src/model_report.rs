//! The answers of `rugstop mcp`. A model reads them, so they hold only counts, fixed words and approved names.

use std::collections::BTreeMap;

use anyhow::Result;
use rugstop_clients::Scope;
use rugstop_contract::{ItemType, Kind, Severity, text};
use rugstop_store::feed::{Entry, Feed};
use serde_json::{Value, json};

use crate::workspace::Workspace;

/// The pinned servers, their approved tools, and how many changes wait for review.
pub fn pins_report(workspace: &Workspace) -> Result<Value> {
    let (mut servers, mut unpinned) = (Vec::new(), 0);
    for project in workspace.projects(false)? {
        let lock = if project.lock_path.exists() { project.trusted()?.0 } else { Default::default() };
        let (pending, is_users) = (project.pending()?, project.root() == workspace.folders.config);
        unpinned += pending.iter().filter(|pending| !lock.servers.contains_key(&pending.server)).count();
        for (name, pins) in &lock.servers {
            let tools = pins.items.iter().filter(|(id, _)| id.kind == ItemType::Tool);
            let mut waiting = BTreeMap::<Kind, usize>::new();
            let differences =
                pending.iter().filter(|pending| pending.server == *name).flat_map(|pending| pending.differences(pins));
            for difference in differences.filter(|one| one.severity() > Severity::Info) {
                *waiting.entry(difference.kind()).or_default() += 1;
            }
            servers.push(json!({
                "name": text::brief(name),
                "scope": if is_users { "user" } else { "project" },
                "tools": Value::from_iter(tools.map(|(id, pin)| (text::brief(&id.name), json!(pin.capabilities)))),
                "awaiting_review": waiting,
            }));
        }
    }
    Ok(json!({ "servers": servers, "unpinned_servers_awaiting_review": unpinned }))
}

/// The latest entry of each source in the user's feed.
pub fn feed_status(workspace: &Workspace) -> Result<Value> {
    let Some(folder) = workspace.project(Scope::User)?.settings()?.feed_folder() else {
        return Ok(json!({ "configured": false, "sources": [] }));
    };
    let feed = Feed::read(&folder)?;
    let latest: BTreeMap<_, _> = feed.entries.iter().map(|entry| (&entry.source, entry)).collect();
    let status = |entry: &Entry| {
        // A publisher chooses a version, and a prerelease's tag has room for a sentence.
        let number = |version: &String| {
            version.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next().map(text::brief)
        };
        let (source, time) =
            (entry.source.split_whitespace().next().map(text::brief), entry.time.parse::<jiff::Timestamp>().ok());
        json!({
            "source": source, "time": time.map(|time| time.to_string()), "event": entry.event, "findings": entry.counts,
            "from": entry.from.as_ref().and_then(number), "to": entry.to.as_ref().and_then(number),
        })
    };
    Ok(json!({ "configured": true, "sources": Vec::from_iter(latest.into_values().map(status)) }))
}
