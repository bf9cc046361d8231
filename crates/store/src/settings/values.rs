//! The values in a settings file that are checked or normalised as they are read.

use rugstop_contract::{Capabilities, Limits};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

const MIN_NESTING: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidValue {
    #[error("this rugstop reads settings of version 1, not {0}; upgrade it")]
    Version(u32),
    #[error("`nesting` is from {MIN_NESTING} to {max}", max = Limits::MAX_NESTING)]
    Nesting,
    #[error("the command has an unclosed quote")]
    UnclosedQuote,
    #[error("`{0}` cannot be reserved: give a name, or a prefix such as `git_*`")]
    Reserved(String),
    #[error("a tool has at least one capability, such as \"read\"")]
    NoCapability,
    #[error("a webhook is a URL that starts with http:// or https://")]
    Webhook,
}

/// Reads a word, or a list of words, that may be written in capitals.
pub(super) fn in_any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let lowercase = serde_json::Value::deserialize(deserializer)?.to_string().to_lowercase();
    serde_json::from_str(&lowercase).and_then(serde_json::from_value).map_err(D::Error::custom)
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub(super) struct Version;

impl TryFrom<u32> for Version {
    type Error = InvalidValue;

    fn try_from(version: u32) -> Result<Self, InvalidValue> {
        if version == 1 { Ok(Self) } else { Err(InvalidValue::Version(version)) }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "usize")]
pub(super) struct Nesting(pub(super) usize);

impl TryFrom<usize> for Nesting {
    type Error = InvalidValue;

    fn try_from(levels: usize) -> Result<Self, InvalidValue> {
        if (MIN_NESTING..=Limits::MAX_NESTING).contains(&levels) {
            Ok(Self(levels))
        } else {
            Err(InvalidValue::Nesting)
        }
    }
}

/// A command as a list of words, or as a line that is split into them. No shell runs it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "LineOrList")]
pub(super) struct CommandWords(pub(super) Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a command, as a string or a list of strings")]
enum LineOrList {
    Line(String),
    List(Vec<String>),
}

impl TryFrom<LineOrList> for CommandWords {
    type Error = InvalidValue;

    fn try_from(command: LineOrList) -> Result<Self, InvalidValue> {
        match command {
            LineOrList::Line(line) => shlex::split(&line).map(Self).ok_or(InvalidValue::UnclosedQuote),
            LineOrList::List(words) => Ok(Self(words)),
        }
    }
}

/// A name, or a prefix that ends in `*`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Reserved(pub(super) String);

impl TryFrom<String> for Reserved {
    type Error = InvalidValue;

    fn try_from(pattern: String) -> Result<Self, InvalidValue> {
        let stem = pattern.strip_suffix('*').unwrap_or(&pattern);
        if stem.contains(['*', '?']) || !stem.contains(char::is_alphanumeric) {
            return Err(InvalidValue::Reserved(pattern));
        }
        Ok(Self(pattern))
    }
}

/// The capabilities that the settings give a tool.
#[derive(Clone, Debug)]
pub(super) struct Labels(pub(super) Capabilities);

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let labels = in_any_case(deserializer)?.filter(|labels: &Capabilities| !labels.is_empty());
        labels.map(Self).ok_or_else(|| D::Error::custom(InvalidValue::NoCapability))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Webhook(pub(super) String);

impl TryFrom<String> for Webhook {
    type Error = InvalidValue;

    fn try_from(url: String) -> Result<Self, InvalidValue> {
        let is_url = ["http://", "https://"].iter().any(|scheme| url.trim().to_ascii_lowercase().starts_with(scheme));
        if is_url { Ok(Self(url)) } else { Err(InvalidValue::Webhook) }
    }
}
