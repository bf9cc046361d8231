//! Replaces secrets whose values are known, however they are spelled.

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use memchr::memmem::Finder;
use rugstop_contract::Invocation;
use serde_json::Value;

use super::finder::{self, SCHEMES};
use super::forms::{is_hex, is_plain, looks_random, looks_secret};
use super::names::{Ids, is_id_name, name_kind};
use super::settings::{flags_of, is_password_after, is_token_under, user_and_password};
use super::{REDACTED, is_among_in_any_case, is_token_character};

/// A shorter value would be scrubbed out of ordinary words.
const SHORTEST: usize = 8;
const ENTITIES: [(&str, u8); 5] = [("amp;", b'&'), ("lt;", b'<'), ("gt;", b'>'), ("quot;", b'"'), ("apos;", b'\'')];

/// Replaces known secrets, also when they are escaped as in JSON, a URL or HTML, or are in base64 or hex. It has no
/// `Debug`, so that it cannot be logged.
#[derive(Clone, Default)]
pub struct Scrubber {
    known: Vec<Known>,
}

#[derive(Clone)]
struct Known {
    value: String,
    replacement: String,
    spellings: Vec<Spelling>,
}

#[derive(Clone)]
struct Spelling {
    finder: Finder<'static>,
    /// Base64 whose next character holds the value's last bits.
    has_open_end: bool,
}

impl Scrubber {
    /// Knows the secrets in a server's URL, headers, variables and arguments.
    pub fn for_server(invocation: &Invocation) -> Self {
        let mut scrubber = Self::default();
        if let Some(remote) = &invocation.remote {
            scrubber.add_url(&remote.url);
            for (name, value) in &remote.headers {
                scrubber.add_setting(name, value);
            }
            if let Some(secret) = &remote.registration.client_secret {
                scrubber.add(secret);
            }
        }
        let variables = invocation.env.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_ref()?)));
        let from_files = invocation.env_from_files.iter().map(|(name, value)| (name.as_str(), value));
        for (name, value) in variables.chain(from_files).chain(flags_of(&invocation.args).zip(&invocation.args)) {
            scrubber.add_setting(name, value);
        }
        scrubber
    }

    /// A value that is known already, or too short to tell from ordinary text, is left out.
    pub fn add(&mut self, value: &str) {
        if value.len() >= SHORTEST {
            self.add_as(value, REDACTED);
        }
    }

    /// With a replacement of its own, and however short it is.
    pub fn add_as(&mut self, value: &str, replacement: &str) {
        if !value.is_empty() && self.known.iter().all(|known| known.value != value) {
            let (value, replacement) = (value.to_owned(), replacement.to_owned());
            self.known.push(Known { spellings: spellings_of(value.as_bytes()), value, replacement });
        }
    }

    /// Adds what is secret in a variable, a header, or an argument with the flag before it.
    pub fn add_setting(&mut self, name: &str, value: &str) {
        let assignment = value.split_once(": ").or_else(|| value.split_once('='));
        let is_name = |inner: &str| inner.chars().all(is_token_character);
        let inner = assignment.filter(|(inner, rest)| is_name(inner) && !rest.trim_matches('=').is_empty());
        for (name, value) in [(name, value)].into_iter().chain(inner) {
            let credential = value.split_once(' ').filter(|(scheme, _)| is_among_in_any_case(SCHEMES, scheme));
            let whole = credential.map_or(value, |(_, credential)| credential.trim());
            let is_random = looks_random(whole) && !is_id_name(name) && !whole.trim_end_matches('=').contains('=');
            // Without a name, hex is more often an id than a key.
            if name_kind(name).covers(whole)
                || is_password_after(name, whole)
                || is_token_under(name, whole)
                || (is_random && !(name.is_empty() && is_hex(whole)))
            {
                self.add_unless_common(whole);
            }
            if let Some((_, password)) = user_and_password(name, value) {
                self.add(password);
            } else if name.eq_ignore_ascii_case("cookie") {
                let cookies = value.split(';').filter_map(|pair| Some(pair.split_once('=')?.1.trim()));
                for cookie in cookies.filter(|cookie| looks_secret(cookie)) {
                    self.add(cookie);
                }
            } else if credential.is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))
                && let Some(pair) = BASE64_STANDARD.decode(whole).ok().and_then(|pair| String::from_utf8(pair).ok())
            {
                self.add(&pair);
                // A key may stand for the user, with no password after it.
                let (user, password) = pair.split_once(':').unwrap_or_default();
                self.add_unless_common(if password.len() < SHORTEST && looks_secret(user) { user } else { password });
            }
        }
        self.add_url(value);
    }

    /// Adds the secret parts of a URL, or of a text with URLs and named secrets in it.
    pub fn add_url(&mut self, url: &str) {
        for part in finder::ranges(url, Ids::Shown) {
            self.add_unless_common(&url[part]);
        }
    }

    /// A password such as `postgres` is also a word that an honest server needs.
    fn add_unless_common(&mut self, value: &str) {
        let is_word = value.len() < 12 && is_plain(value) && !value.contains(|c: char| c.is_ascii_digit());
        if !is_word && !value.contains(REDACTED) && !value.contains("{{VAULT:") {
            self.add(value);
        }
    }

    /// Forgets the values that are no secret from the reader anyway.
    pub fn forget(&mut self, is_public: impl Fn(&str) -> bool) {
        self.known.retain(|known| !is_public(&known.value));
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.scrub_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(scrubbed) => String::from_utf8_lossy(&scrubbed).into_owned().into(),
        }
    }

    /// Scrubs every string, key and number. True if any held a secret.
    pub fn scrub_json(&self, value: &mut Value) -> bool {
        !self.is_empty() && rewrite(value, true, &|text| self.scrub(text))
    }

    pub fn scrub_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut found = self.matches(text);
        if !self.is_empty() && text.iter().any(|byte| is_special(*byte)) {
            let within = self.matches(&unescaped(text, |_, _| {}));
            if !within.is_empty() {
                // Only now is it worth noting where each byte came from.
                let mut sources = Vec::new();
                unescaped(text, |source, length| sources.extend(std::iter::repeat_n(source, length)));
                let source_of = |range: Range<usize>| sources[range.start].start..sources[range.end - 1].end;
                found.extend(within.into_iter().map(|(range, known)| (source_of(range), known)));
            }
        }
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|(range, known)| (range.start, std::cmp::Reverse(known.value.len())));
        let (mut scrubbed, mut from) = (Vec::new(), 0);
        for (range, known) in found {
            if range.start >= from {
                scrubbed.extend(&text[from..range.start]);
                scrubbed.extend(known.replacement.as_bytes());
            }
            from = from.max(range.end);
        }
        [&scrubbed, &text[from..]].concat().into()
    }

    fn matches(&self, text: &[u8]) -> Vec<(Range<usize>, &Known)> {
        let mut found = Vec::new();
        for known in &self.known {
            for Spelling { finder, has_open_end } in &known.spellings {
                for start in finder.find_iter(text) {
                    let mut end = start + finder.needle().len();
                    if *has_open_end
                        && text.get(end).is_some_and(|byte| byte.is_ascii_alphanumeric() || b"+/_-".contains(byte))
                    {
                        end += 1 + text[end + 1..].iter().take(2).take_while(|byte| **byte == b'=').count();
                    }
                    found.push((start..end, known));
                }
            }
        }
        found
    }
}

