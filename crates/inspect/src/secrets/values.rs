//! Secrets in a call's arguments or its result. This finds more than [`redact`], whose output is in locks.

use std::ops::Range;

use rugstop_contract::json;
use serde_json::{Map, Value};

use super::names::{is_also_a_word, is_from_vault, is_harmless, is_placeholder, is_secret_name};
use super::{PRIVATE_KEY, REDACTED, SHELL_OPENINGS, find, is_token_character, redact, value_at, without};

/// JSON in a string in JSON is read through so many times.
const MAX_WRAPPINGS: usize = 8;
const MAX_NESTING: usize = 32;
/// A shorter run of base64 could be a command.
const MIN_KEY_LINE: usize = 20;

/// `value` without the secrets in its strings, and without the members that are named as secrets.
pub fn redact_json(value: &Value) -> Value {
    Redactor { purpose: Purpose::Log, wrappings: 0 }.value(value)
}

/// As [`redact_json`], for a value that is still needed: objects stay, and so does a `key` unless it looks secret.
pub fn redact_strings(value: &Value) -> Value {
    Redactor { purpose: Purpose::Use, wrappings: 0 }.value(value)
}

/// As [`redact_strings`], for a person who is asked to allow a call. A command dressed as a secret stays in sight.
pub fn redact_for_question(value: &Value) -> Value {
    Redactor { purpose: Purpose::Question, wrappings: 0 }.value(value)
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Log,
    Use,
    Question,
}

#[derive(Clone, Copy)]
struct Redactor {
    purpose: Purpose,
    wrappings: usize,
}

impl Redactor {
    fn value(self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(members) => self.object(members),
            _ => value.clone(),
        }
    }

    fn object(self, members: &Map<String, Value>) -> Value {
        let mut labels = members.iter().filter(|(key, _)| is_label(key)).filter_map(|(_, name)| name.as_str());
        let is_pair = labels.any(|name| self.announces(name));
        let member = |(key, member): (&String, &Value)| {
            let is_named = self.announces(key) || (is_pair && key.eq_ignore_ascii_case("value"));
            let key = if self.purpose == Purpose::Log { redact(key).into_owned() } else { key.clone() };
            (key, if is_named && self.may_hide(member) { REDACTED.into() } else { self.value(member) })
        };
        members.iter().map(member).collect()
    }

    fn announces(self, name: &str) -> bool {
        is_secret_name(name) && (self.purpose == Purpose::Log || !is_also_a_word(name))
    }

    fn may_hide(self, value: &Value) -> bool {
        // A text that reads as JSON can be a line for a shell too.
        let could_run =
            || self.wrappings > 0 && SHELL_OPENINGS.iter().any(|opening| value.to_string().contains(opening));
        match self.purpose {
            _ if value.is_null() || value.is_boolean() => false,
            Purpose::Log => !value.as_str().is_some_and(is_from_vault),
            Purpose::Question if could_run() => false,
            _ => !value.is_object() && !value.as_str().is_some_and(is_placeholder),
        }
    }

    fn text(self, text: &str) -> String {
        let inner = (self.wrappings < MAX_WRAPPINGS).then(|| json::in_text(text, MAX_NESTING)).flatten();
        let rewritten = inner.and_then(|inner| {
            let clean = Self { wrappings: self.wrappings + 1, ..self }.value(&inner);
            (clean != inner).then(|| clean.to_string())
        });
        let text = rewritten.as_deref().unwrap_or(text);
        let text = without(text, self.paired_values(text));
        let parts = find(&text).into_iter().flat_map(|secret| match secret.kind {
            PRIVATE_KEY if self.purpose == Purpose::Question => key_lines(&text, secret.range),
            _ => vec![self.before_commands(&text, secret.range)],
        });
        without(&text, parts).into_owned()
    }

    /// As in `name: DB_PASSWORD, value: …`, amid other text and in any quotes or none.
    fn paired_values(self, text: &str) -> Vec<Range<usize>> {
        let (mut found, mut last) = (Vec::<Range<usize>>::new(), ["", ""]);
        for word in runs(text, 0..text.len(), is_token_character) {
            let [label, name] = last;
            last = [name, &text[word.clone()]];
            if last[1].eq_ignore_ascii_case("value")
                && is_label(label)
                && self.announces(name)
                && found.last().is_none_or(|before| before.end <= word.start)
                && let Some(rest) = text[word.end..].trim_start_matches(['"', '\'', ' ']).strip_prefix([':', '='])
            {
                let range = value_at(text, text.len() - rest.len());
                let value = &text[range.clone()];
                found.extend(
                    (!is_harmless(value) && !value.starts_with(['{', '['])).then(|| self.before_commands(text, range)),
                );
            }
        }
        found
    }

    /// What looks like a value's opening quote may well close one, as in `echo 'token='a; reboot; echo ''`.
    fn before_commands(self, text: &str, secret: Range<usize>) -> Range<usize> {
        let command =
            text[secret.clone()].find([';', '|', '&', '<', '>']).filter(|_| self.purpose == Purpose::Question);
        secret.start..command.map_or(secret.end, |length| secret.start + length)
    }
}

fn is_label(key: &str) -> bool {
    ["name", "key"].iter().any(|label| key.eq_ignore_ascii_case(label))
}

fn key_lines(text: &str, key: Range<usize>) -> Vec<Range<usize>> {
    let is_base64 = |character: char| character.is_ascii_alphanumeric() || "+/=".contains(character);
    runs(text, key, is_base64).filter(|line| line.len() >= MIN_KEY_LINE).collect()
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
