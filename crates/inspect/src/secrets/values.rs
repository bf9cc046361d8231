//! Secrets in a call's arguments or its result, where members and lists name them too.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;

use rugstop_contract::json;
use rugstop_contract::text::replace_ranges;
use serde_json::{Map, Value};

use super::commands::{ShellLine, before_evident_command};
use super::finder::{KEY_OPENING, MIN_NAMED_SECRET, private_key_at, ranges, value_at};
use super::forms::{is_from_vault, is_harmless, is_placeholder, is_url};
use super::names::{Ids, NameKind, name_kind};
use super::settings::{flags_of, is_password_after};
use super::{REDACTED, is_token_character, redact, runs, urls, without};

/// JSON in a string in JSON is read through so many times, and what lies deeper is hidden.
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

/// As [`redact_json`], for a value that is still needed: objects stay, and so do placeholders.
pub fn redact_strings(value: &Value) -> Value {
    Redactor { purpose: Purpose::Use, wrappings: 0 }.value(value)
}

/// Redacts a value for a person to review. Only strings are redacted, nothing is reformatted, and commands stay
/// visible.
pub fn redact_for_review(value: &Value) -> Value {
    Redactor { purpose: Purpose::Review, wrappings: 0 }.value(value)
}

/// A command that is given word by word, on one line and without its secrets.
pub(crate) fn redact_words(words: &[Value]) -> String {
    let words = Redactor { purpose: Purpose::Log, wrappings: 0 }.list(words);
    Vec::from_iter(words.as_array().into_iter().flatten().filter_map(Value::as_str)).join(" ")
}

/// The members of an object that are not named as secrets.
pub(crate) fn non_secret_members(members: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    with_name_kinds(members, Purpose::Log).filter_map(|(key, member, name_kind)| match name_kind {
        NameKind::Secret => None,
        NameKind::Doubtful if member.as_str().is_some_and(|text| name_kind.covers(text)) => None,
        _ => Some((key, member)),
    })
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
            Value::String(text) if self.purpose == Purpose::Review => self.text_for_review(text).into(),
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => self.list(items),
            Value::Object(members) => self.object(members),
            _ => value.clone(),
        }
    }

    fn object(self, members: &Map<String, Value>) -> Value {
        let member = |(key, member, name_kind): (&String, &Value, NameKind)| {
            let is_paired = key.eq_ignore_ascii_case("value");
            let key = if self.purpose == Purpose::Log { redact(key).into_owned() } else { key.clone() };
            (key, self.named(name_kind, member, is_paired))
        };
        with_name_kinds(members, self.purpose).map(member).collect()
    }

    fn named(self, name_kind: NameKind, member: &Value, is_paired: bool) -> Value {
        let is_secret = match (self.purpose, member) {
            (_, Value::Null | Value::Bool(_)) => false,
            (_, Value::String(text)) if name_kind == NameKind::Doubtful => {
                name_kind.covers(text) || (is_paired && !is_harmless(text))
            }
            (_, Value::Array(items)) if name_kind == NameKind::Doubtful => {
                return items.iter().map(|item| self.named(name_kind, item, is_paired)).collect();
            }
            _ if name_kind != NameKind::Secret => false,
            (Purpose::Log, _) => !member.as_str().is_some_and(is_from_vault),
            (Purpose::Review, Value::String(text)) if is_paired => !is_harmless(text) && !text.contains("$("),
            (_, Value::String(text)) => !is_placeholder(text),
            (Purpose::Use, _) => is_paired || !member.is_object(),
            (Purpose::Review, Value::Array(items)) => {
                return items.iter().map(|item| self.named(NameKind::Doubtful, item, false)).collect();
            }
            (Purpose::Review, _) => false,
        };
        match member {
            Value::String(text) if is_secret && self.purpose == Purpose::Review => {
                let (hidden, command) = text.split_at(before_evident_command(text));
                (without(hidden, around_host(hidden, 0..hidden.len()).into_iter()).into_owned()
                    + &self.text_for_review(command))
                    .into()
            }
            _ if is_secret => REDACTED.into(),
            _ => self.value(member),
        }
    }

    /// In a list of words, a flag names the next one.
    fn list(self, items: &[Value]) -> Value {
        let words: Vec<_> = items.iter().map(|item| item.as_str().unwrap_or_default()).collect();
        let item = |((flag, word), item): ((&str, &&str), &Value)| {
            let (name, value) =
                word.split_once('=').filter(|(name, _)| name.chars().all(is_token_character)).unwrap_or(("", word));
            if name_kind(flag).covers(word) && !word.starts_with('-') || is_password_after(flag, word) {
                self.named(NameKind::Secret, item, false)
            } else if name_kind(name).covers(value) && !value.contains(' ') {
                format!("{name}={}", self.named(NameKind::Secret, &value.into(), false).as_str().unwrap_or(REDACTED))
                    .into()
            } else {
                self.value(item)
            }
        };
        flags_of(&words).zip(&words).zip(items).map(item).collect()
    }

    /// The JSON in this text, written anew, if it has a secret.
    fn wrapped_json(self, text: &str) -> Option<String> {
        let inner = json::in_text(text, MAX_NESTING)?;
        if self.wrappings == MAX_WRAPPINGS {
            return Some(REDACTED.to_owned());
        }
        let clean = Self { wrappings: self.wrappings + 1, ..self }.value(&inner);
        (clean != inner).then(|| clean.to_string())
    }

    fn text(self, text: &str) -> String {
        // First, since a key's lines can be several members of JSON, and a name before it claims only its first word.
        let text = replace_ranges(text, private_keys(text), REDACTED);
        let text = self.wrapped_json(&text).map_or(text, Cow::from);
        without(&text, paired_values(&text).into_iter().chain(ranges(&text, Ids::Shown))).into_owned()
    }

    /// What reads as JSON can be a line for a shell too, so it is not taken apart.
    fn text_for_review(self, text: &str) -> String {
        // A key's opening would hide all up to its last line, commands included.
        let with_no_keys = text.replace(KEY_OPENING, &KEY_OPENING.to_lowercase());
        let line = LazyCell::new(|| ShellLine::of(text));
        let secrets = paired_values(text).into_iter().chain(ranges(&with_no_keys, Ids::Shown));
        let secrets = secrets.flat_map(|secret| around_host(text, line.before_commands(secret)));
        without(text, secrets.chain(key_lines(text))).into_owned()
    }
}

