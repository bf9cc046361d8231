//! Calls tools on a server that has been listed.

use std::time::{Duration, Instant};

use rugstop_contract::Invocation;
use serde_json::Value;

use super::session::Session;
use super::{Failure, without_secrets};

/// How one tool call ended.
pub enum CallOutcome {
    Succeeded(Value, Duration),
    /// The server returned an error, hung or exited.
    Failed(String),
    /// The server wants a person's or a model's help, or made a task of it.
    NeedsClient,
    /// The connection failed, which says nothing about the call.
    Lost(String),
}

/// Each of `calls` holds the parameters of one, and has the whole timeout.
pub(super) fn make(session: &mut Session, calls: &[Value], invocation: &Invocation) -> Vec<CallOutcome> {
    let scrubbed = |reason: &str| without_secrets(reason, invocation);
    let mut answers = Vec::new();
    for params in calls {
        session.restart_timeout();
        let start = Instant::now();
        let reply = session.call("tools/call", params.clone(), session.options.timeout);
        let has_ended = reply.is_err();
        answers.push(match reply.and_then(|reply| reply.result).map(Value::Object) {
            Err(failure @ Failure::Remote(_)) => CallOutcome::Lost(scrubbed(&failure.to_string())),
            _ if session.has_refused_request => CallOutcome::NeedsClient,
            Err(failure) => CallOutcome::Failed(scrubbed(&format!("it {failure}"))),
            Ok(result) if result["isError"] == true => {
                CallOutcome::Failed(scrubbed(result["content"][0]["text"].as_str().unwrap_or("an error")))
            }
            Ok(result) if result.get("resultType").is_some_and(|own| own != "complete") => CallOutcome::NeedsClient,
            Ok(result) => CallOutcome::Succeeded(result, start.elapsed()),
        });
        if has_ended {
            break;
        }
    }
    answers
}
