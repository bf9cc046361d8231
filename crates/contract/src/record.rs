//! Takes a stored JSON document apart, refusing what this version does not know.
//!
//! Definitions are moved out whole rather than deserialized: serde_json gives some
//! object keys a meaning of its own, and a server chooses the keys.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Limits, json, text};

/// Room for the levels that a stored file puts around a definition.
const WRAPPING: usize = 16;

/// Why a stored file, such as the lock, cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error(transparent)]
    Json(#[from] json::Error),
    #[error("line {0}: a merge conflict")]
    MergeConflict(usize),
    #[error("format version {found} is newer than this rugstop reads ({known})")]
    Newer { found: u64, known: u64 },
    #[error("at {path}: {problem}")]
    Shape { path: String, problem: String },
}

/// A JSON object whose members are taken out one by one, so that unknown ones can be refused at the end.
pub(crate) struct Record {
    path: String,
    members: Map<String, Value>,
}

impl Record {
    pub(crate) fn parse(document: &str, known: u64) -> Result<Self, FormatError> {
        let value = json::parse(document.as_bytes(), Limits::MAX_NESTING + WRAPPING).map_err(|error| {
            let marker = document.lines().position(|line| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>"));
            marker.map_or(error.into(), |index| FormatError::MergeConflict(index + 1))
        })?;
        let mut record = Self::new(String::new(), value)?;
        match record.optional("version")? {
            Some(found) if found > known => Err(FormatError::Newer { found, known }),
            Some(1..) => Ok(record),
            _ => Err(record.invalid("no format `version`")),
        }
    }

    fn new(path: String, value: Value) -> Result<Self, FormatError> {
        match value {
            Value::Object(members) => Ok(Self { path, members }),
            _ => Err(Self { path, members: Map::new() }.invalid("expected an object")),
        }
    }

    pub(crate) fn invalid(&self, problem: impl ToString) -> FormatError {
        let path = if self.path.is_empty() { "the top level".to_owned() } else { text::inline(&self.path) };
        FormatError::Shape { path, problem: text::inline(&problem.to_string()) }
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.members.contains_key(key)
    }

    pub(crate) fn raw(&mut self, key: &str) -> Option<Value> {
        self.members.remove(key)
    }

    pub(crate) fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, FormatError> {
        let value = self.raw(key).map(serde_json::from_value).transpose();
        value.map_err(|error| self.invalid(format!("`{key}`: {error}")))
    }

    pub(crate) fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, FormatError> {
        self.optional(key)?.ok_or_else(|| self.invalid(format!("`{key}` is missing")))
    }

    pub(crate) fn child(&mut self, key: &str) -> Result<Option<Self>, FormatError> {
        self.raw(key).map(|value| Self::new(format!("{}/{key}", self.path), value)).transpose()
    }

    /// The records in an object, by name. An absent object has none.
    pub(crate) fn named_children(&mut self, key: &str) -> Result<Vec<(String, Self)>, FormatError> {
        let Some(Self { path, members }) = self.child(key)? else { return Ok(Vec::new()) };
        let child = |(name, value)| Self::new(format!("{path}/{name}"), value).map(|record| (name, record));
        members.into_iter().map(child).collect()
    }

    /// The records in an array. An absent array has none.
    pub(crate) fn children(&mut self, key: &str) -> Result<Vec<Self>, FormatError> {
        match self.raw(key) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => {
                items.into_iter().map(|item| Self::new(format!("{}/{key}", self.path), item)).collect()
            }
            Some(_) => Err(self.invalid(format!("`{key}` is not a list"))),
        }
    }

    pub(crate) fn finish(self) -> Result<(), FormatError> {
        self.members.keys().next().map_or(Ok(()), |key| Err(self.invalid(format!("unknown key `{key}`"))))
    }
}

/// An object without its empty members, which [`Record`] reads back as empty.
pub(crate) fn sparse<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Map<String, Value> {
    let is_empty = |value: &Value| match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    };
    members.into_iter().filter(|(_, value)| !is_empty(value)).map(|(key, value)| (key.to_owned(), value)).collect()
}
