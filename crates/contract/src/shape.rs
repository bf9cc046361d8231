//! The shape of a call's result: its fields and their types, without their values.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Limits, json};

/// The place whose fields are the kinds of block that a result has.
const BLOCKS: &str = "content[]";
/// An object with more keys is treated as a map from data to values.
const MAX_FIELDS: usize = 200;
const MAX_DEPTH: usize = 24;
/// Stands for all keys that are data, such as ids and paths.
const ANY_KEY: &str = "*";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Array,
    Boolean,
    /// A string that holds an object or an array.
    Json,
    Null,
    Number,
    Object,
    String,
}

/// The types and fields of all the values that were seen at one position of a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    r#type: BTreeSet<Type>,
    /// Some object lacked it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    optional: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fields: BTreeMap<String, Shape>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Shape>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Box<Shape>>,
}

/// One difference between the shapes of two results.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShapeChange {
    pub summary: String,
    /// False for an added field.
    pub is_breaking: bool,
}

impl Shape {
    /// The shape of a tool's result, without the protocol's own members. Keys for which `is_secret` holds are not
    /// stored.
    pub fn of_result(result: &Value, is_secret: &dyn Fn(&str) -> bool) -> Self {
        let blocks = result["content"].as_array().map(|blocks| {
            let mut by_kind = BTreeMap::new();
            for (kind, shape) in blocks.iter().map(|block| Self::of_block(block, is_secret)) {
                let merged = by_kind.remove(&kind).into_iter().fold(shape, Self::merge);
                by_kind.insert(kind, merged);
            }
            let items = (!by_kind.is_empty()).then(|| Self { fields: by_kind, ..Self::plain(Type::Object) }.into());
            ("content".to_owned(), Self { items, ..Self::plain(Type::Array) })
        });
        let structured = result
            .get("structuredContent")
            .map(|value| ("structuredContent".to_owned(), Self::of(value, 0, is_secret)));
        Self { fields: blocks.into_iter().chain(structured).collect(), ..Self::plain(Type::Object) }
    }

    /// A block's kind, with JSON as a kind of its own. Only that has a shape which the protocol does not fix.
    fn of_block(block: &Value, is_secret: &dyn Fn(&str) -> bool) -> (String, Self) {
        match block["text"].as_str().and_then(|text| json::in_text(text, Limits::MAX_NESTING)) {
            Some(value) => ("json".to_owned(), Self::of(&value, 0, is_secret)),
            None => (
                block["type"].as_str().filter(|kind| !is_data(kind)).unwrap_or("other").to_owned(),
                Self::plain(Type::String),
            ),
        }
    }

    fn plain(own: Type) -> Self {
        Self { r#type: [own].into(), ..Self::default() }
    }

    fn of(value: &Value, depth: usize, is_secret: &dyn Fn(&str) -> bool) -> Self {
        let inner = |value: &Value| Self::of(value, depth + 1, is_secret);
        match value {
            _ if depth > MAX_DEPTH => Self::default(),
            Value::Null => Self::plain(Type::Null),
            Value::Bool(_) => Self::plain(Type::Boolean),
            Value::Number(_) => Self::plain(Type::Number),
            Value::String(text) => match json::in_text(text, Limits::MAX_NESTING) {
                Some(value) => Self { json: Some(inner(&value).into()), ..Self::plain(Type::Json) },
                None => Self::plain(Type::String),
            },
            Value::Array(items) => {
                Self { items: items.iter().map(inner).reduce(Self::merge).map(Box::new), ..Self::plain(Type::Array) }
            }
            Value::Object(members) => {
                let (data, named): (Vec<_>, Vec<_>) =
                    members.iter().partition(|(key, _)| members.len() > MAX_FIELDS || is_data(key) || is_secret(key));
                let any = data.into_iter().map(|(_, value)| inner(value)).reduce(Self::merge);
                let any = any.map(|shape| (ANY_KEY.to_owned(), Self { optional: true, ..shape }));
                let fields = named.into_iter().map(|(key, value)| (key.clone(), inner(value))).chain(any).collect();
                Self { fields, ..Self::plain(Type::Object) }
            }
        }
    }

    /// A shape that has the values of both.
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        let are_objects = self.r#type.contains(&Type::Object) && other.r#type.contains(&Type::Object);
        for (_, own) in self.fields.iter_mut().filter(|(key, _)| are_objects && !other.fields.contains_key(*key)) {
            own.optional = true;
        }
        for (key, theirs) in other.fields {
            let merged = match self.fields.remove(&key) {
                Some(own) => own.merge(theirs),
                None => Self { optional: theirs.optional || are_objects, ..theirs },
            };
            self.fields.insert(key, merged);
        }
        // So many keys must be data. Collapsing them also keeps further merges fast.
        if self.fields.len() > 4 * MAX_FIELDS {
            let any = std::mem::take(&mut self.fields).into_values().reduce(Self::merge);
            self.fields.extend(any.map(|shape| (ANY_KEY.to_owned(), Self { optional: true, ..shape })));
        }
        let both = |own: Option<Box<Self>>, theirs| {
            own.into_iter().chain(theirs).reduce(|own, theirs| own.merge(*theirs).into())
        };
        self.r#type.extend(other.r#type);
        Self {
            optional: self.optional || other.optional,
            items: both(self.items, other.items),
            json: both(self.json, other.json),
            ..self
        }
    }