impl<'a> FromIterator<&'a str> for Scrubber {
    fn from_iter<T: IntoIterator<Item = &'a str>>(values: T) -> Self {
        let mut scrubber = Self::default();
        for value in values {
            scrubber.add(value);
        }
        scrubber
    }
}

fn spellings_of(value: &[u8]) -> Vec<Spelling> {
    let hex: String = value.iter().map(|byte| format!("{byte:02x}")).collect();
    let literal = value.iter().filter_map(|byte| folded(*byte)).collect();
    let whole = [value.to_vec(), literal, unescaped(value, |_, _| {}), hex.to_uppercase().into(), hex.into()];
    let mut spellings = Vec::from(whole.map(|spelling| (spelling, false)));
    for (offset, skipped) in [0, 2, 3].into_iter().enumerate() {
        let code = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], value].concat());
        // The characters at both ends also depend on what stands beside the value.
        let has_open_end = !(offset + value.len()).is_multiple_of(3);
        let core = code.get(skipped..code.len() - usize::from(has_open_end)).unwrap_or_default();
        spellings.extend(
            [core.to_owned(), core.replace('+', "-").replace('/', "_")].map(|core| (core.into(), has_open_end)),
        );
    }
    spellings.retain(|(spelling, _)| spelling.len() >= value.len().min(SHORTEST / 2));
    spellings.sort();
    spellings.dedup();
    let compiled =
        |(spelling, has_open_end): (Vec<u8>, _)| Spelling { finder: Finder::new(&spelling).into_owned(), has_open_end };
    spellings.into_iter().map(compiled).collect()
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'%' | b'\\' | b'&' | b'\n' | b'\r' | b' ')
}

