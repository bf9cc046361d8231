//! Messages from the server.

use std::sync::Arc;

use rugstop_contract::{ItemId, ItemType};
use serde_json::{Value, json};

use super::{Guard, Step, sampling};
use crate::message::{Id, Message, Shape};
use crate::requests::Purpose;
use crate::{Flaw, Outcome, Side, replies};

impl Guard {
    pub(super) fn server_sent(&mut self, message: &mut Message) -> Step {
        self.has_heard_server = true;
        // Before anything reads it, so that no secret reaches a review or the log either.
        let mut parts =
            message.body.as_object_mut().into_iter().flatten().filter(|(name, _)| self.vault.scrubs() && *name != "id");
        if parts.by_ref().filter_map(|(_, part)| self.vault.scrub_value(part).then_some(())).count() > 0 {
            (message.bytes, message.is_rewritten) = (replies::line(&message.body).into(), true);
            self.tally.has_scrubbed = true;
        }
        match message.shape.clone() {
            Shape::Reply(id) => match self.requests.close(&id) {
                Some(purpose) => self.reply(&id, purpose, message),
                None => self.drop_message(Side::Server, &Flaw::Unasked),
            },
            Shape::Request(id) => self.server_request(id, message),
            Shape::Notification => self.notification(message),
        }
    }

    fn reply(&mut self, id: &Id, purpose: Purpose, message: &mut Message) -> Step {
        match purpose {
            Purpose::Greeting { is_modern } => self.greeting_reply(id, is_modern, message),
            Purpose::List { list, walk } => self.list_reply(id, list, walk, message),
            Purpose::OwnList { list, walk, meta, round } => {
                self.own_list_reply(id, list, walk, meta, round, message);
                Step::Stop
            }
            Purpose::Subscription if self.takes_over_subscription(id, &message.body["error"]) => Step::Stop,
            Purpose::Call(_) | Purpose::Task(_) | Purpose::Subscription | Purpose::Other => {
                self.result(id, &purpose, message)
            }
        }
    }

    fn result(&mut self, id: &Id, purpose: &Purpose, message: &mut Message) -> Step {
        let (call, item) = match purpose {
            Purpose::Call(call) => (Some(call), Some(&call.item)),
            Purpose::Task(tool) => (None, Some(tool)),
            _ => (None, None),
        };
        let outcome = outcome(&message.body["result"], &message.body["error"]);
        // A call that was allowed gets its result, whatever has happened to the pins since.
        let is_silenced = self.policy.silences() && call.is_none();
        let refusal = self.check_body(purpose, &message.body["result"]).err();
        let mut step = match refusal.map(|reason| replies::refusal(reason, "")) {
            Some(text) => Step::Replace(replies::line(&replies::error(Some(id), replies::REFUSED, &text))),
            None => self.plain_reply(id, is_silenced, message),
        };
        let goes_on = outcome == Outcome::InputRequired && refusal.is_none() && self.policy.enforces();
        if let Some(identity) = call.filter(|call| call.has_paid && goes_on).and_then(|call| call.identity) {
            self.carry_approval(identity, &mut message.body["result"]);
            step = Step::Replace(replies::line(&message.body));
        }
        // A pinned text was read when it was approved.
        if let Some(item) = item.filter(|item| refusal.is_none() && !is_silenced && !self.has_pinned_body(item)) {
            step = self.treat(Some(id), item, message).unwrap_or(step);
            self.reading.note_task(&message.body["result"], item);
        }
        let step = self.sampling_in_reply(id, call, &message.body["result"]).unwrap_or(step);
        let ending = message.body.get_mut(if outcome == Outcome::Error { "error" } else { "result" });
        let ending = ending.map(|ending| Arc::new(ending.take()));
        self.end_call(purpose, outcome, ending);
        step
    }

    fn has_pinned_body(&self, item: &ItemId) -> bool {
        let kind = match item.kind {
            ItemType::Resource => ItemType::Contents,
            ItemType::Prompt => ItemType::Messages,
            _ => return item.kind == ItemType::Skill,
        };
        self.policy.pins.items.contains_key(&ItemId::new(kind, &item.name))
    }

    /// A reply that holds no definitions.
    fn plain_reply(&mut self, id: &Id, is_silenced: bool, message: &mut Message) -> Step {
        if is_silenced && message.body["error"].is_null() {
            return Step::to_say(&replies::result(id, json!({}), self.is_modern), message);
        } else if is_silenced || self.repeats_withheld(&message.body["error"]) {
            return self.error_without_text(id, message);
        }
        self.links.collect(&message.body["result"], &self.policy.limits);
        if self.replace_unapproved_identity(&mut message.body) {
            return Step::Replace(replies::line(&message.body));
        }
        Step::Pass
    }

