//! A minimal MCP server on stdio, stateful or stateless, for rugstop's own servers.

use std::io::{self, BufRead, Read};

use anyhow::{Result, ensure};
use rugstop_contract::{Limits, Revision, json, meta};
use serde_json::{Value, json};

use crate::terminal;

/// The code and the message of a JSON-RPC error.
pub(crate) type RpcError = (i64, &'static str);
pub(crate) const NO_SUCH_METHOD: RpcError = (-32601, "Method not found");

/// `answer` gets the method and the parameters of each request, except for the handshake and pings.
pub(crate) fn serve(info: Option<&Value>, answer: impl Fn(&str, &Value) -> Result<Value, RpcError>) -> Result<()> {
    each_request(|id, method, params| Ok(reply(id, method, params, info, &answer)))
}

/// Takes the place of a server that may not start, so that the guard has a connection on which to tell the client why.
pub(crate) fn stand_in() -> Result<()> {
    serve(None, |_, _| Err(NO_SUCH_METHOD))
}

/// `reply` gets the id, the method and the parameters, and gives the whole reply.
pub(crate) fn each_request(mut reply: impl FnMut(&Value, &str, &Value) -> Result<Value>) -> Result<()> {
    let (mut input, mut line, limit) = (io::stdin().lock(), Vec::new(), Limits::default().message_bytes);
    let mut to = |request: &Value| Some(reply(request.get("id")?, request["method"].as_str()?, &request["params"]));
    while input.by_ref().take(limit as u64).read_until(b'\n', &mut line)? > 0 {
        ensure!(line.len() < limit, "a message is past the limit of {} MiB", limit / Limits::MIB);
        let reply = match json::parse(&line, Limits::MAX_NESTING) {
            Ok(Value::Array(batch)) => {
                Some(batch.iter().filter_map(&mut to).collect::<Result<Value>>()?).filter(|all| all[0].is_object())
            }
            Ok(request) => to(&request).transpose()?,
            Err(_) if line.trim_ascii().is_empty() => None,
            Err(_) => Some(envelope(&Value::Null, Err((-32700, "Parse error")))),
        };
        if let Some(reply) = reply {
            terminal::print(&format!("{reply}\n"))?;
        }
        line.clear();
    }
    Ok(())
}

pub(crate) fn envelope(id: &Value, answer: Result<Value, RpcError>) -> Value {
    match answer {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err((code, message)) => json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }),
    }
}

fn reply(
    id: &Value,
    method: &str,
    params: &Value,
    info: Option<&Value>,
    answer: &impl Fn(&str, &Value) -> Result<Value, RpcError>,
) -> Value {
    let (stateless, modern, capabilities) =
        (params["_meta"][meta::PROTOCOL_VERSION].as_str(), Revision::Jul2026.as_str(), json!({ "tools": {} }));
    if let Some(requested) = stateless.filter(|requested| *requested != modern) {
        let data = json!({ "supported": [modern], "requested": requested });
        return json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32022, "message": "Unsupported protocol version", "data": data } });
    }
    let result = match method {
        "initialize" => {
            let wanted = params["protocolVersion"].as_str().and_then(|wanted| wanted.parse::<Revision>().ok());
            let revision = wanted.filter(|wanted| !wanted.is_modern()).unwrap_or(Revision::Nov2025);
            let mut result = json!({ "protocolVersion": revision.as_str(), "capabilities": capabilities });
            if let Some(info) = info {
                result["serverInfo"] = info.clone();
            }
            Ok(result)
        }
        "server/discover" => Ok(json!({ "supportedVersions": [modern], "capabilities": capabilities })),
        "ping" => Ok(json!({})),
        _ => answer(method, params),
    };
    let stamped = |mut result: Value| {
        if stateless.is_some() || method == "server/discover" {
            result["resultType"] = "complete".into();
            if let Some(info) = info {
                result["_meta"] = json!({ meta::SERVER_INFO: info });
            }
            if matches!(method, "server/discover" | "tools/list") {
                (result["ttlMs"], result["cacheScope"]) = (0.into(), "private".into());
            }
        }
        result
    };
    envelope(id, result.map(stamped))
}
