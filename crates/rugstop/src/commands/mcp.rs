//! `rugstop mcp`

use anyhow::Result;
use rugstop_engine::model_report::{feed_status, pins_report};
use rugstop_engine::workspace::Workspace;
use serde_json::json;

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
        Ok(match answer {
            Ok(answer) => {
                json!({ "content": [{ "type": "text", "text": answer.to_string() }], "structuredContent": answer })
            }
            Err(error) => {
                terminal::error(&error);
                json!({ "content": [{ "type": "text", "text": FAILED }], "isError": true })
            }
        })
    })?;
    Ok(Exit::Clean)
}
