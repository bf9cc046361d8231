//! Changes in a prompt's arguments.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Change, Grade, text, values};

pub(super) fn argument_changes(old: Option<&Value>, new: Option<&Value>) -> Vec<Change> {
    let (Some(before), Some(after)) = (by_name(old), by_name(new)) else {
        return vec![values::replaced(Grade::Prose, "arguments", old, new).also(Grade::Breaking, true)];
    };
    let mut changes = Vec::new();
    for (name, (_, argument)) in &after {
        match before.get(name) {
            Some((_, earlier)) => changes.extend(changed(name, earlier, argument)),
            None => changes.push(added(name, argument)),
        }
    }
    let gone = before.keys().filter(|name| !after.contains_key(*name));
    changes.extend(gone.map(|name| Change::new(Grade::Breaking, format!("argument `{name}` removed"))));

    // Some clients fill arguments in by position.
    let mut kept: Vec<_> = before.iter().filter_map(|(name, (was, _))| Some((was, after.get(name)?.0))).collect();
    kept.sort_unstable();
    if !kept.is_sorted_by_key(|(_, now)| now) {
        changes.push(Change::new(Grade::Metadata, "arguments reordered"));
    }
    if changes.is_empty() {
        changes.push(Change::respelled("the argument list"));
    }
    changes
}

/// The arguments with their positions, unless one lacks a name of its own.
fn by_name(arguments: Option<&Value>) -> Option<BTreeMap<&str, (usize, &Value)>> {
    let mut named = BTreeMap::new();
    if let Some(arguments) = arguments.filter(|value| !value.is_null()) {
        for (position, argument) in arguments.as_array()?.iter().enumerate() {
            if named.insert(argument["name"].as_str()?, (position, argument)).is_some() {
                return None;
            }
        }
    }
    Some(named)
}

fn added(name: &str, argument: &Value) -> Change {
    let details = argument.as_object().into_iter().flatten().filter_map(|(key, value)| match (key.as_str(), value) {
        ("name", _) | ("required", Value::Bool(_)) => None,
        ("description", Value::String(text)) => Some(text.clone()),
        _ => Some(format!("{key}: {}", values::show(value))),
    });
    let details = details.collect::<Vec<_>>().join("\n");
    let has_text = !details.is_empty() || text::reads_as_prose(name);
    let change = if argument["required"] == true {
        Change::new(Grade::Breaking, format!("new required argument `{name}`")).also(Grade::Prose, has_text)
    } else {
        Change::new(Grade::Expanded, format!("new optional argument `{name}`"))
    };
    Change { brings_text: has_text, ..change.showing("", details) }
}

fn changed(name: &str, old: &Value, new: &Value) -> Vec<Change> {
    let flag = |value: Option<&Value>| value.filter(|value| !value.is_null()).map_or(Some(false), Value::as_bool);
    let member = |(key, old, new)| match (key, flag(old), flag(new)) {
        ("required", Some(old), Some(new)) if old == new => Vec::new(),
        ("required", Some(_), Some(true)) => vec![Change::new(Grade::Breaking, format!("`{name}` is now required"))],
        ("required", Some(_), Some(false)) => {
            vec![Change::new(Grade::Loosened, format!("`{name}` is no longer required"))]
        }
        _ => {
            let grade = if matches!(key, "description" | "title") { Grade::Prose } else { Grade::Metadata };
            values::changes(grade, &format!("{key} of `{}`", text::shorten(name, 80)), old, new)
        }
    };
    values::differing(old.as_object(), new.as_object()).into_iter().flat_map(member).collect()
}
