//! What a guard shares with other guards and with the user's commands. Whoever runs the guard keeps it.

use rugstop_contract::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::rules::{Charge, each_string};
use crate::vault::Secret;

/// So many words in a row are no coincidence.
const PHRASE_WORDS: usize = 5;
const MAX_DATA_MARKS: usize = 20_000;

/// What the guards of one client have seen.
pub trait History {
    /// The newest that has not expired.
    fn latest_flag(&mut self) -> Option<Flag>;
    /// Where each of these was seen first. `is_data` tells pieces of data from addresses.
    fn sources(&mut self, marks: &[Mark], is_data: bool) -> Vec<Option<Source>>;
}

pub trait Shared: History + Send {
    /// `None` asks about the server as a whole.
    fn is_disabled(&mut self, tool: Option<&str>) -> bool;
    fn raise(&mut self, flag: Flag);
    fn remember(&mut self, marks: &[Mark], source: Source);
    /// From `true` to `false`, a result has gone to the client unread, and other guards' questions to the history wait.
    fn set_reading(&mut self, is_reading: bool);
    /// Uses up an allowed ticket for this question, or files one.
    fn ticket(&mut self, question: &Question) -> Result<Ticket, String>;
    /// Takes all the charges or none. Returns the first that does not fit.
    fn spend(&mut self, charges: &[Charge]) -> Result<Option<Charge>, String>;
    /// The vault's secrets, if they have changed since the last time.
    fn changed_secrets(&mut self) -> Option<Vec<Secret>>;
    /// Text that nobody can guess.
    fn nonce(&mut self) -> Option<String>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    /// The server, and the tool if it was one.
    pub origin: String,
    pub rules: Vec<String>,
}

/// A short digest of an address or of a piece of data, so that the history holds none of either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// The client's own call, or a result from this machine.
    Trusted,
    Outside,
    /// For data: the server that gave it.
    Server(Mark),
}

/// What a person is asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub server: String,
    pub tool: String,
    pub rules: Vec<String>,
    pub why: String,
    pub destinations: Vec<String>,
    /// Without secrets.
    pub arguments: Value,
    /// Covers the definition, the arguments and the rules.
    #[serde(skip)]
    pub binding: String,
}

pub enum Ticket {
    Allowed,
    Denied,
    Waiting(String),
}

impl Mark {
    fn of(kind: &str, text: &str) -> Self {
        Self(Digest::of_bytes(&[kind.as_bytes(), text.as_bytes()].concat()).short())
    }

    pub(crate) fn host(host: &str) -> Self {
        Self::of("host ", host)
    }

    pub(crate) fn place(place: &str) -> Self {
        Self::of("place ", place)
    }

    /// Each run of words, and each word that is rare enough on its own, as an id or an address is.
    pub(crate) fn of_data(value: &Value) -> Vec<Self> {
        let mut marks = Vec::new();
        each_string(value, "", &mut |_, text| {
            let words = text
                .split(|letter: char| !letter.is_alphanumeric() && !"@._-".contains(letter))
                .map(|word| word.trim_matches(['.', '-']));
            let words: Vec<_> =
                words.filter(|word| !word.is_empty()).take(MAX_DATA_MARKS.saturating_sub(marks.len())).collect();
            let is_date = |word: &str| word.len() >= 10 && word.as_bytes()[4] == b'-' && word.as_bytes()[7] == b'-';
            let is_rare = |word: &&&str| {
                word.len() >= 24
                    || (word.len() >= 8 && word.contains(|c: char| c.is_ascii_digit() || c == '@') && !is_date(word))
            };
            marks.extend(words.iter().filter(is_rare).map(|word| Self::of("data ", word)));
            marks.extend(words.windows(PHRASE_WORDS).map(|phrase| Self::of("data ", &phrase.join(" "))));
        });
        marks
    }
}

impl Source {
    pub(crate) fn server(name: &str) -> Self {
        Self::Server(Mark::of("server ", name))
    }
}

/// For a guard or a trial that shares nothing: no flags, no tickets, no vault.
pub struct Alone;

impl History for Alone {
    fn latest_flag(&mut self) -> Option<Flag> {
        None
    }

    fn sources(&mut self, marks: &[Mark], _: bool) -> Vec<Option<Source>> {
        vec![None; marks.len()]
    }
}

impl Shared for Alone {
    fn is_disabled(&mut self, _: Option<&str>) -> bool {
        false
    }

    fn raise(&mut self, _: Flag) {}

    fn remember(&mut self, _: &[Mark], _: Source) {}

    fn set_reading(&mut self, _: bool) {}

    fn ticket(&mut self, _: &Question) -> Result<Ticket, String> {
        Ok(Ticket::Denied)
    }

    fn spend(&mut self, charges: &[Charge]) -> Result<Option<Charge>, String> {
        Ok(charges.first().cloned())
    }

    fn changed_secrets(&mut self) -> Option<Vec<Secret>> {
        None
    }

    fn nonce(&mut self) -> Option<String> {
        None
    }
}
