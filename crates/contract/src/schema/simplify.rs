//! Rewrites of one schema node that keep both its valid values and all of its text.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::types::Types;
use super::{Schema, disjoint, keywords};

/// Expects the schemas inside `node` to be simplified already.
pub(super) fn simplify(node: &mut Value) {
    let Some(schema) = node.as_object_mut() else { return };
    schema.retain(|keyword, value| !is_redundant(keyword, value));
    if !schema.contains_key("enum")
        && let Some(only) = schema.remove("const")
    {
        schema.insert("enum".to_owned(), Value::Array(vec![only]));
    }
    let is_exclusive = schema.get("oneOf").and_then(Value::as_array).is_some_and(|all| disjoint::are_disjoint(all));
    if is_exclusive
        && !schema.contains_key("anyOf")
        && let Some(branches) = schema.remove("oneOf")
    {
        schema.insert("anyOf".to_owned(), branches);
    }
    flatten_any_of(schema);
    absorb_all_of(schema);
    for keyword in ["anyOf", "oneOf", "allOf"] {
        if let Some(Value::Array(branches)) = schema.get_mut(keyword) {
            branches.sort_by_cached_key(Value::to_string);
        }
    }
    normalise_type(schema);
    if schema.len() == 1 && schema.get("not") == Some(&json!({})) {
        *node = false.into();
    }
}

fn is_redundant(keyword: &str, value: &Value) -> bool {
    match keyword {
        "additionalProperties" | "additionalItems" | "items" | "properties" | "patternProperties" => {
            *value == json!({})
        }
        "propertyNames" => *value == json!({}) || *value == json!({ "type": "string" }),
        "required" => *value == json!([]),
        "minLength" | "minItems" | "minProperties" => *value == 0,
        "uniqueItems" => *value == false,
        _ => false,
    }
}

/// The list under `keyword`, if that is all that the schema says.
fn sole_list<'a>(schema: &'a mut Value, keyword: &str) -> Option<&'a mut Vec<Value>> {
    schema.as_object_mut().filter(|schema| schema.len() == 1)?.get_mut(keyword)?.as_array_mut()
}

/// Lifts nested alternatives, joins those that only list values, and makes a lone one a plain condition.
fn flatten_any_of(schema: &mut Schema) {
    let Some(Value::Array(branches)) = schema.get_mut("anyOf") else { return };
    let mut flat = Vec::new();
    for mut branch in branches.drain(..) {
        match sole_list(&mut branch, "anyOf") {
            Some(inner) => flat.append(inner),
            None => flat.push(branch),
        }
    }
    let mut listed = Vec::new();
    for mut branch in flat {
        let is_null = branch == json!({ "type": "null" });
        match sole_list(&mut branch, "enum") {
            Some(values) => listed.append(values),
            None if is_null => listed.push(Value::Null),
            None => branches.push(branch),
        }
    }
    if !listed.is_empty() {
        let mut joined = Schema::from_iter([("enum".to_owned(), listed.into())]);
        normalise_type(&mut joined);
        branches.push(joined.into());
    }
    if branches.len() == 1 && schema.get("allOf").is_none_or(Value::is_array) {
        let mut lone = schema.remove("anyOf").unwrap_or_default();
        if let (Value::Array(all), Some(lone)) = (schema.entry("allOf").or_insert(json!([])), lone.as_array_mut()) {
            all.append(lone);
        }
    }
}

fn absorb_all_of(schema: &mut Schema) {
    let Some(Value::Array(parts)) = schema.get_mut("allOf") else { return };
    let parts = std::mem::take(parts);
    schema.remove("allOf");
    let kept: Vec<Value> = parts.into_iter().filter_map(|part| absorb(schema, part)).collect();
    if !kept.is_empty() {
        schema.insert("allOf".to_owned(), kept.into());
    }
}

/// Moves the keywords of `part` into `schema`, or gives it back where they would clash.
fn absorb(schema: &mut Schema, part: Value) -> Option<Value> {
    let Value::Object(part) = part else { return Some(part) };
    // A parameter and its type often both have a description, and neither may be lost.
    let inner = |keyword: &str| format!("inner {keyword}");
    let clashes = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "allOf" => true,
        text if keywords::TEXT.contains(&text) => {
            schema.contains_key(text) && (schema.contains_key(&inner(text)) || part.contains_key(&inner(text)))
        }
        _ if keyword != "type" && keywords::constrains(keyword) => {
            keywords::related_keywords(keyword).iter().any(|related| schema.contains_key(*related))
        }
        _ => schema.get(keyword).is_some_and(|own| own != value),
    };
    if part.iter().any(clashes) {
        return Some(part.into());
    }
    for (keyword, value) in part {
        let is_taken = schema.get(&keyword).is_some_and(|own| *own != value);
        schema.insert(if is_taken { inner(&keyword) } else { keyword }, value);
    }
    None
}

/// Gives `type` and `enum` one spelling, and drops a `type` that the listed values imply.
fn normalise_type(schema: &mut Schema) {
    if !keywords::has_enum_labels(schema)
        && let Some(Value::Array(values)) = schema.get_mut("enum")
    {
        let mut seen = BTreeSet::new();
        values.retain(|value| seen.insert(value.to_string()));
        values.sort_by_cached_key(Value::to_string);
    }
    if schema.get("enum") == Some(&json!([null])) && !schema.contains_key("type") {
        schema.remove("enum");
        schema.insert("type".to_owned(), "null".into());
    }
    let Some(declared) = schema.get("type").and_then(Types::declared) else { return };
    let listed = schema.get("enum").and_then(Value::as_array).map_or(Types::ANY, |values| Types::of_values(values));
    match declared.names().as_slice() {
        _ if declared.covers(listed) => schema.remove("type"),
        [only] => schema.insert("type".to_owned(), (*only).into()),
        several => schema.insert("type".to_owned(), several.into()),
    };
}
