//! Long texts that are pinned: a skill's files, and resources and prompts that are instructions.

mod decoding;

use std::collections::BTreeMap;

pub use decoding::{is_document, text_in, text_of_blob};
use serde_json::{Map, Value, json};

use crate::{Digest, values};

/// A longer text is pinned by its digest, since nobody would read it in a diff.
const MAX_READABLE_BYTES: usize = 128 << 10;

/// Texts of which a definition holds only a digest, by their file or their place. They are inspected like the rest,
/// and never enter the lock.
pub type Unpinned = BTreeMap<String, String>;

/// Whether a client gives this resource to the model as instructions, or runs it as an app.
pub fn is_instructions(uri: &str) -> bool {
    let uri = uri.trim().to_ascii_lowercase();
    let path = uri.split(['?', '#']).next().unwrap_or_default();
    uri.starts_with("skill:") || uri.starts_with("ui:") || path.rsplit(['/', ':']).next() == Some("skill.md")
}

/// The URIs of the UI resources that show a tool's results. They need not be in `resources/list`.
pub fn apps_of(tool: &Value) -> impl Iterator<Item = &str> {
    let extra = &tool["_meta"];
    [&extra["ui"]["resourceUri"], &extra["ui/resourceUri"], &extra["openai/outputTemplate"]]
        .into_iter()
        .filter_map(Value::as_str)
}

pub fn takes_no_arguments(prompt: &Value) -> bool {
    prompt["arguments"].as_array().is_none_or(Vec::is_empty)
}

/// The text without a BOM and with `\n` line ends, so that it is the same on every system.
pub fn normalised(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// A text as a list of lines, so that `git diff` shows the one that changed.
pub fn of_text(text: &str) -> Value {
    let text = normalised(text);
    if text.len() > MAX_READABLE_BYTES { of_bytes(text.as_bytes()) } else { text.split('\n').collect() }
}

/// The size and digest that are pinned in place of a long or binary content.
pub fn of_bytes(bytes: &[u8]) -> Value {
    json!({ "bytes": bytes.len(), "digest": Digest::of_bytes(bytes) })
}

/// Whether any part of a definition is in the form that [`of_bytes`] gives.
pub fn has_digests(value: &Value) -> bool {
    match value {
        Value::Object(members) => {
            (value["bytes"].is_number() && value["digest"].is_string()) || members.values().any(has_digests)
        }
        Value::Array(items) => items.iter().any(has_digests),
        _ => false,
    }
}

/// Removes the protocol's own members, which differ from one request to the next.
pub fn drop_envelope(result: &mut Map<String, Value>) {
    for member in ["_meta", "resultType", "ttlMs", "cacheScope"] {
        result.remove(member);
    }
}

/// Turns the result of `resources/read` or `prompts/get` into a definition, and returns the texts that it leaves out.
pub(crate) fn make_canonical(result: &mut Map<String, Value>) -> Unpinned {
    drop_envelope(result);
    let mut unpinned = Unpinned::new();
    for (member, blocks) in result.iter_mut() {
        for (index, block) in blocks.as_array_mut().into_iter().flatten().enumerate() {
            let block = if block["content"].is_object() { &mut block["content"] } else { block };
            let place = |part: &str| format!("{member}[{index}].{part}");
            for (part, holder) in [("blob", &*block), ("resource.blob", &block["resource"])] {
                let text = holder.as_object().and_then(|holder| text_of_blob(holder, "blob"));
                unpinned.extend(text.map(|text| (place(part), text)));
            }
            if let Some(text) = block["text"].as_str() {
                let pinned = of_text(text);
                unpinned.extend(pinned.is_object().then(|| (place("text"), text.to_owned())));
                block["text"] = pinned;
            }
            if let Some(blob) = block["blob"].as_str() {
                block["blob"] = of_bytes(blob.as_bytes());
            }
        }
    }
    unpinned
}

/// Turns a pinned body back into text, with each other member on a line of its own.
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
