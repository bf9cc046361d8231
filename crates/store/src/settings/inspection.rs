//! The settings for reading definitions: limits on text, reserved names and corrected capabilities.

use rugstop_contract::Capabilities;

use super::{File, Settings};

impl File {
    fn reservations(&self) -> impl Iterator<Item = (&str, &str)> {
        let servers = self.servers.iter();
        servers.flat_map(|(owner, own)| own.reserve.iter().map(move |pattern| (owner.as_str(), pattern.0.as_str())))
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
        self.files().flat_map(File::reservations)
    }

    /// The reservations that this server may not use. `git@cursor` is `git` as another client starts it.
    pub fn reserved_from(&self, server: &str) -> impl Iterator<Item = (&str, &str)> {
        let is_own =
            move |owner: &str| server.strip_prefix(owner).is_some_and(|rest| rest.is_empty() || rest.starts_with('@'));
        // One file may reserve a pattern for two servers, and a project cannot add itself to the user's.
        self.files().flat_map(move |file| {
            let is_also_own =
                move |pattern: &str| file.reservations().any(|(owner, own)| is_own(owner) && own == pattern);
            file.reservations().filter(move |(_, pattern)| !is_also_own(pattern))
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
