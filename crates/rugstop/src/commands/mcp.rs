//! `rugstop mcp`. A model reads its answers, so they hold counts, fixed words and approved names, and nothing else.

use std::collections::BTreeMap;

use anyhow::Result;
use rugstop_clients::Scope;
use rugstop_contract::{ItemType, Kind, Severity, text};
use rugstop_engine::workspace::Workspace;
use rugstop_store::feed::{Entry, Feed};
use serde_json::{Value, json};

use crate::{Exit, serving, terminal};

const TOOLS: [(&str, &str); 2] = [
    (
        "pins_report",
        "Lists the MCP servers that the user has pinned with rugstop, their approved tools, and the number of changes that await review.",
    ),
    (
        "drift_feed_status",
        "Returns the latest entry for each package and URL in the user's rugstop feed, with the number of findings of each kind.",
    ),
];
/// The cause may quote a file, so only stderr gets it.
const FAILED: &str = "rugstop cannot read or trust its files. The user can run `rugstop doctor`.";

pub(super) fn run(workspace: &Workspace) -> Result<Exit> {
    let info = json!({ "name": "rugstop", "version": env!("CARGO_PKG_VERSION") });
    let tools = TOOLS.map(|(name, description)| {
        let (schema, hints) =
            (json!({ "type": "object", "properties": {} }), json!({ "readOnlyHint": true, "openWorldHint": false }));
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": hints })
    });
    serving::serve(Some(&info), |method, params| {
        let answer = match (method, params["name"].as_str()) {
            ("tools/list", _) => return Ok(json!({ "tools": tools })),
            ("tools/call", Some("pins_report")) => pins_report(workspace),
            ("tools/call", Some("drift_feed_status")) => feed_status(workspace),
            ("tools/call", _) => return Err((-32602, "Unknown tool")),
            _ => return Err(serving::NO_SUCH_METHOD),
        };
        Ok(match answer.inspect_err(terminal::error) {
            Ok(answer) => {
                json!({ "content": [{ "type": "text", "text": answer.to_string() }], "structuredContent": answer })
            }
            Err(_) => json!({ "content": [{ "type": "text", "text": FAILED }], "isError": true }),
        })
    })?;
    Ok(Exit::Clean)
}

fn pins_report(workspace: &Workspace) -> Result<Value> {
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
            differences
                .filter(|one| one.severity() > Severity::Info)
                .for_each(|one| *waiting.entry(one.kind()).or_default() += 1);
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

fn feed_status(workspace: &Workspace) -> Result<Value> {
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
