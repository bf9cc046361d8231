//! `$schema`: when a change of dialect changes nothing.

use serde_json::Value;

use super::place::{Effect, SchemaPath, Side};
use crate::{Change, Grade, values};

/// A version of JSON Schema.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dialect {
    Draft4,
    Draft6,
    Draft7,
    Draft2019,
    Draft2020,
}

/// The dialect that last changed the meaning of each keyword. The entries with a space are noted by `NormalForm`.
const CHANGED_IN: [(Dialect, &[&str]); 4] = [
    (Dialect::Draft6, &["const", "contains", "propertyNames", "exclusiveMinimum", "exclusiveMaximum", "type integer"]),
    (Dialect::Draft7, &["if", "contentEncoding", "contentMediaType"]),
    (
        Dialect::Draft2019,
        &[
            "$ref with siblings",
            "dependencies",
            "dependentRequired",
            "dependentSchemas",
            "minContains",
            "maxContains",
            "contentEncoding",
            "contentMediaType",
        ],
    ),
    (Dialect::Draft2020, &["prefixItems", "additionalItems", "items list"]),
];

impl Dialect {
    /// MCP's default is 2020-12. `None` for a dialect that is not known here.
    pub(super) fn of(schema: &Value) -> Option<Self> {
        let Some(uri) = schema.get("$schema") else { return Some(Self::Draft2020) };
        let uri = uri.as_str()?;
        let uri = uri.strip_prefix("https://").or_else(|| uri.strip_prefix("http://"))?;
        match uri.strip_suffix('#').unwrap_or(uri).strip_prefix("json-schema.org/")? {
            "draft-04/schema" => Some(Self::Draft4),
            "draft-06/schema" => Some(Self::Draft6),
            "draft-07/schema" => Some(Self::Draft7),
            "draft/2019-09/schema" => Some(Self::Draft2019),
            "draft/2020-12/schema" => Some(Self::Draft2020),
            _ => None,
        }
    }
}

/// The change in `$schema`, if any. `is_used` says whether either schema may use a keyword.
pub(super) fn change(side: Side, old: &Value, new: &Value, is_used: impl Fn(&str) -> bool) -> Option<Change> {
    let [from, to] = [old, new].map(|schema| schema.get("$schema"));
    if from == to {
        return None;
    }
    let is_harmless = Dialect::of(old).zip(Dialect::of(new)).is_some_and(|(old, new)| {
        let mut crossed = CHANGED_IN.iter().filter(|(since, _)| old.min(new) < *since && *since <= old.max(new));
        !crossed.any(|(_, keywords)| keywords.iter().any(|keyword| is_used(keyword)))
    });
    if is_harmless {
        return Some(Change::new(
            Grade::Notation,
            format!("the {side} schema names another dialect and means the same"),
        ));
    }
    let change =
        SchemaPath::root(side, false).change(Effect::Undecided, format!("the {side} schema has another dialect"));
    let [from, to] = [from, to].map(|uri| uri.map(values::show).unwrap_or_default());
    Some(change.also(Grade::Prose, Dialect::of(new).is_none()).showing(from, to))
}
