//! The headers that repeat parts of a stateless request's body.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rugstop_contract::{Limits, meta};
use serde_json::Value;

pub(crate) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
const KEYWORD: &str = "x-mcp-header";

/// For each tool, the arguments that go into headers: the name of the header, and the path to the argument.
#[derive(Default)]
pub(crate) struct McpHeaders(HashMap<String, Vec<(HeaderName, Vec<String>)>>);

pub(crate) fn stateless_version(message: &Value) -> Option<&str> {
    message["params"]["_meta"][meta::PROTOCOL_VERSION].as_str()
}

impl McpHeaders {
    /// Records which arguments of a tool go into headers. False if it breaks the rules, and so must not be offered.
    pub(crate) fn learn(&mut self, tool: &Value) -> bool {
        let (mut found, name) = (Vec::new(), tool["name"].as_str().unwrap_or_default());
        let is_valid = collect(&tool["inputSchema"], &mut Vec::new(), &mut found).is_some();
        self.0.remove(name);
        if is_valid && !found.is_empty() && self.0.len() < Limits::default().list_items {
            self.0.insert(name.to_owned(), found);
        }
        is_valid
    }

    /// Each header that the body decides, with the value that it mirrors.
    fn mirrored<'a>(&'a self, message: &'a Value) -> impl Iterator<Item = (HeaderName, &'a Value)> {
        let (method, params) = (message["method"].as_str().unwrap_or_default(), &message["params"]);
        let name = match method {
            "tools/call" | "prompts/get" => Some(&params["name"]),
            "resources/read" => Some(&params["uri"]),
            _ => params.get("taskId").filter(|_| method.starts_with("tasks/")),
        };
        let own = params["name"].as_str().filter(|_| method == "tools/call").and_then(|tool| self.0.get(tool));
        let arguments = own.into_iter().flatten();
        let arguments = arguments
            .map(|(header, keys)| (header.clone(), keys.iter().fold(&params["arguments"], |value, key| &value[key])));
        [(METHOD, &message["method"])].into_iter().chain(name.map(|name| (NAME, name))).chain(arguments)
    }

    pub(crate) fn set(&self, headers: &mut HeaderMap, message: &Value) {
        for (name, value) in self.mirrored(message) {
            headers.remove(&name);
            if let Some(value) = text_of(value).and_then(|text| encoded(&text)) {
                headers.insert(name, value);
            }
        }
    }

    /// A header that contradicts the body. Missing headers are left for the server to judge.
    pub(crate) fn mismatch(&self, headers: &HeaderMap, message: &Value) -> Option<HeaderName> {
        let agrees = |header: &HeaderValue, value: &Value| {
            decoded(header).is_some_and(|text| match value.as_f64() {
                Some(number) => text.parse() == Ok(number),
                None => text_of(value) == Some(text),
            })
        };
        let mut mirrored = self.mirrored(message);
        mirrored
            .find(|(name, value)| !headers.get_all(name).iter().all(|header| agrees(header, value)))
            .map(|(name, _)| name)
    }
}

/// The keyword may stand only on a plain value that is reached through `properties` alone.
fn collect(schema: &Value, keys: &mut Vec<String>, found: &mut Vec<(HeaderName, Vec<String>)>) -> Option<()> {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            KEYWORD => {
                let name = value.as_str().filter(|name| !name.is_empty() && !keys.is_empty())?;
                let header = HeaderName::try_from(format!("mcp-param-{name}")).ok()?;
                let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
                let is_plain =
                    types.iter().all(|one| matches!(one.as_str(), Some("string" | "integer" | "boolean" | "null")));
                if !is_plain || types == ["null"] || found.iter().any(|(known, _)| *known == header) {
                    return None;
                }
                found.push((header, keys.clone()));
            }
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    keys.push(name.clone());
                    collect(property, keys, found)?;
                    keys.pop();
                }
            }
            "default" | "examples" | "const" | "enum" => {}
            _ if has_keyword(value) => return None,
            _ => {}
        }
    }
    Some(())
}

fn has_keyword(value: &Value) -> bool {
    match value {
        Value::Object(members) => value[KEYWORD].is_string() || members.values().any(has_keyword),
        Value::Array(items) => items.iter().any(has_keyword),
        _ => false,
    }
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| (value.is_number() || value.is_boolean()).then(|| value.to_string()))
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn encoded(text: &str) -> Option<HeaderValue> {
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && wrapped(text).is_none();
    let text = if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    HeaderValue::try_from(text).ok()
}

fn decoded(header: &HeaderValue) -> Option<String> {
    let text = header.to_str().ok()?.trim();
    wrapped(text).map_or(Some(text.to_owned()), |code| String::from_utf8(BASE64_STANDARD.decode(code).ok()?).ok())
}
