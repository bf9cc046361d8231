//! Checks a call's arguments against a schema, with no network and no regular expression that backtracks.

use jsonschema::{PatternOptions, Validator};
use rugstop_contract::text;
use serde_json::{Map, Value, json};

use crate::case;

/// How many schemas one value is looked up in, which bounds cycles of `$ref`.
const MAX_BRANCHES: usize = 64;
const MAX_EXPLAINED_DEPTH: usize = 4;

pub(crate) struct Checker(Option<Validator>);

impl Checker {
    pub(crate) fn new(schema: &Value, report: impl FnOnce(&str)) -> Self {
        let problem = match compile(schema) {
            Ok(validator) => return Self(Some(validator)),
            Err(problem) => problem,
        };
        let rest = usable_part(schema).and_then(|part| compile(&part).ok());
        let extent = if rest.is_some() { "only the rest of it is" } else { "its arguments are not" };
        report(&format!("the schema cannot be compiled ({}), so {extent} checked", text::shorten(&problem, 200)));
        Self(rest)
    }

    /// What is wrong, in words that come only from `approved` and from the arguments.
    pub(crate) fn check(&self, approved: &Value, live: &Value, arguments: &Value) -> Result<(), String> {
        let Value::Object(members) = arguments else { return Err("they are not an object".to_owned()) };
        if members.keys().any(|name| is_unapproved_parameter(approved, live, name)) {
            return Err("one of them is not in it".to_owned());
        }
        if let Some(name) = miscased_name(approved, vec![approved], arguments) {
            return Err(format!("`{}` is spelled in another case", text::brief(name)));
        }
        let Some(validator) = self.0.as_ref().filter(|validator| !validator.is_valid(arguments)) else { return Ok(()) };
        // Saying why takes time and memory that multiply with each level of a recursive schema.
        let is_affordable =
            !is_deeper_than(arguments, MAX_EXPLAINED_DEPTH) || !approved.to_string().contains("\"$ref\"");
        let error = is_affordable.then(|| validator.validate(arguments).err()).flatten();
        Err(error.map_or_else(
            || "a nested value is wrong".to_owned(),
            |error| {
                let problem = error.masked_with(format!("`arguments{}`", error.instance_path())).to_string();
                text::inline(&text::shorten(&problem, 400))
            },
        ))
    }
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let mut inner = value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
    inner.any(|value| levels == 0 || is_deeper_than(value, levels - 1))
}

/// Formats and encodings only describe a value: servers differ on what they take for each.
fn compile(schema: &Value) -> Result<Validator, String> {
    let options = jsonschema::options().offline().should_validate_formats(false);
    let encodings = ["base64", "base64url", "base32", "base32hex", "base16"];
    let options = encodings.into_iter().fold(options, |options, name| options.without_content_encoding_support(name));
    let options = options.without_content_media_type_support("application/json");
    options.with_pattern_options(PatternOptions::regex()).build(schema).map_err(|error| error.to_string())
}

/// The schema without its dialect, remote references and patterns that need backtracking.
/// `None` where leaving a constraint out could turn a valid call into an invalid one.
fn usable_part(schema: &Value) -> Option<Value> {
    let members = match schema {
        Value::Array(items) => return items.iter().map(usable_part).collect(),
        Value::Object(members) => members,
        _ => return Some(schema.clone()),
    };
    let mut kept = Map::new();
    for (keyword, value) in members {
        let part = match (keyword.as_str(), value.as_str()) {
            ("$schema", Some(_)) => continue,
            ("$ref", Some(target)) if !target.starts_with('#') => continue,
            ("pattern", Some(pattern)) if compile(&json!({ "pattern": pattern })).is_err() => continue,
            ("const" | "enum", _) => value.clone(),
            ("not" | "oneOf" | "if" | "contains", _) => {
                usable_part(value).filter(|part| part == value && !value.to_string().contains("\"$ref\""))?
            }
            _ => usable_part(value)?,
        };
        kept.insert(keyword.clone(), part);
    }
    Some(kept.into())
}

/// A parameter that only the live schema has. The model was never shown it, so someone else told it to use it.
fn is_unapproved_parameter(approved: &Value, live: &Value, name: &str) -> bool {
    live["properties"].get(name).is_some()
        && approved["properties"].get(name).is_none()
        && ["additionalProperties", "patternProperties"].iter().all(|keyword| approved.get(keyword).is_none())
}

/// A declared name for which `value` has a key in another case, which would escape the name's constraints.
fn miscased_name<'a>(root: &'a Value, schemas: Vec<&'a Value>, value: &Value) -> Option<&'a str> {
    if schemas.is_empty() || !(value.is_object() || value.is_array()) {
        return None;
    }
    let schemas = with_branches(root, schemas);
    if let Value::Array(items) = value {
        let inner: Vec<_> = schemas.iter().filter_map(|schema| schema.get("items")).collect();
        return items.iter().find_map(|item| miscased_name(root, inner.clone(), item));
    }
    let declared = || schemas.iter().filter_map(|schema| schema["properties"].as_object());
    value.as_object()?.iter().find_map(|(key, member)| {
        let inner: Vec<_> = declared().filter_map(|properties| properties.get(key)).collect();
        if inner.is_empty() {
            return declared().flat_map(Map::keys).map(String::as_str).find(|name| case::are_twins(key, name));
        }
        miscased_name(root, inner, member)
    })
}

fn with_branches<'a>(root: &'a Value, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
    for next in 0..MAX_BRANCHES {
        let Some(&schema) = schemas.get(next) else { break };
        schemas.extend(schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
        schemas.extend(["allOf", "anyOf", "oneOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten());
    }
    schemas
}