/// Leaves out what encoders add, line breaks and backslashes, and writes a space as a form does.
fn folded(byte: u8) -> Option<u8> {
    match byte {
        b'\\' | b'\n' | b'\r' => None,
        b' ' => Some(b'+'),
        _ => Some(byte),
    }
}

/// The text with its escapes undone. `note` is told each part of the text, and how many bytes it became.
fn unescaped(text: &[u8], mut note: impl FnMut(Range<usize>, usize)) -> Vec<u8> {
    let (mut plain, mut at) = (Vec::with_capacity(text.len()), 0);
    // Backslashes go with the character that they escape.
    let mut start = 0;
    while at < text.len() {
        let before = plain.len();
        let escaped = is_special(text[at]).then(|| escape(&text[at..])).flatten();
        let (length, meaning) = escaped.unwrap_or((1, Escaped::Byte(text[at])));
        match meaning {
            Escaped::Letter(letter) => plain.extend(letter.encode_utf8(&mut [0; 4]).bytes().filter_map(folded)),
            Escaped::Byte(byte) => plain.extend(folded(byte)),
        }
        at += length;
        if text[at - 1] != b'\\' {
            note(std::mem::replace(&mut start, at)..at, plain.len() - before);
        }
    }
    plain
}

enum Escaped {
    Byte(u8),
    Letter(char),
}

/// The length and meaning of the escape that the text begins with.
fn escape(text: &[u8]) -> Option<(usize, Escaped)> {
    let number = |range: Range<usize>, radix| u32::from_str_radix(str::from_utf8(text.get(range)?).ok()?, radix).ok();
    let letter = |length, code| Some((length, Escaped::Letter(char::from_u32(code)?)));
    match text {
        [b'%', ..] => {
            // Each further encoding turns the `%` into `%25`.
            let mut at = 1;
            while text[at..].starts_with(b"25") && number(at + 2..at + 4, 16).is_some() {
                at += 2;
            }
            Some((at + 2, Escaped::Byte(number(at..at + 2, 16)?.try_into().ok()?)))
        }
        [b'\\', b'n' | b'r', ..] => letter(2, 0x0a),
        [b'\\', b't', ..] => letter(2, 0x09),
        [b'\\', b'u', ..] => {
            let high = number(2..6, 16)?;
            letter(6, high).or_else(|| {
                let at = 7 + text[6..].iter().take(16).take_while(|byte| **byte == b'\\').count();
                let units = [high, number(at..at + 4, 16)?].map(|unit| unit as u16);
                letter(at + 4, char::decode_utf16(units).next()?.ok()?.into())
            })
        }
        [b'&', b'#', rest @ ..] => {
            let end = 2 + rest.iter().take(10).position(|byte| *byte == b';')?;
            letter(end + 1, if rest[0].eq_ignore_ascii_case(&b'x') { number(3..end, 16) } else { number(2..end, 10) }?)
        }
        [b'&', rest @ ..] => {
            let (name, byte) = ENTITIES.iter().find(|(name, _)| rest.starts_with(name.as_bytes()))?;
            Some((1 + name.len(), Escaped::Byte(*byte)))
        }
        _ => None,
    }
}

/// Changes every string, and with `is_thorough` the keys and numbers too. True if any changed.
pub fn rewrite(value: &mut Value, is_thorough: bool, change: &dyn Fn(&str) -> Cow<str>) -> bool {
    let changed = |text: &str| if let Cow::Owned(new) = change(text) { Some(new) } else { None };
    let new = match value {
        Value::String(text) => changed(text),
        Value::Number(number) if is_thorough => changed(number.as_str()),
        Value::Array(items) => {
            return items.iter_mut().map(|item| rewrite(item, is_thorough, change)).filter(|has| *has).count() > 0;
        }
        Value::Object(members) => {
            let renamed: Vec<_> =
                members.keys().filter(|_| is_thorough).filter_map(|key| Some((key.clone(), changed(key)?))).collect();
            for (old, new) in &renamed {
                if let Some(member) = members.remove(old) {
                    members.insert(new.clone(), member);
                }
            }
            return members.values_mut().map(|member| rewrite(member, is_thorough, change)).filter(|has| *has).count()
                + renamed.len()
                > 0;
        }
        _ => None,
    };
    let Some(new) = new else { return false };
    *value = new.into();
    true
}