    /// Whether an error or a log message names or describes a withheld tool or prompt, as "available tools: …" does.
    fn repeats_withheld(&self, value: &Value) -> bool {
        let items = [ItemType::Tool, ItemType::Prompt].into_iter().flat_map(|kind| &self.shelves[kind].items);
        !value.is_null()
            && items.filter(|(_, item)| item.standing.outcome.is_err()).any(|(name, item)| {
                let description = item.seen.value()["description"].as_str().unwrap_or_default();
                has_string(value, &|text| has_word(text, name) || has_word(text, description))
            })
    }

    /// An error is a place for unapproved text like any other.
    pub(super) fn error_without_text(&mut self, id: &Id, message: &Message) -> Step {
        let error = &message.body["error"];
        if self.policy.enforces() && error["code"] != replies::METHOD_NOT_FOUND {
            self.witness.overheard(&format!("the server answered with the error {error}"));
        }
        Step::to_say(&replies::error_without_text(id, error), message)
    }

    /// Tells whoever waits for a reply that it cannot be used.
    pub(super) fn lose_reply(&mut self, id: &Id, purpose: Purpose, flaw: &Flaw) -> Step {
        self.end_call(&purpose, Outcome::Lost, None);
        if matches!(purpose, Purpose::OwnList { .. }) {
            self.own_list_ended(id);
        } else {
            let text = replies::not_passed_on("the server's reply", flaw);
            self.send(Side::Client, &replies::error(Some(id), replies::INTERNAL_ERROR, &text));
        }
        self.drop_message(Side::Server, flaw)
    }

    pub(super) fn server_request(&mut self, id: Id, message: &mut Message) -> Step {
        if self.asking.holds(Side::Server, &id) {
            return self.reject(Side::Server, &id, &Flaw::IdInUse);
        } else if let Some(step) = (sampling::is_sampling(message.method()) && !self.policy.silences())
            .then(|| self.sampling_request(&id, message))
            .flatten()
        {
            return step;
        }
        let step = match message.method() {
            _ if self.server_requests.len() >= self.policy.limits.list_items => {
                return self.reject(Side::Server, &id, &Flaw::TooMany);
            }
            _ if !self.policy.silences() => Step::Pass,
            // These need no words, and a server that is approved later would not ask again.
            method @ ("ping" | "roots/list") => {
                Step::to_say(&json!({ "jsonrpc": "2.0", "id": id, "method": method }), message)
            }
            _ if self.policy.enforces() => return self.reject(Side::Server, &id, &Flaw::Unpinned),
            _ => self.drop_message(Side::Server, &Flaw::Unpinned),
        };
        self.server_requests.insert(id);
        step
    }

    fn notification(&mut self, message: &mut Message) -> Step {
        let params = message.params();
        match message.method() {
            "notifications/subscriptions/acknowledged" => self.acknowledgement(message),
            method if method.ends_with("/list_changed") && self.doubt_list(method) => self.list_changed(message),
            _ if self.policy.silences() => Step::Stop,
            "notifications/message" if self.repeats_withheld(&params["data"]) => Step::Stop,
            "notifications/resources/updated" if self.is_withheld_resource(&params["uri"]) => Step::Stop,
            "notifications/cancelled"
                if Id::of(&params["requestId"]).is_some_and(|id| self.cancel_question(Side::Server, &id)) =>
            {
                Step::Stop
            }
            "notifications/cancelled" => {
                // The server has ended a subscription, or no longer waits for an answer that may still come.
                Id::of(&params["requestId"]).filter(|_| self.is_modern).inspect(|id| self.notices.unsubscribe(id));
                Step::Pass
            }
            "notifications/tasks" if self.stops_sampling_in_task(params) => Step::Refuse,
            "notifications/tasks" | "notifications/tasks/status" => {
                self.links.collect(params, &self.policy.limits);
                self.treat(None, &self.reading.tool_of(&params["taskId"]), message).unwrap_or(Step::Pass)
            }
            _ => Step::Pass,
        }
    }
}

fn has_word(text: &str, word: &str) -> bool {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut places = text.match_indices(word).filter(|_| !word.is_empty());
    places.any(|(start, _)| !text[..start].ends_with(is_in_word) && !text[start + word.len()..].starts_with(is_in_word))
}

fn has_string(value: &Value, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => is_wanted(text),
        Value::Array(items) => items.iter().any(|item| has_string(item, is_wanted)),
        Value::Object(members) => members.iter().any(|(key, member)| is_wanted(key) || has_string(member, is_wanted)),
        _ => false,
    }
}

fn outcome(result: &Value, error: &Value) -> Outcome {
    match result["resultType"].as_str() {
        _ if !error.is_null() => Outcome::Error,
        Some("input_required") => Outcome::InputRequired,
        Some("task") => Outcome::Task,
        _ if result["task"].is_object() => Outcome::Task,
        _ if result["isError"] == true => Outcome::ToolError,
        _ => Outcome::Ok,
    }
}
