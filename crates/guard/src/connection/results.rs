//! Reads what the server returns, flags what looks like an attack or a secret, and notes where addresses come from.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet, VecDeque};

use rugstop_contract::{ItemId, ItemType, Limits, json};
use rugstop_inspect::results::{self, Found};
use rugstop_inspect::{addresses, secrets};
use serde_json::Value;

use super::{Guard, Step};
use crate::message::{Id, Message};
use crate::rules::{Profile, Treatment};
use crate::shared::{Flag, Mark, Source};
use crate::vault::rewrite;
use crate::{Decision, Event, replies};

/// A longer reply that can only be flagged goes to the client first, and is read while the client reads it.
const READ_FIRST_BYTES: usize = 16 << 10;
const MAX_TASKS: usize = 1024;
const REMOVED: &str = "[rugstop removed text here that looked like an injected instruction]";

type Reader = fn(&str) -> Vec<Found>;

#[derive(Default)]
pub(super) struct Reading {
    /// The place of each unread one among the calls that have ended.
    pub(super) unread: Vec<usize>,
    /// The tool that started each task, the oldest first.
    tasks: VecDeque<(String, ItemId)>,
}

impl Reading {
    pub(super) fn note_task(&mut self, result: &Value, tool: &ItemId) {
        if let Some(id) = result["task"]["taskId"].as_str().or(result["taskId"].as_str()) {
            self.tasks.truncate(MAX_TASKS - 1);
            self.tasks.push_front((id.to_owned(), tool.clone()));
        }
    }

    /// The server itself stands in for a tool that is not known.
    pub(super) fn tool_of(&self, task: &Value) -> ItemId {
        self.tasks.iter().find(|(id, _)| task == id).map_or(ItemId::SERVER, |(_, tool)| tool.clone())
    }
}

/// Every key and string that is text. Pictures and sounds are not read.
fn each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => match json_in(text) {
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

/// Many servers return JSON as text, and a model reads through its quotes and escapes.
fn json_in(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| json::parse(text.as_bytes(), Limits::default().nesting).ok())?
}

fn redacted<'a>(text: &'a str, reader: Reader, replacement: &str) -> Cow<'a, str> {
    let Some(mut inner) = json_in(text) else { return without(text, reader(text), replacement) };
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

impl Guard {
    /// Whether this reply can be read after it has gone on.
    pub(super) fn defers_reading(&mut self, message: &Message) -> bool {
        let rules = &self.policy.rules;
        let defers = message.bytes.len() > READ_FIRST_BYTES && rules.injections.min(rules.secrets) == Treatment::Flag;
        if defers && self.reading.unread.is_empty() {
            self.shared.set_reading(true);
        }
        defers
    }

    pub(super) fn finish_reading(&mut self) {
        if self.reading.unread.is_empty() {
            return;
        }
        let ended = std::mem::take(&mut self.ended);
        for one in std::mem::take(&mut self.reading.unread).into_iter().filter_map(|place| ended.get(place)) {
            one.result.iter().for_each(|result| _ = self.read(&one.item, result));
        }
        self.ended = ended;
        self.shared.set_reading(false);
    }

    /// For a reply with `id`, or a notification. `None` lets it pass as it is.
    pub(super) fn treat(&mut self, id: Option<&Id>, item: &ItemId, message: &mut Message) -> Option<Step> {
        let member = ["error", "params"].into_iter().find(|member| !message.body[member].is_null()).unwrap_or("result");
        let treatment = self.read(item, &message.body[member]).filter(|_| self.policy.enforces())?;
        let redacts = |own: Treatment| own == Treatment::Redact;
        let rules = &self.policy.rules;
        match (treatment, id) {
            (Treatment::Withhold, Some(id)) => {
                Some(Step::Replace(replies::line(&self.refusal(id, item.kind, replies::RESULT_WITHHELD))))
            }
            (Treatment::Withhold, None) => Some(Step::Stop),
            (Treatment::Redact, _) => {
                let body = &mut message.body[member];
                let _ = redacts(rules.secrets)
                    && rewrite(body, true, &|text| redacted(text, results::credentials, secrets::REDACTED));
                let _ = redacts(rules.injections)
                    && rewrite(body, true, &|text| redacted(text, results::injections, REMOVED));
                Some(Step::Replace(replies::line(&message.body)))
            }
            _ => None,
        }
    }

    /// Returns the strictest treatment for what it found.
    fn read(&mut self, item: &ItemId, result: &Value) -> Option<Treatment> {
        let rules = &self.policy.rules;
        let (mut found, mut treatment, mut places) = (BTreeSet::new(), None, HashSet::new());
        let readers: [(Treatment, Reader); 2] =
            [(rules.injections, results::injections), (rules.secrets, results::credentials)];
        each_text(result, &mut |text| {
            // Nothing shorter is an order, a secret or an address.
            if text.len() < 6 {
                return;
            }
            for (own, reader) in readers.iter().filter(|(own, _)| *own != Treatment::Off) {
                for one in reader(text) {
                    found.insert(one.rule);
                    treatment = Some(treatment.unwrap_or(*own).min(*own));
                }
            }
            if rules.profile != Profile::None {
                addresses::find(text, |address| _ = places.insert(address));
            }
        });
        let profile = rules.profile;
        if !places.is_empty() {
            let is_outside = match item.kind {
                ItemType::Tool => self.approved_tool(&item.name).is_none_or(|tool| tool.traits.reaches_outside),
                ItemType::Prompt => false,
                _ => !item.name.starts_with("file:"),
            };
            let marks = Vec::from_iter(
                places.iter().flat_map(|address| [Mark::place(&address.place), Mark::host(&address.host)]),
            );
            // A file on this machine can have been written by a stranger, too.
            self.shared
                .remember(&marks, if is_outside || !found.is_empty() { Source::Outside } else { Source::Trusted });
        }
        if profile == Profile::Strict {
            self.shared.remember(&Mark::of_data(result), Source::server(&self.policy.server));
        }
        let (treatment, rules) = (treatment?, Vec::from_iter(found.into_iter().map(str::to_owned)));
        let decision = match treatment {
            Treatment::Withhold => Decision::Withhold,
            Treatment::Redact => Decision::Redact,
            _ => Decision::Flag,
        };
        self.witness
            .record(&self.policy.context(self.client_name.as_deref()), &Event::Flag { item, decision, rules: &rules });
        // What the model never got cannot have turned it, but a redaction may have left some.
        let has_reached = match treatment {
            Treatment::Withhold => false,
            _ => self.policy.rules.secrets == Treatment::Flag || rules != ["secret"],
        };
        if has_reached || !self.policy.enforces() {
            let is_named = item.kind == ItemType::Tool;
            let origin =
                if is_named { format!("{}/{}", self.policy.server, item.name) } else { self.policy.server.clone() };
            self.shared.raise(Flag { origin, rules });
        }
        Some(treatment)
    }
}
