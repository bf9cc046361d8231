//! The parts of a schema that can apply to one value, through references and alternatives.

use std::collections::HashSet;

use serde_json::Value;

/// The keywords whose schemas apply to the same value.
const BRANCHES: [&str; 6] = ["$ref", "allOf", "anyOf", "oneOf", "then", "else"];

pub(super) struct Subschemas<'a> {
    root: &'a Value,
    schemas: Vec<&'a Value>,
}

impl<'a> Subschemas<'a> {
    pub(super) fn of(root: &'a Value) -> Self {
        Self::with_branches(root, vec![root])
    }

    fn with_branches(root: &'a Value, mut schemas: Vec<&'a Value>) -> Self {
        // A reference may lead back to where it is.
        let (mut seen, mut next) = (HashSet::new(), 0);
        while let Some(&schema) = schemas.get(next) {
            for branch in BRANCHES.iter().filter_map(|keyword| schema.get(keyword)) {
                let target = branch.as_str().map_or(Some(branch), |target| root.pointer(target.strip_prefix('#')?));
                let all =
                    target.into_iter().flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice));
                schemas.extend(all.filter(|one| seen.insert(std::ptr::from_ref(*one))));
            }
            next += 1;
        }
        schemas.retain(|schema| **schema != false);
        Self { root, schemas }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.schemas.is_empty()
    }

    /// Whether it is `true`, `{}` or just an object, and so says nothing of what is inside.
    pub(super) fn takes_anything(&self) -> bool {
        !self.is_empty() && self.names().next().is_none() && self.values_of("items").next().is_none()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.values_of("properties").filter_map(Value::as_object).flat_map(|all| all.keys().map(String::as_str))
    }

    pub(super) fn declares(&self, key: &str) -> bool {
        self.values_of("properties").any(|all| all.get(key).is_some())
    }

    pub(super) fn member(&self, key: &str) -> Self {
        let mut inner: Vec<_> = self.values_of("properties").filter_map(|all| all.get(key)).collect();
        if inner.is_empty() {
            inner.extend(self.values_of("additionalProperties").chain(self.values_of("unevaluatedProperties")));
            inner.extend(self.values_of("patternProperties").filter_map(Value::as_object).flat_map(|all| all.values()));
        }
        Self::with_branches(self.root, inner)
    }

    pub(super) fn item(&self, at: usize) -> Self {
        let of = |schema: &'a Value| {
            let placed = schema["prefixItems"].get(at).or(schema["items"].get(at));
            placed.or(schema.get("items").filter(|items| !items.is_array())).or(schema.get("additionalItems"))
        };
        Self::with_branches(self.root, self.schemas().filter_map(of).collect())
    }

    /// Whether some part names this JSON type, or lists a value of it. An integer counts as a `number`.
    pub(super) fn names_type(&self, wanted: &str) -> bool {
        let all = |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let mut named = self.values_of("type").flat_map(all).filter_map(Value::as_str);
        let mut listed = self.values_of("enum").flat_map(all).chain(self.values_of("const"));
        named.any(|name| name == wanted || (name, wanted) == ("integer", "number"))
            || listed.any(|value| type_of(value) == wanted)
    }

    pub(super) fn schemas(&self) -> impl Iterator<Item = &'a Value> {
        self.schemas.iter().copied()
    }

    fn values_of(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.schemas().filter_map(move |schema| schema.get(keyword))
    }
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
