//! What follows from a result: a flag, a redaction or a refusal, and a note of where its addresses came from.

use std::collections::VecDeque;

use rugstop_contract::{ItemId, ItemType};
use rugstop_inspect::{results, secrets};
use serde_json::Value;

use super::{Guard, Step};
use crate::message::{Id, Message};
use crate::reading::{Seen, Unread, Wanted, redacted};
use crate::rules::{Profile, Treatment};
use crate::vault::rewrite;
use crate::{Decision, Event, replies};
use crate::{Flag, Mark, Source};

const MAX_TASKS: usize = 1024;
const REMOVED: &str = "[rugstop removed text here that looked like an injected instruction]";

#[derive(Default)]
pub(super) struct Reading {
    /// The tool that started each task, the oldest first.
    tasks: VecDeque<(String, ItemId)>,
}

impl Reading {
    #[allow(dead_code)]
    pub(super) fn is_behind(&self) -> bool {
        false
    }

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
    pub fn unread(&self) -> Vec<Unread> {
        Vec::new()
    }

    #[allow(dead_code)]
    pub(super) fn finish_reading(&mut self) {}

    /// For a reply with `id`, or a notification. `None` lets it pass as it is.
    pub(super) fn treat(&mut self, id: Option<&Id>, item: &ItemId, message: &mut Message) -> Option<Step> {
        let member = ["error", "params"].into_iter().find(|member| !message.body[member].is_null()).unwrap_or("result");
        let seen = Wanted::of(&self.policy.rules).look_at(&message.body[member]);
        let treatment = self.act_on(item, &message.body[member], &seen).filter(|_| self.policy.enforces())?;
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

    fn act_on(&mut self, item: &ItemId, result: &Value, seen: &Seen) -> Option<Treatment> {
        let (&Seen { rules: ref found, treatment, ref places }, profile) = (seen, self.policy.rules.profile);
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
        let (treatment, rules) = (treatment?, Vec::from_iter(found.iter().copied().map(str::to_owned)));
        let decision = match treatment {
            Treatment::Withhold => Decision::Withhold,
            Treatment::Redact => Decision::Redact,
            _ => Decision::Flag,
        };
        self.witness.record(&self.policy.context(self.client.as_ref()), &Event::Flag { item, decision, rules: &rules });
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