    /// `usual` has the results of all calls to the same tool, and tells which fields come and go.
    pub fn changes(&self, new: &Self, usual: &Self) -> Vec<ShapeChange> {
        let mut changes = Vec::new();
        self.compare(new, usual, "", &mut changes);
        changes
    }

    fn compare(&self, new: &Self, usual: &Self, path: &str, changes: &mut Vec<ShapeChange>) {
        let values = |shape: &Self| &shape.r#type - &[Type::Null].into();
        let (before, mut after) = (values(self), values(new));
        let is_lost =
            after.is_empty() && !new.r#type.is_empty() && !self.optional && !usual.r#type.contains(&Type::Null);
        // Any text may happen to be JSON.
        if usual.r#type.contains(&Type::String) && !before.is_disjoint(&[Type::Json, Type::String].into()) {
            after.retain(|own| !matches!(own, Type::Json | Type::String));
            after.extend(&before);
        }
        if !before.is_empty() && (is_lost || !after.is_subset(&before)) {
            let summary = format!("`{path}` was {}, and is now {}", names(&before), names(&new.r#type));
            changes.push(ShapeChange { summary, is_breaking: true });
        }
        if self.r#type.contains(&Type::Object) && new.r#type.contains(&Type::Object) {
            self.compare_fields(new, usual, path, changes);
        }
        let inner = [(&self.items, &new.items, &usual.items, "[]"), (&self.json, &new.json, &usual.json, " as JSON")];
        for (old, new, usual, step) in inner {
            if let (Some(old), Some(new)) = (old, new) {
                old.compare(new, usual.as_ref().unwrap_or(old), &format!("{path}{step}"), changes);
            }
        }
    }

    fn compare_fields(&self, new: &Self, usual: &Self, path: &str, changes: &mut Vec<ShapeChange>) {
        // Other calls say nothing of this object unless they returned objects like it.
        let usual = if path == BLOCKS || usual.fields.values().any(|field| !field.optional) { usual } else { self };
        let separator = match path {
            "" => "",
            _ if path.ends_with(" as JSON") => ": ",
            _ => ".",
        };
        for (key, old) in &self.fields {
            let (path, usual) = (format!("{path}{separator}{key}"), usual.fields.get(key).unwrap_or(old));
            let (is_promised, field) = (!usual.optional && !usual.r#type.contains(&Type::Null), new.fields.get(key));
            if is_promised && field.is_none_or(|field| field.optional) {
                let what = if field.is_some() { "is now missing from some elements" } else { "is gone" };
                changes.push(ShapeChange { summary: format!("`{path}` {what}"), is_breaking: true });
            }
            if let Some(field) = field {
                old.compare(field, usual, &path, changes);
            }
        }
        for (key, _) in new.fields.iter().filter(|(key, field)| !field.optional && !usual.fields.contains_key(*key)) {
            changes.push(ShapeChange { summary: format!("`{path}{separator}{key}` is new"), is_breaking: false });
        }
    }
}

/// An id, a date or a path, where a field's name would stand.
fn is_data(key: &str) -> bool {
    key.len() > 64
        || key.starts_with(|first: char| first.is_ascii_digit())
        || key.bytes().filter(u8::is_ascii_digit).count() > 4
        || (!key.starts_with(['$', '@'])
            && key.contains(|letter: char| !letter.is_alphanumeric() && !"_-:".contains(letter)))
}

fn names(types: &BTreeSet<Type>) -> String {
    let name = |own: &Type| match own {
        Type::Array => "an array",
        Type::Boolean => "a boolean",
        Type::Json => "JSON in a string",
        Type::Null => "null",
        Type::Number => "a number",
        Type::Object => "an object",
        Type::String => "a string",
    };
    Vec::from_iter(types.iter().map(name)).join(" or ")
}
