//! Bodies as the lines that a guard reads, and the little of them that routing needs.

use rugstop_contract::json;
use serde_json::Value;

/// A tab, like a line break, is white space between values and an error inside a string.
pub(crate) fn of(mut body: Vec<u8>) -> Vec<u8> {
    body.truncate(body.trim_ascii_end().len());
    body.drain(..if body.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
    let mut from = 0;
    while let Some(at) = memchr::memchr2(b'\n', b'\r', &body[from..]) {
        from += at;
        body[from] = b'\t';
    }
    body.push(b'\n');
    body
}

pub(crate) fn is_batch(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"[")
}

/// One line for each message of a batch.
pub(crate) fn split(line: Vec<u8>) -> Vec<Vec<u8>> {
    let parts = is_batch(&line).then(|| json::elements(&line, &[])).flatten().filter(|parts| !parts.is_empty());
    parts.map(|parts| parts.iter().map(|part| [part, &b"\n"[..]].concat()).collect()).unwrap_or_else(|| vec![line])
}

/// The string or number at `path`.
pub(crate) fn id_at(line: &[u8], path: &[&str]) -> Option<Value> {
    json::parse(&line[json::span(line, path)?], 0).ok().filter(|id| id.is_string() || id.is_number())
}

pub(crate) fn request_id(line: &[u8]) -> Option<Value> {
    json::span(line, &["method"]).and_then(|_| id_at(line, &["id"]))
}

pub(crate) fn reply_id(line: &[u8]) -> Option<Value> {
    id_at(line, &["id"]).filter(|_| json::span(line, &["method"]).is_none())
}

/// Changes no other byte.
pub(crate) fn replace(line: &mut Vec<u8>, path: &[&str], value: &Value) {
    if let Some(span) = json::span(line, path) {
        line.splice(span, json::compact(value));
    }
}
