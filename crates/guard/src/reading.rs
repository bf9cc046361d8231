//! Reads what a server sends for attacks, secrets and addresses.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rugstop_contract::text::replace_ranges;
use rugstop_contract::{body, json};
use rugstop_inspect::addresses::{self, Address};
use rugstop_inspect::results::{self, Found};
use serde_json::Value;

use crate::rules::{Profile, Rules, Treatment};
use crate::vault::rewrite;

type Reader = fn(&str) -> Vec<Found>;

const MEDIA: [&str; 2] = ["data", "blob"];
/// Anything shorter could be a token.
const MIN_MEDIA_BYTES: usize = 256;
/// JSON in a string in JSON is read through so many times. Each can be nearly as large as the message.
const MAX_WRAPPINGS: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    readers: [(Treatment, Reader); 2],
    addresses: bool,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) rules: BTreeSet<&'static str>,
    /// The strictest for what was found.
    pub(crate) treatment: Option<Treatment>,
    pub(crate) places: HashSet<Address>,
}

impl Wanted {
    pub(crate) fn of(rules: &Rules) -> Self {
        let readers = [(rules.injections, results::injections as Reader), (rules.secrets, results::credentials)];
        Self { readers, addresses: rules.profile != Profile::None }
    }

    pub(crate) fn look_at(&self, result: &Value) -> Seen {
        let mut seen = Seen::default();
        each_text(result, &mut |text| {
            // Most keys and many values are one short word, which is no order, secret or address.
            if text.len() < 6 || (text.len() < 16 && text.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
                return;
            }
            for (own, reader) in self.readers.iter().filter(|(own, _)| *own != Treatment::Off) {
                for one in reader(text) {
                    seen.rules.insert(one.rule);
                    seen.treatment = Some(seen.treatment.unwrap_or(*own).min(*own));
                }
            }
            if self.addresses {
                addresses::find(text, |address| _ = seen.places.insert(address));
            }
        });
        seen
    }
}

/// Every key and string that is text, also inside JSON in a string, whose escapes a model reads through.
/// A blob is decoded, unless it is a picture or a sound.
fn each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => each_text_within(text, MAX_WRAPPINGS, visit),
        Value::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Value::Object(members) => {
            let is_block = members.contains_key("mimeType") || members.contains_key("uri");
            for (name, member) in members {
                if let Some(text) = body::text_of_blob(members, name) {
                    each_text_within(&text, MAX_WRAPPINGS, visit);
                }
                let is_encoded = |text: &str| text.len() > MIN_MEDIA_BYTES && is_code(text);
                let is_media = MEDIA.contains(&name.as_str()) && (name == "blob" || members.contains_key("mimeType"));
                if !(is_block && is_media && member.as_str().is_some_and(is_encoded)) {
                    visit(name);
                    each_text(member, visit);
                }
            }
        }
        _ => {}
    }
}

fn each_text_within(text: &str, wrappings: usize, visit: &mut dyn FnMut(&str)) {
    let (mut follows_media_key, has_type) = (false, LazyCell::new(|| text.contains("\"mimeType\"")));
    let mut read = |_, inner: &str| {
        let is_media = std::mem::replace(&mut follows_media_key, MEDIA.contains(&inner))
            && inner.len() > MIN_MEDIA_BYTES
            && *has_type
            && is_code(inner);
        if !is_media {
            each_text_within(inner, wrappings - 1, visit);
        }
    };
    if wrappings == 0 || !json::each_string_in_text(text, &mut read) {
        visit(text);
    }
}

fn is_code(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte))
}

/// Replaces what `reader` finds, wherever [`Wanted::look_at`] would find it.
pub(crate) fn redact(value: &mut Value, reader: Reader, replacement: &str) {
    redact_blobs(value, reader, replacement);
    rewrite(value, true, &|text| redacted_within(text, MAX_WRAPPINGS, reader, replacement));
}

/// Of a binary file with a finding, only its other phrases remain.
fn redact_blobs(value: &mut Value, reader: Reader, replacement: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| redact_blobs(item, reader, replacement)),
        Value::Object(members) => {
            for name in MEDIA {
                if let Some(text) = body::text_of_blob(members, name)
                    && let Cow::Owned(kept) = redacted_within(&text, MAX_WRAPPINGS, reader, replacement)
                {
                    members.insert(name.to_owned(), BASE64_STANDARD.encode(kept).into());
                }
            }
            members.values_mut().for_each(|member| redact_blobs(member, reader, replacement));
        }
        _ => {}
    }
}

fn redacted_within<'a>(text: &'a str, wrappings: usize, reader: Reader, replacement: &str) -> Cow<'a, str> {
    let (mut kept, mut from) = (String::new(), 0);
    let mut redact = |place: Range<usize>, inner: &str| {
        if let Cow::Owned(changed) = redacted_within(inner, wrappings - 1, reader, replacement) {
            kept.extend([&text[from..place.start], &Value::String(changed).to_string()]);
            from = place.end;
        }
    };
    if wrappings == 0 || !json::each_string_in_text(text, &mut redact) {
        return replace_ranges(text, reader(text).into_iter().map(|found| found.range), replacement);
    }
    if from == 0 { text.into() } else { (kept + &text[from..]).into() }
}