/// As in `name: DB_PASSWORD, value: …`, amid other text and in any quotes or none.
fn paired_values(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut last, mut read_to) = (Vec::new(), ["", ""], 0);
    for word in runs(text, 0..text.len(), is_token_character) {
        let [label, name] = last;
        last = [name, &text[word.clone()]];
        if word.start >= read_to
            && last[1].eq_ignore_ascii_case("value")
            && is_label(label)
            && matches!(name_kind(name), NameKind::Secret | NameKind::Doubtful)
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

fn is_label(key: &str) -> bool {
    ["name", "key"].iter().any(|label| key.eq_ignore_ascii_case(label))
}

/// The members of an object that are secrets as a whole: by their own name, or as the `value` beside such a `name`.
fn with_name_kinds(
    members: &Map<String, Value>,
    purpose: Purpose,
) -> impl Iterator<Item = (&String, &Value, NameKind)> {
    let labels = members.iter().filter(|(key, _)| is_label(key)).filter_map(|(_, name)| name.as_str());
    // The value of a `Gold Token` may be an amount, which the reviewer must see.
    let mut labels = labels.filter(|name| !(purpose == Purpose::Review && name.contains(' '))).map(name_kind);
    let paired = labels.find(|name_kind| matches!(name_kind, NameKind::Secret | NameKind::Doubtful));
    members.iter().map(move |(key, member)| {
        (key, member, paired.filter(|_| key.eq_ignore_ascii_case("value")).unwrap_or_else(|| name_kind(key)))
    })
}

/// The ranges to redact in a secret. A URL keeps its host, since the reviewer must see where a call goes.
fn around_host(text: &str, secret: Range<usize>) -> Vec<Range<usize>> {
    let (text, value) = (&text[..secret.end], &text[secret.clone()]);
    let Some(at) = value.find("://").filter(|_| is_url(value)) else { return vec![secret] };
    let (start, host) = (secret.start + at + 3, urls::host(text, secret.start + at + 3));
    vec![start..start.max(host.start - 1), text.ceil_char_boundary(host.end + 1)..secret.end]
}

fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut read_to = 0;
    text.match_indices(KEY_OPENING).filter_map(move |(start, _)| {
        let key = if start >= read_to { private_key_at(text, start)? } else { return None };
        read_to = key.end;
        Some(key)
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
