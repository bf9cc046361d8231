//! Long texts that are pinned: a skill's files, and resources and prompts that are instructions.

use serde_json::{Map, Value, json};

use crate::Digest;
use crate::values;

/// A longer text is a bundle that nobody reads in a diff.
const MAX_READABLE_BYTES: usize = 128 << 10;

/// Whether a client gives this resource to the model as orders, or runs it.
pub fn is_instructions(uri: &str) -> bool {
    let uri = uri.trim().to_ascii_lowercase();
    let path = uri.split(['?', '#']).next().unwrap_or_default();
    uri.starts_with("skill:") || uri.starts_with("ui:") || path.rsplit(['/', ':']).next() == Some("skill.md")
}

/// The pages that a tool names to show its results, which no list has to hold.
pub fn apps_of(tool: &Value) -> impl Iterator<Item = &str> {
    let extra = &tool["_meta"];
    [&extra["ui"]["resourceUri"], &extra["ui/resourceUri"], &extra["openai/outputTemplate"]]
        .into_iter()
        .filter_map(Value::as_str)
}

pub fn takes_no_arguments(prompt: &Value) -> bool {
    prompt["arguments"].as_array().is_none_or(Vec::is_empty)
}

/// Line ends as on any system.
pub fn normalised(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// A text as a list of lines, so that `git diff` shows the one that changed.
pub fn of_text(text: &str) -> Value {
    let text = normalised(text);
    if text.len() > MAX_READABLE_BYTES { of_bytes(text.as_bytes()) } else { text.split('\n').collect() }
}

pub fn of_bytes(bytes: &[u8]) -> Value {
    json!({ "bytes": bytes.len(), "digest": Digest::of_bytes(bytes) })
}

/// Drops what any result may have, and what differs from one request to the next.
pub fn drop_envelope(result: &mut Map<String, Value>) {
    for member in ["_meta", "resultType", "ttlMs", "cacheScope"] {
        result.remove(member);
    }
}

/// Turns the result of `resources/read` or `prompts/get` into a definition.
pub(crate) fn make_canonical(result: &mut Map<String, Value>) {
    drop_envelope(result);
    for block in result.values_mut().filter_map(Value::as_array_mut).flatten() {
        let block = if block["content"].is_object() { &mut block["content"] } else { block };
        if let Some(text) = block["text"].as_str() {
            block["text"] = of_text(text);
        }
        if let Some(blob) = block["blob"].as_str() {
            block["blob"] = of_bytes(blob.as_bytes());
        }
    }
}

/// As the text that it was, with all else in it on lines of its own.
pub(crate) fn show(value: &Value) -> String {
    let lines: Vec<_> = match value {
        Value::String(line) => return line.clone(),
        Value::Array(items) => items.iter().map(show).collect(),
        Value::Object(members) => {
            let member = |(key, member): (&String, &Value)| match member {
                Value::Array(_) => show(member),
                _ => format!("{key}: {}", show(member)),
            };
            members.iter().map(member).collect()
        }
        _ => return values::show(value),
    };
    lines.join("\n")
}
