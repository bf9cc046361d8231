//! The set of JSON types that a schema lets through.

use std::fmt;

use serde_json::Value;

use super::Schema;
use crate::number;

/// `number` holds the bit of `integer` and one for fractions.
const NAMED: [(&str, u8); 7] =
    [("string", 1), ("number", 2 | 4), ("integer", 2), ("boolean", 8), ("array", 16), ("object", 32), ("null", 64)];

/// A set of JSON types, as bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const ANY: Self = Self(127);

    pub(super) fn named(name: &str) -> Option<Self> {
        NAMED.iter().find(|(known, _)| *known == name).map(|(_, bits)| Self(*bits))
    }

    /// Reads a `type` keyword, unless it is malformed.
    pub(super) fn declared(keyword: &Value) -> Option<Self> {
        let names = keyword.as_array().map_or(std::slice::from_ref(keyword), Vec::as_slice);
        names.iter().try_fold(Self(0), |all, name| Some(Self(all.0 | Self::named(name.as_str()?)?.0)))
    }

    pub(super) fn of_values(values: &[Value]) -> Self {
        let name = |value: &Value| match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number::is_integer(number) => "integer",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        Self(values.iter().filter_map(|value| Self::named(name(value))).fold(0, |all, one| all | one.0))
    }

    /// What `type` says or, without it, what `enum` implies.
    pub(super) fn of(schema: &Schema) -> Option<Self> {
        match (schema.get("type"), schema.get("enum")) {
            (Some(keyword), _) => Self::declared(keyword),
            (None, Some(Value::Array(values))) => Some(Self::of_values(values)),
            _ => Some(Self::ANY),
        }
    }

    pub(super) fn covers(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn names(self) -> Vec<&'static str> {
        let mut left = self.0;
        let mut take = |bits: u8| {
            let present = left & bits == bits;
            left &= if present { !bits } else { u8::MAX };
            present
        };
        NAMED.iter().filter(|(_, bits)| take(*bits)).map(|(name, _)| *name).collect()
    }
}

impl fmt::Display for Types {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ANY => out.write_str("any type"),
            Self(0) => out.write_str("nothing"),
            _ => out.write_str(&self.names().join(" or ")),
        }
    }
}
