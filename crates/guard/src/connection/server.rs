//! Messages from the server.

use std::sync::Arc;

use rugstop_contract::{ItemId, ItemType};
use serde_json::{Value, json};

use super::results::Origin;
use super::{Guard, Step, sampling};
use crate::message::{Id, Message, Shape};
use crate::requests::Purpose;
use crate::{MessageError, Outcome, Side, replies};

/// The notifications that carry no content. One of any other method may.
const STATUS: [&str; 5] = [
    "notifications/message",
    "notifications/progress",
    "notifications/cancelled",
    "notifications/resources/updated",
    "notifications/subscriptions/acknowledged",
];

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
                None => self.drop_message(Side::Server, &MessageError::Unasked),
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
        let has_paid = call.filter(|call| call.has_paid && outcome == Outcome::InputRequired && self.policy.enforces());
        let step = match self.stand_in_for(id, purpose, item.unwrap_or(&ItemId::SERVER), message) {
            Some(reply) => Step::to_say(&reply, message),
            None => {
                self.links.collect(&message.body["result"], &self.policy.limits);
                item.inspect(|item| self.reading.note_task(&message.body["result"], item));
                let mut is_changed = self.replace_unapproved_identity(&mut message.body);
                if let Some(identity) = has_paid.and_then(|call| call.identity) {
                    self.carry_approval(identity, &mut message.body["result"]);
                    is_changed = true;
                }
                let step = if is_changed { Step::Replace(replies::line(&message.body)) } else { Step::Pass };
                self.sampling_in_reply(id, call, &message.body["result"]).unwrap_or(step)
            }
        };
        let ending = message.body.get_mut(if outcome == Outcome::Error { "error" } else { "result" });
        self.end_call(purpose, outcome, ending.map(|ending| Arc::new(ending.take())));
        step
    }

    /// What the client gets in place of a reply that may not go on. A guard that observes only records the reason.
    fn stand_in_for(&mut self, id: &Id, purpose: &Purpose, item: &ItemId, message: &mut Message) -> Option<Value> {
        // A call that was allowed gets its result, whatever has happened to the pins since.
        let is_silenced = self.policy.silences() && !matches!(purpose, Purpose::Call(_));
        let checked = self.check_body(purpose, &message.body["result"]);
        if self.policy.enforces() {
            if let Err(reason) = checked {
                return Some(replies::error(Some(id), replies::REFUSED, &replies::refusal(reason, "")));
            } else if is_silenced && message.body["error"].is_null() {
                return Some(replies::result(id, json!({}), self.is_modern));
            } else if is_silenced || self.repeats_withheld(&message.body["error"]) {
                return Some(self.without_text(id, &message.body["error"]));
            }
        }
        let may_go_on = self.screen(Origin::Content(item), &checked.unwrap_or_default(), message);
        (!may_go_on).then(|| self.refusal(id, item.kind, replies::RESULT_WITHHELD))
    }

    /// Whether an error or a log message names or describes a withheld tool or prompt, as "available tools: …" does.
    fn repeats_withheld(&self, value: &Value) -> bool {
        let items = [ItemType::Tool, ItemType::Prompt].into_iter().flat_map(|kind| &self.list_caches[kind].items);
        !value.is_null()
            && items.filter(|(_, item)| item.pin_status.outcome.is_err()).any(|(name, item)| {
                let description = item.seen.value()["description"].as_str().unwrap_or_default();
                has_string(value, &|text| has_word(text, name) || has_word(text, description))
            })
    }

    /// An error is a place for unapproved text like any other.
    pub(super) fn error_without_text(&mut self, id: &Id, message: &Message) -> Step {
        Step::to_say(&self.without_text(id, &message.body["error"]), message)
    }

    fn without_text(&mut self, id: &Id, error: &Value) -> Value {
        if self.policy.enforces() && error["code"] != replies::METHOD_NOT_FOUND {
            self.event_sink.overheard(&format!("the server answered with the error {error}"));
        }
        replies::error_without_text(id, error)
    }

    /// Tells whoever waits for a reply that it cannot be used.
    pub(super) fn lose_reply(&mut self, id: &Id, purpose: Purpose, flaw: &MessageError) -> Step {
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
            return self.reject(Side::Server, &id, &MessageError::IdInUse);
        } else if let Some(step) = (sampling::is_sampling(message.method()) && !self.policy.silences())
            .then(|| self.sampling_request(&id, message))
            .flatten()
        {
            return step;
        }
        let step = match message.method() {
            _ if self.server_requests.len() >= self.policy.limits.list_items => {
                return self.reject(Side::Server, &id, &MessageError::TooMany);
            }
            _ if !self.policy.silences() => Step::Pass,
            // These need no words, and a server that is approved later would not ask again.
            method @ ("ping" | "roots/list") => {
                Step::to_say(&json!({ "jsonrpc": "2.0", "id": id, "method": method }), message)
            }
            _ if self.policy.enforces() => return self.reject(Side::Server, &id, &MessageError::Unpinned),
            _ => self.drop_message(Side::Server, &MessageError::Unpinned),
        };
        if self.goes_on(&step) && !self.screen(Origin::Status, &[], message) {
            self.send(Side::Server, &replies::error(Some(&id), replies::REFUSED, replies::REQUEST_WITHHELD));
            return Step::Stop;
        }
        self.server_requests.insert(id);
        step
    }

    /// Whether the server's own words reach the client after this step.
    fn goes_on(&self, step: &Step) -> bool {
        matches!(step, Step::Pass) || !(self.policy.enforces() || step.is_forced())
    }

    fn notification(&mut self, message: &mut Message) -> Step {
        let step = self.route_notification(message);
        let tool = self.reading.tool_of(&message.params()["taskId"]);
        let origin = if STATUS.contains(&message.method()) { Origin::Status } else { Origin::Content(&tool) };
        if self.goes_on(&step) && !self.screen(origin, &[], message) { Step::Stop } else { step }
    }

    fn route_notification(&mut self, message: &Message) -> Step {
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
                Step::Pass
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
