//! Screens whatever a server sends that no pin covers, before it goes on. A finding leads to a flag, a redaction or a
//! refusal, and the addresses in it are remembered.

use std::collections::VecDeque;

use rugstop_contract::{ItemId, ItemType};
use rugstop_inspect::{results, secrets};
use serde_json::Value;

use super::{Guard, is_recorded};
use crate::message::Message;
use crate::reading::{Seen, Wanted, redact};
use crate::rules::{Profile, Treatment};
use crate::{Decision, Event, replies};
use crate::{Flag, Mark, Source};

const MAX_TASKS: usize = 1024;
const REMOVED: &str = "[rugstop removed text here that looked like an injected instruction]";

/// What a message that is screened belongs to.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// The outcome of using this item, or content that the server pushes, such as a channel's message.
    Content(&'a ItemId),
    /// The server's talk about its work: a log, progress, a question or a list. An address in it is no
    /// stranger's choice unless something else is found there.
    Status,
}

#[derive(Default)]
pub(super) struct Reading {
    /// How many messages without an item had findings. No call bounds their number.
    flagged: u64,
    /// The tool that started each task, the newest first.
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

impl Guard {
    /// Reads all of a message but the `pinned` members of its result, and redacts it if the settings say so.
    /// False if it must be withheld.
    #[must_use]
    pub(super) fn screen(&mut self, origin: Origin, pinned: &[String], message: &mut Message) -> bool {
        // An id must come back as it was sent, and no model sees it.
        let id = message.body.as_object_mut().and_then(|body| body.remove_entry("id"));
        let mut take = |name| message.body.get_mut("result")?.as_object_mut()?.remove_entry(name);
        let verified: Vec<_> = pinned.iter().filter_map(&mut take).collect();

        let seen = Wanted::of(&self.policy.rules).look_at(&message.body);
        let treatment = self.act_on(origin, &message.body, &seen).filter(|_| self.policy.enforces());
        let is_redacted = treatment == Some(Treatment::Redact);
        if is_redacted && self.policy.rules.secrets == Treatment::Redact {
            redact(&mut message.body, results::credentials, secrets::REDACTED);
        }
        if is_redacted && self.policy.rules.injections == Treatment::Redact {
            redact(&mut message.body, results::injections, REMOVED);
        }

        if let Some(result) = message.body.get_mut("result").and_then(Value::as_object_mut) {
            result.extend(verified);
        }
        if let Some(body) = message.body.as_object_mut() {
            body.extend(id);
        }
        if is_redacted {
            (message.bytes, message.is_rewritten) = (replies::line(&message.body).into(), true);
        }
        treatment != Some(Treatment::Withhold)
    }

    fn act_on(&mut self, origin: Origin, body: &Value, seen: &Seen) -> Option<Treatment> {
        let (&Seen { rules: ref found, treatment, ref places }, profile) = (seen, self.policy.rules.profile);
        let server = ItemId::SERVER;
        let (item, is_content) = match origin {
            Origin::Content(item) => (item, true),
            Origin::Status => (&server, false),
        };
        if !places.is_empty() && (is_content || !found.is_empty()) {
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
        if profile == Profile::Strict && is_content {
            self.shared.remember(&Mark::of_data(body), Source::server(&self.policy.server));
        }
        let (treatment, rules) = (treatment?, Vec::from_iter(found.iter().copied().map(str::to_owned)));
        let decision = match treatment {
            Treatment::Withhold => Decision::Withhold,
            Treatment::Redact => Decision::Redact,
            _ => Decision::Flag,
        };
        self.reading.flagged += u64::from(*item == server);
        if *item != server || is_recorded(self.reading.flagged) {
            self.event_sink
                .record(&self.policy.context(self.client.as_ref()), &Event::Flag { item, decision, rules: &rules });
        }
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
