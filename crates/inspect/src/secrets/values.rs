//! Secrets in a call's arguments or its result. This finds more than [`redact`], whose output is in locks.

use std::borrow::Cow;
use std::ops::Range;

use rugstop_contract::json;
use rugstop_contract::text::replace_ranges;
use serde_json::{Map, Value};

use super::names::{is_from_vault, is_harmless, is_often_ordinary, is_placeholder, is_secret_name};
use super::{KEY_OPENING, MIN_NAMED_SECRET, REDACTED, is_token_character, private_key_at, ranges, redact, value_at};

/// JSON in a string in JSON is read through so many times.
const MAX_WRAPPINGS: usize = 8;
const MAX_NESTING: usize = 32;
/// A shorter run of base64 could be a command.
const MIN_KEY_LINE: usize = 20;

/// `value` without the secrets in its strings, and without the members that are named as secrets.
pub fn redact_json(value: &Value) -> Value {
    Redactor { purpose: Purpose::Log, wrappings: 0 }.value(value)
}

pub(crate) fn redact_logged_text(text: &str) -> String {
    Redactor { purpose: Purpose::Log, wrappings: 0 }.text(text)
}

/// As [`redact_json`], for a value that is still needed: objects stay, and so does an `issue_key`.
pub fn redact_strings(value: &Value) -> Value {
    Redactor { purpose: Purpose::Use, wrappings: 0 }.value(value)
}

/// For a person who must judge the value: only text is hidden, nothing is rewritten, and commands stay in sight.
pub fn redact_for_review(value: &Value) -> Value {
    Redactor { purpose: Purpose::Review, wrappings: 0 }.value(value)
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Log,
    Use,
    Review,
}

#[derive(Clone, Copy)]
struct Redactor {
    purpose: Purpose,
    wrappings: usize,
}

impl Redactor {
    fn value(self, value: &Value) -> Value {
        match value {
            Value::String(text) if self.purpose == Purpose::Review => self.text_to_judge(text).into(),
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(members) => self.object(members),
            _ => value.clone(),
        }
    }

    fn object(self, members: &Map<String, Value>) -> Value {
        let mut labels = members.iter().filter(|(key, _)| is_label(key)).filter_map(|(_, name)| name.as_str());
        // A `Gold Token` may be an amount, which whoever judges must see.
        let is_pair =
            labels.any(|name| self.announces(name) && !(self.purpose == Purpose::Review && name.contains(' ')));
        let member = |(key, member): (&String, &Value)| {
            let is_paired = is_pair && key.eq_ignore_ascii_case("value");
            let is_secret = match (self.purpose, member) {
                (_, Value::Null | Value::Bool(_)) => false,
                _ if !is_paired && !self.announces(key) => false,
                (Purpose::Log, _) => !member.as_str().is_some_and(is_from_vault),
                (Purpose::Review, Value::String(text)) if is_paired => {
                    !is_harmless(text) && !text.contains(char::is_whitespace)
                }
                (_, Value::String(text)) => !is_placeholder(text),
                (Purpose::Use, _) => is_paired || !member.is_object(),
                (Purpose::Review, _) => false,
            };
            let key = if self.purpose == Purpose::Log { redact(key).into_owned() } else { key.clone() };
            (key, if is_secret { REDACTED.into() } else { self.value(member) })
        };
        members.iter().map(member).collect()
    }

    fn announces(self, name: &str) -> bool {
        is_secret_name(name) && (self.purpose == Purpose::Log || !is_often_ordinary(name))
    }

    /// The JSON in this text, written anew, if it has a secret.
    fn wrapped_json(self, text: &str) -> Option<String> {
        let inner = (self.wrappings < MAX_WRAPPINGS).then(|| json::in_text(text, MAX_NESTING))??;
        let clean = Self { wrappings: self.wrappings + 1, ..self }.value(&inner);
        (clean != inner).then(|| clean.to_string())
    }

    fn text(self, text: &str) -> String {
        // First, since a key's lines can be several members of JSON, and a name before it claims only its first word.
        let text = replace_ranges(text, private_keys(text), REDACTED);
        let text = self.wrapped_json(&text).map_or(text, Cow::from);
        without_any(&text, self.paired_values(&text).into_iter().chain(ranges(&text)))
    }

    /// What reads as JSON can be a line for a shell too, so it is not taken apart.
    fn text_to_judge(self, text: &str) -> String {
        // A key's opening would hide all up to its last line, commands included.
        let with_no_keys = text.replace(KEY_OPENING, &KEY_OPENING.to_lowercase());
        let secrets = self.paired_values(text).into_iter().chain(ranges(&with_no_keys));
        without_any(text, secrets.map(|secret| before_commands(text, secret)).chain(key_lines(text)))
    }

    /// As in `name: DB_PASSWORD, value: …`, amid other text and in any quotes or none.
    fn paired_values(self, text: &str) -> Vec<Range<usize>> {
        let (mut found, mut last, mut read_to) = (Vec::new(), ["", ""], 0);
        for word in runs(text, 0..text.len(), is_token_character) {
            let [label, name] = last;
            last = [name, &text[word.clone()]];
            if word.start >= read_to
                && last[1].eq_ignore_ascii_case("value")
                && is_label(label)
                && self.announces(name)
                && let Some(rest) = text[word.end..].trim_start_matches(['"', '\'', ' ']).strip_prefix([':', '='])
            {
                let range = value_at(text, text.len() - rest.len());
                let value = &text[range.clone()];
                read_to = range.end;
                if value.len() >= MIN_NAMED_SECRET && !is_harmless(value) && !value.starts_with(['{', '[']) {
                    found.push(range);
                }
            }
        }
        found
    }
}

fn without_any(text: &str, secrets: impl Iterator<Item = Range<usize>>) -> String {
    let mut secrets: Vec<_> = secrets.filter(|secret| !secret.is_empty()).collect();
    secrets.sort_by_key(|secret| secret.start);
    replace_ranges(text, secrets, REDACTED).into_owned()
}

fn is_label(key: &str) -> bool {
    ["name", "key"].iter().any(|label| key.eq_ignore_ascii_case(label))
}

/// What looks like a value's opening quote may well close one, as in `echo 'token='a; reboot; echo ''`.
fn before_commands(text: &str, secret: Range<usize>) -> Range<usize> {
    let command = text[secret.clone()].find([';', '|', '&', '<', '>']);
    secret.start..command.map_or(secret.end, |length| secret.start + length)
}

fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut read_to = 0;
    text.match_indices(KEY_OPENING).filter_map(move |(start, _)| {
        (start >= read_to).then(|| private_key_at(text, start))?.inspect(|key| read_to = key.end)
    })
}

/// The lines of base64 in private keys. Unlike most paths, each mixes capitals with digits.
fn key_lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_base64 = |character: char| character.is_ascii_alphanumeric() || "+/=".contains(character);
    let is_random = |line: &str| line.contains(char::is_uppercase) && line.contains(char::is_numeric);
    private_keys(text)
        .flat_map(move |key| runs(text, key, is_base64))
        .filter(move |line| line.len() >= MIN_KEY_LINE && is_random(&text[line.clone()]))
}

/// Each longest stretch of such characters in this part of the text.
fn runs(text: &str, part: Range<usize>, belongs: fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let (text, mut end) = (&text[..part.end], part.start);
    std::iter::from_fn(move || {
        let start = end + text[end..].find(belongs)?;
        end = super::end_of(text, start, belongs);
        Some(start..end)
    })
}
