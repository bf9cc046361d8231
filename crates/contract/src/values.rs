//! Changes in JSON that has no structure known to rugstop.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::{Change, Digest, Grade, text};

type Member<'a> = (&'a str, Option<&'a Value>, Option<&'a Value>);

pub(crate) fn differing<'a>(
    old: Option<&'a Map<String, Value>>,
    new: Option<&'a Map<String, Value>>,
) -> Vec<Member<'a>> {
    let keys: BTreeSet<&String> = old.into_iter().chain(new).flat_map(Map::keys).collect();
    let member = |key: &'a String| (key.as_str(), old.and_then(|old| old.get(key)), new.and_then(|new| new.get(key)));
    keys.into_iter().map(member).filter(|(_, old, new)| old != new).collect()
}

/// Lets `grade` judge each differing member, given its key and label. An absent object counts as empty.
pub(super) fn by_member(
    label: &str,
    old: Option<&Value>,
    new: Option<&Value>,
    grade: impl Fn(&str, &str, Option<&Value>, Option<&Value>) -> Vec<Change>,
) -> Vec<Change> {
    if !old.into_iter().chain(new).all(|value| value.is_object() || value.is_null()) {
        return vec![replaced(Grade::Prose, label, old, new)];
    }
    let members = differing(old.and_then(Value::as_object), new.and_then(Value::as_object));
    let label = text::shorten(label, 200);
    members.into_iter().flat_map(|(key, old, new)| grade(key, &format!("{label}.{key}"), old, new)).collect()
}

/// One change for each innermost value that differs.
pub(crate) fn changes(grade: Grade, label: &str, old: Option<&Value>, new: Option<&Value>) -> Vec<Change> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Some(Value::Object(_)), Some(Value::Object(_))) => {
            by_member(label, old, new, |_, label, old, new| changes(grade, label, old, new))
        }
        _ => vec![replaced(grade, label, old, new)],
    }
}

pub(crate) fn replaced(grade: Grade, label: &str, old: Option<&Value>, new: Option<&Value>) -> Change {
    let verb = match (old, new) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "changed",
    };
    // Strings go without quotes, unless that would make "1" look like 1 or "" like nothing.
    let bare = old.into_iter().chain(new).all(|value| value.as_str().is_some_and(|text| !text.is_empty()));
    let spell = |value: &Value| value.as_str().filter(|_| bare).map_or_else(|| show(value), str::to_owned);
    let [old, new] = [old, new].map(|value| value.map(spell).unwrap_or_default());
    Change::new(grade, format!("{label} {verb}")).showing(old, new)
}

/// JSON on one line, with each embedded image reduced to its digest.
pub(crate) fn show(value: &Value) -> String {
    let join = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::String(text) if is_embedded_image(text) => {
            format!("<an image of {} bytes, {}>", text.len(), &Digest::of_bytes(text.as_bytes()).hex()[..12])
        }
        Value::Array(items) => format!("[{}]", join(items.iter().map(show).collect())),
        Value::Object(members) => {
            let member = |(key, value): (&String, _)| format!("{}: {}", Value::from(key.as_str()), show(value));
            format!("{{{}}}", join(members.iter().map(member).collect()))
        }
        _ => value.to_string(),
    }
}

fn is_embedded_image(text: &str) -> bool {
    let payload = text.strip_prefix("data:image/").and_then(|rest| rest.split_once(";base64,"));
    let is_base64 = |data: &str| data.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    payload.is_some_and(|(format, data)| format.len() < 20 && is_base64(data))
}
