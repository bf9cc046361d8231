//! A whole schema as short indented text. Nothing that could carry words is left out.

use std::collections::BTreeSet;

use serde_json::Value;

use super::dialect::Dialect;
use super::types::Types;
use crate::values::show;

pub(crate) fn outline(schema: &Value) -> String {
    let mut text = String::new();
    write(schema, false, 1, &mut text);
    text
}

fn write(node: &Value, is_required: bool, depth: usize, out: &mut String) {
    let Some(schema) = node.as_object() else { return out.push_str(&show(node)) };
    let members = node["properties"].as_object();
    let is_member = |name: &&str| members.is_some_and(|members| members.contains_key(*name));
    let required = node["required"].as_array().map_or(&[][..], Vec::as_slice);
    let marked: BTreeSet<&str> = required.iter().filter_map(Value::as_str).filter(is_member).collect();

    let mut traits = Vec::from_iter(Types::declared(&node["type"]).map(|types| types.to_string()));
    traits.extend(is_required.then(|| "required".to_owned()));
    let mut children: Vec<(&str, &Value, bool)> = Vec::new();
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("type", _) if Types::declared(value).is_some() => {}
            ("$schema", _) if Dialect::of(node).is_some() => {}
            ("description", Value::String(_)) => {}
            ("required", Value::Array(names)) if names.len() == marked.len() => {}
            ("additionalProperties", Value::Bool(false)) => traits.push("closed".to_owned()),
            ("properties", Value::Object(members)) => {
                children.extend(members.iter().map(|(name, member)| (&**name, member, marked.contains(&**name))));
            }
            ("items", Value::Object(_)) => children.push(("each", value, false)),
            ("anyOf", Value::Array(branches)) if !branches.is_empty() => {
                children.extend(branches.iter().map(|branch| ("either", branch, false)));
            }
            _ => traits.push(format!("{keyword} {}", show(value))),
        }
    }
    if traits.is_empty() && children.is_empty() {
        traits.push("anything".to_owned());
    }
    out.push_str(&traits.join(", "));
    if let Some(description) = node["description"].as_str() {
        out.push_str(" — ");
        out.push_str(description);
    }
    for (name, child, is_required) in children {
        out.push_str(&format!("\n{}{name}: ", "  ".repeat(depth.min(8))));
        write(child, is_required, depth + 1, out);
    }
}
