//! The settings for reading definitions: limits on text, reserved names and corrected capabilities.

use rugstop_contract::Capabilities;
use serde::Deserialize;
use serde::de::{Deserializer, Error as _};

use super::{Settings, in_any_case};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct TextSettings {
    /// 0 is no limit.
    max_length: usize,
    banned_phrases: Vec<String>,
}

/// A name, or a prefix that ends in `*`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Reserved(String);

impl TryFrom<String> for Reserved {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let stem = pattern.strip_suffix('*').unwrap_or(&pattern);
        if stem.contains(['*', '?']) || !stem.contains(char::is_alphanumeric) {
            return Err(format!("`{pattern}` cannot be reserved: give a name, or a prefix such as `git_*`"));
        }
        Ok(Self(pattern))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Labels(Capabilities);

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let labels = in_any_case(deserializer)?.filter(|labels: &Capabilities| !labels.is_empty());
        labels.map(Self).ok_or_else(|| D::Error::custom("a tool has at least one capability, such as \"read\""))
    }
}

impl Settings {
    /// The most characters that a description may have.
    pub fn max_length(&self) -> Option<usize> {
        self.stricter(|file| Some(file.text.max_length).filter(|length| *length > 0), Ord::min)
    }

    pub fn banned_phrases(&self) -> impl Iterator<Item = &str> {
        let phrases = self.files().flat_map(|file| &file.text.banned_phrases);
        phrases.map(|phrase| phrase.trim()).filter(|phrase| !phrase.is_empty())
    }

    /// Each pattern, with the server that it is kept for.
    pub(super) fn reservations(&self) -> impl Iterator<Item = (&str, &str)> {
        let servers = self.files().flat_map(|file| &file.servers);
        servers.flat_map(|(owner, own)| own.reserve.iter().map(move |pattern| (owner.as_str(), pattern.0.as_str())))
    }

    /// Those that this server may not use. `git@cursor` is `git` as another client starts it.
    pub fn reserved_from(&self, server: &str) -> impl Iterator<Item = (&str, &str)> {
        let is_own =
            move |owner: &str| server.strip_prefix(owner).is_some_and(|rest| rest.is_empty() || rest.starts_with('@'));
        // One file may reserve a pattern for two servers, and a project cannot add itself to the user's.
        self.files().flat_map(move |file| {
            let all = move || {
                file.servers
                    .iter()
                    .flat_map(|(owner, own)| own.reserve.iter().map(move |one| (owner.as_str(), one.0.as_str())))
            };
            all().filter(move |(_, pattern)| !all().any(|(owner, own)| is_own(owner) && own == *pattern))
        })
    }

    pub(super) fn corrected_tools(&self, server: &str) -> impl Iterator<Item = &str> {
        let own = self.files().filter_map(move |file| file.server(server));
        own.flat_map(|own| own.capabilities.keys().map(String::as_str))
    }

    /// What a tool can do, where the settings correct what its definition shows.
    pub fn capabilities(&self, server: &str, tool: &str) -> Option<Capabilities> {
        self.stricter(|file| Some(file.server(server)?.capabilities.get(tool)?.0.clone()), |one, other| &one | &other)
    }
}
