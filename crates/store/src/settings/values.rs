//! The values in a settings file that are checked or normalised as they are read.

use anyhow::{Context, Result, ensure};
use rugstop_contract::{Capabilities, Limits};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

const MIN_NESTING: usize = 8;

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
    type Error = anyhow::Error;

    fn try_from(version: u32) -> Result<Self> {
        ensure!(version == 1, "this rugstop reads settings of version 1, not {version}; upgrade it");
        Ok(Self)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "usize")]
pub(super) struct Nesting(pub(super) usize);

impl TryFrom<usize> for Nesting {
    type Error = anyhow::Error;

    fn try_from(levels: usize) -> Result<Self> {
        let max = Limits::MAX_NESTING;
        ensure!((MIN_NESTING..=max).contains(&levels), "`nesting` is from {MIN_NESTING} to {max}");
        Ok(Self(levels))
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
    type Error = anyhow::Error;

    fn try_from(command: LineOrList) -> Result<Self> {
        match command {
            LineOrList::Line(line) => shlex::split(&line).map(Self).context("the command has an unclosed quote"),
            LineOrList::List(words) => Ok(Self(words)),
        }
    }
}

/// A name, or a prefix that ends in `*`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Reserved(pub(super) String);

impl TryFrom<String> for Reserved {
    type Error = anyhow::Error;

    fn try_from(pattern: String) -> Result<Self> {
        let stem = pattern.strip_suffix('*').unwrap_or(&pattern);
        let is_name = !stem.contains(['*', '?']) && stem.contains(char::is_alphanumeric);
        ensure!(is_name, "`{pattern}` cannot be reserved: give a name, or a prefix such as `git_*`");
        Ok(Self(pattern))
    }
}

/// The capabilities that the settings give a tool.
#[derive(Clone, Debug)]
pub(super) struct Labels(pub(super) Capabilities);

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let labels = in_any_case(deserializer)?.filter(|labels: &Capabilities| !labels.is_empty());
        labels.map(Self).ok_or_else(|| D::Error::custom("a tool has at least one capability, such as \"read\""))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Webhook(pub(super) String);

impl TryFrom<String> for Webhook {
    type Error = anyhow::Error;

    fn try_from(url: String) -> Result<Self> {
        let is_url = ["http://", "https://"].iter().any(|scheme| url.trim().to_ascii_lowercase().starts_with(scheme));
        ensure!(is_url, "a webhook is a URL that starts with http:// or https://");
        Ok(Self(url))
    }
}
