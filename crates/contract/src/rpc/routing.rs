//! Finds and changes the address of a message that was decoded before, without decoding it again.

use serde_json::Value;

use crate::json;

/// The string or number at `path`.
pub fn id_at(line: &[u8], path: &[&str]) -> Option<Value> {
    json::parse(&line[json::span(line, path)?], 0).ok().filter(super::is_id)
}

pub fn request_id(line: &[u8]) -> Option<Value> {
    json::span(line, &["method"]).and_then(|_| id_at(line, &["id"]))
}

pub fn reply_id(line: &[u8]) -> Option<Value> {
    id_at(line, &["id"]).filter(|_| json::span(line, &["method"]).is_none())
}

/// Replaces the value at `path`, and leaves every other byte as it is.
pub fn replace(line: &mut Vec<u8>, path: &[&str], value: &Value) {
    if let Some(span) = json::span(line, path) {
        line.splice(span, json::compact(value));
    }
}
