//! Changes in the fields of a tool that have defaults.

use serde_json::Value;

use crate::{Change, Grade, values};

/// Each hint, its default, and what it claims when false and when true.
const HINTS: [(&str, bool, [&str; 2]); 4] = [
    ("readOnlyHint", false, ["no longer claims to be read-only", "now claims to be read-only"]),
    ("destructiveHint", true, ["now claims not to be destructive", "may now be destructive"]),
    ("idempotentHint", false, ["no longer claims to be idempotent", "now claims to be idempotent"]),
    ("openWorldHint", true, ["now claims not to reach outside", "may now reach outside"]),
];

pub(super) fn annotation_changes(old: Option<&Value>, new: Option<&Value>) -> Vec<Change> {
    values::by_member("annotations", old, new, |member, label, old, new| {
        let Some((_, default, claims)) = HINTS.iter().find(|(hint, ..)| *hint == member) else {
            return match member {
                "title" => values::changes(Grade::Prose, label, present(old), present(new)),
                _ => values::changes(Grade::Metadata, label, old, new),
            };
        };
        let (old, new) = (present(old), present(new));
        match [old, new].map(|hint| hint.map_or(Some(*default), Value::as_bool)) {
            [Some(old), Some(new)] if old == new => Vec::new(),
            [Some(_), Some(new)] => {
                vec![Change::new(Grade::Annotation, format!("{} ({member}: {new})", claims[usize::from(new)]))]
            }
            _ => values::changes(Grade::Annotation, label, old, new),
        }
    })
}

pub(super) fn execution_changes(old: Option<&Value>, new: Option<&Value>) -> Vec<Change> {
    values::by_member("execution", old, new, |member, label, old, new| {
        if member != "taskSupport" {
            return values::changes(Grade::Metadata, label, old, new);
        }
        let default = Value::from("forbidden");
        let [old, new] = [old, new].map(|support| present(support).unwrap_or(&default));
        // Only "optional" takes both plain calls and tasks.
        let grade = if new == "optional" { Grade::Metadata } else { Grade::Breaking };
        values::changes(grade, label, Some(old), Some(new))
    })
}

fn present(value: Option<&Value>) -> Option<&Value> {
    value.filter(|value| !value.is_null())
}
