//! Takes the place of a server that may not start, so that the guard has a connection on which to tell the client why.

use std::io::{self, BufRead};

use anyhow::Result;
use rugstop_contract::{Limits, Revision, json};
use serde_json::json;

use crate::terminal;

pub(crate) const COMMAND: &str = "stand-in";

pub(crate) fn serve() -> Result<()> {
    for line in io::stdin().lock().split(b'\n') {
        let request = json::parse(&line?, Limits::MAX_NESTING).unwrap_or_default();
        let (Some(id), Some(method)) = (request.get("id"), request["method"].as_str()) else { continue };
        let tools = json!({ "tools": {} });
        let mut reply = match method {
            "initialize" => {
                json!({ "result": { "protocolVersion": request["params"]["protocolVersion"], "capabilities": tools } })
            }
            "server/discover" => json!({ "result": {
                "supportedVersions": [Revision::Jul2026.as_str()], "capabilities": tools,
                "resultType": "complete", "ttlMs": 0, "cacheScope": "private",
            } }),
            "ping" => json!({ "result": {} }),
            _ => json!({ "error": { "code": -32601, "message": "Method not found" } }),
        };
        (reply["jsonrpc"], reply["id"]) = ("2.0".into(), id.clone());
        terminal::print(&format!("{reply}\n"))?;
    }
    Ok(())
}
