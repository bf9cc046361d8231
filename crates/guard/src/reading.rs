//! Reads a result for attacks, secrets and addresses.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

use rugstop_contract::{ItemId, Limits, json};
use rugstop_inspect::addresses::{self, Address};
use rugstop_inspect::results::{self, Found};
use serde_json::Value;

use crate::rules::{Profile, Rules, Treatment};
use crate::vault::rewrite;

type Reader = fn(&str) -> Vec<Found>;

/// A result that has gone on. Reading it needs no guard, so the next calls need not wait for that.
pub struct Unread {
    pub(crate) item: ItemId,
    pub(crate) result: Arc<Value>,
    pub(crate) wanted: Wanted,
    pub(crate) seen: OnceLock<Seen>,
}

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

impl Unread {
    pub fn read(&self) {
        self.seen();
    }

    pub(crate) fn seen(&self) -> &Seen {
        self.seen.get_or_init(|| self.wanted.look_at(&self.result))
    }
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
/// Pictures and sounds are not read.
fn each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => match json::in_text(text, Limits::default().nesting) {
            Some(inner) => each_text(&inner, visit),
            None => visit(text),
        },
        Value::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Value::Object(members) => {
            let is_code =
                |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte));
            let is_media = |name: &str, member: &Value| {
                matches!(name, "data" | "blob")
                    && members.contains_key("mimeType")
                    && member.as_str().is_some_and(is_code)
            };
            for (name, member) in members.iter().filter(|(name, member)| !is_media(name, member)) {
                visit(name);
                each_text(member, visit);
            }
        }
        _ => {}
    }
}

pub(crate) fn redacted<'a>(text: &'a str, reader: Reader, replacement: &str) -> Cow<'a, str> {
    let Some(mut inner) = json::in_text(text, Limits::default().nesting) else {
        return without(text, reader(text), replacement);
    };
    if rewrite(&mut inner, true, &|text| redacted(text, reader, replacement)) {
        inner.to_string().into()
    } else {
        text.into()
    }
}

fn without<'a>(text: &'a str, found: Vec<Found>, replacement: &str) -> Cow<'a, str> {
    let (mut kept, mut from) = (String::new(), 0);
    for Found { range, .. } in &found {
        kept.extend([&text[from..range.start.max(from)], if range.start >= from { replacement } else { "" }]);
        from = from.max(range.end);
    }
    if found.is_empty() { text.into() } else { (kept + &text[from..]).into() }
}
