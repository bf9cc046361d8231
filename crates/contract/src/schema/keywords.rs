//! What each JSON Schema keyword is: where it holds schemas, and whether it constrains or only describes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Schema;
use crate::text::reads_as_prose;

/// Keywords whose value is a schema or a list of schemas.
const HOLD_SCHEMAS: [&str; 15] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Keywords whose value maps names to schemas.
const NAME_SCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

pub(super) const TEXT: [&str; 5] = ["$comment", "default", "description", "examples", "title"];

/// The only type of value that a keyword constrains, if it has one.
pub(super) fn applies_to(keyword: &str) -> Option<&'static str> {
    Some(match keyword {
        "minLength" | "maxLength" | "pattern" | "format" | "contentEncoding" | "contentMediaType" => "string",
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => "number",
        "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "minItems" | "maxItems" | "uniqueItems"
        | "contains" | "minContains" | "maxContains" => "array",
        "properties"
        | "patternProperties"
        | "additionalProperties"
        | "unevaluatedProperties"
        | "required"
        | "propertyNames"
        | "minProperties"
        | "maxProperties"
        | "dependencies"
        | "dependentRequired"
        | "dependentSchemas" => "object",
        _ => return None,
    })
}

pub(super) fn constrains(keyword: &str) -> bool {
    applies_to(keyword).is_some()
        || HOLD_SCHEMAS.contains(&keyword)
        // `nullable` is OpenAPI's, and the validator in the TypeScript SDK obeys it.
        || matches!(keyword, "type" | "enum" | "const" | "nullable" | "$ref" | "$dynamicRef" | "$recursiveRef")
}

/// A keyword and those that it reads or is read by, which cannot move between schemas one by one.
pub(super) fn related_keywords(keyword: &str) -> Vec<&str> {
    const FAMILIES: [[&str; 3]; 4] = [
        ["properties", "patternProperties", "additionalProperties"],
        ["items", "prefixItems", "additionalItems"],
        ["contains", "minContains", "maxContains"],
        ["if", "then", "else"],
    ];
    FAMILIES.iter().find(|family| family.contains(&keyword)).map_or(vec![keyword], |family| family.to_vec())
}

pub(super) fn is_definitions(keyword: &str) -> bool {
    matches!(keyword, "$defs" | "definitions")
}

/// The schemas directly inside a keyword's value.
pub(super) fn subschemas<'a>(keyword: &str, value: &'a mut Value) -> Vec<&'a mut Value> {
    if NAME_SCHEMAS.contains(&keyword) {
        return value.as_object_mut().into_iter().flat_map(Schema::values_mut).collect();
    }
    match value {
        _ if !HOLD_SCHEMAS.contains(&keyword) => Vec::new(),
        Value::Array(schemas) => schemas.iter_mut().collect(),
        schema => vec![schema],
    }
}

/// Sorts the arrays that are sets. It goes by position, so a default value with a `required` key is left alone.
pub(crate) fn sort_sets(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    let labelled = has_enum_labels(schema);
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("enum", _) if labelled => {}
            ("required" | "enum" | "type", Value::Array(set)) => set.sort_by_cached_key(Value::to_string),
            ("dependentRequired", Value::Object(sets)) => {
                sets.values_mut()
                    .filter_map(Value::as_array_mut)
                    .for_each(|set| set.sort_by_cached_key(Value::to_string));
            }
            (keyword, value) => subschemas(keyword, value).into_iter().for_each(sort_sets),
        }
    }
}

/// `enumNames` and its kin label the values by position, which gives their order a meaning.
pub(super) fn has_enum_labels(schema: &Schema) -> bool {
    schema.iter().any(|(key, value)| value.is_array() && key != "enum" && key.to_ascii_lowercase().contains("enum"))
}

/// The strings in a schema that a model reads as more than structure.
pub(super) fn texts(schema: &Value) -> BTreeSet<&str> {
    fn collect<'a>(value: &'a Value, is_text: bool, found: &mut BTreeSet<&'a str>) {
        match value {
            Value::String(text) if is_text || reads_as_prose(text) => drop(found.insert(text)),
            Value::Array(items) => items.iter().for_each(|item| collect(item, is_text, found)),
            Value::Object(members) => {
                for (key, member) in members {
                    found.extend(reads_as_prose(key).then_some(key.as_str()));
                    // An object under "description" is a parameter of that name.
                    collect(member, is_text || (TEXT.contains(&key.as_str()) && !member.is_object()), found);
                }
            }
            _ => {}
        }
    }
    let mut found = BTreeSet::new();
    collect(schema, false, &mut found);
    found
}
