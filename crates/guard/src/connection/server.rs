//! Routes the messages from the server.

use rugstop_contract::{ItemId, ItemType};
use serde_json::{Value, json};

use super::Guard;
use crate::gate::{SamplingCheck, is_sampling};
use crate::message::{Id, Message, MessageKind, to_line};
use crate::requests::{Listing, Purpose};
use crate::scanner::{Origin, Screening, with_note, with_warning};
use crate::verdict::Step;
use crate::{MessageError, Outcome, Side, pager, replies};

/// The notifications that carry no content. Any other may.
const STATUS_METHODS: [&str; 5] = [
    "notifications/message",
    "notifications/progress",
    "notifications/cancelled",
    "notifications/resources/updated",
    "notifications/subscriptions/acknowledged",
];

impl Guard {
    pub(super) fn server_sent(&mut self, message: &mut Message) -> Step {
        self.has_heard_server = true;
        // This comes first, so that no secret reaches a review or the log either.
        if self.cx.vault.scrub_message(&mut message.body) {
            message.rewrite_bytes();
        }
        match message.kind.clone() {
            MessageKind::Reply(id) => match self.cx.requests.close(&id) {
                Some(purpose) => {
                    let step = self.server_reply(&id, purpose, message);
                    self.last_reply = self.cx.now;
                    step
                }
                None => self.cx.drop_message(Side::Server, &MessageError::Unasked),
            },
            MessageKind::Request(id) => self.server_request(id, message),
            MessageKind::Notification => self.notification(message),
        }
    }

    pub(super) fn sampling(&mut self) -> SamplingCheck<'_> {
        SamplingCheck { cx: &mut self.cx, catalog: &self.catalog, approvals: &mut self.gate.approvals }
    }

    fn server_reply(&mut self, id: &Id, purpose: Purpose, message: &mut Message) -> Step {
        let (cx, catalog) = (&mut self.cx, &mut self.catalog);
        match purpose {
            Purpose::Handshake { is_stateless } => self.handshake.reply(cx, catalog, id, is_stateless, message),
            Purpose::List(listing) => self.list_reply(id, listing, message),
            Purpose::OwnList(own) => {
                match pager::own_reply(cx, catalog, own, message) {
                    Some(next) => self.gate.queue.wait_for_next_page(id, next, cx.now),
                    None => self.gate.list_ended(cx, catalog, id),
                }
                Step::Stop
            }
            Purpose::Subscription if catalog.notifier.take_over(cx, id, &message.body["error"]) => Step::Stop,
            Purpose::Call(_) | Purpose::Task(_) | Purpose::Subscription | Purpose::Other => {
                self.result(id, &purpose, message)
            }
        }
    }

    fn list_reply(&mut self, id: &Id, listing: Listing, message: &mut Message) -> Step {
        // No pin covers the items of a live list, so they are scanned like a result.
        let kind = listing.list.kind;
        let is_live = self.cx.policy.is_live(kind) && !self.cx.policy.withholds_all();
        if is_live && message.body["error"].is_null() && !self.passes_scan(Origin::Status, message) {
            return Step::Replace(to_line(&self.cx.refusal(id, kind, replies::RESULT_WITHHELD)));
        }
        let step = self.pager.reply(&mut self.cx, &mut self.catalog, &mut self.handshake, id, listing, message);
        if self.cx.policy.enforces() { step } else { self.without_banned_tools(message).unwrap_or(step) }
    }

    fn result(&mut self, id: &Id, purpose: &Purpose, message: &mut Message) -> Step {
        let (call, item) = match purpose {
            Purpose::Call(call) => (Some(call), Some(&call.item)),
            Purpose::Task(tool) => (None, Some(tool)),
            _ => (None, None),
        };
        if let Some(why) = item.and_then(|item| self.cx.policy.ban_on(item)).map(replies::reply_banned) {
            self.cx.end_call(purpose, Outcome::Lost, None);
            let kind = call.map_or(ItemType::Server, |call| call.item.kind);
            return Step::ForceReplace(to_line(&self.cx.refusal(id, kind, &why)));
        }
        let outcome = outcome(&message.body["result"], &message.body["error"]);
        let screened = self.screen(id, purpose, item.unwrap_or(&ItemId::SERVER), message);
        let step = if let Err(reply) = &screened {
            Step::replace_if_different(reply, message)
        } else {
            self.catalog.links.collect(&message.body["result"], &self.cx.policy.limits);
            if let Some(item) = item {
                self.scanner.note_task(&message.body["result"], item);
            }
            let mut is_changed = self.handshake.replace_server_info(&self.cx, &self.catalog, &mut message.body);
            if outcome == Outcome::InputRequired
                && self.cx.policy.enforces()
                && let Some(identity) = call.filter(|call| call.is_charged).and_then(|call| call.identity)
            {
                self.gate.approvals.carry_over(&mut self.cx, identity, &mut message.body["result"]);
                is_changed = true;
            }
            let mut line = is_changed.then(|| to_line(&message.body));
            // The body stays as the server sent it, for the log and for recorded calls.
            if screened == Ok(Screening::Warn) {
                line = with_warning(&message.body, line.as_deref().unwrap_or(&message.bytes)).or(line);
            }
            let (sent, paths) = call.map_or((self.last_reply, &[][..]), |call| (call.sent, &call.request.paths));
            if let Some(note) = self.gate.refusals.explain_reply(&mut self.cx, &message.body, sent, paths) {
                line = with_note(&message.body, line.as_deref().unwrap_or(&message.bytes), &note).or(line);
            }
            let step = line.map_or(Step::Pass, Step::Replace);
            self.sampling().check_reply(id, call, &message.body["result"]).unwrap_or(step)
        };
        let result = message.body.get_mut(if outcome == Outcome::Error { "error" } else { "result" });
        self.cx.end_call(purpose, outcome, result.map(Value::take));
        step
    }

    /// The error is what the client gets in place of a reply that may not pass. In observe mode the reason is only
    /// recorded.
    fn screen(&mut self, id: &Id, purpose: &Purpose, item: &ItemId, message: &mut Message) -> Result<Screening, Value> {
        let call = if let Purpose::Call(call) = purpose { Some(call) } else { None };
        // A call that was allowed gets its result, whatever has happened to the pins since.
        let is_withheld = self.cx.policy.withholds_all() && call.is_none();
        let pinned_members = match purpose {
            Purpose::Call(call) if call.is_read => self.catalog.check_body(&mut self.cx, item, &message.body["result"]),
            _ => Ok(Vec::new()),
        };
        if self.cx.policy.enforces() {
            if let Err(reason) = pinned_members {
                return Err(replies::error(Some(id), replies::REFUSED, &replies::refusal(reason, "")));
            } else if is_withheld && message.body["error"].is_null() {
                return Err(replies::result(id, json!({}), self.cx.client.is_stateless));
            } else if is_withheld || self.catalog.mentions_withheld(&message.body["error"]) {
                return Err(self.cx.strip_error(id, message));
            }
        }
        let (origin, pinned_members) = (Origin::Content(item, call), pinned_members.unwrap_or_default());
        match self.scanner.scan(&mut self.cx, origin, &pinned_members, message) {
            Screening::Withhold => Err(self.cx.refusal(id, item.kind, replies::RESULT_WITHHELD)),
            screening => Ok(screening),
        }
    }

    pub(super) fn server_request(&mut self, id: Id, message: &mut Message) -> Step {
        let withholds_all = self.cx.policy.withholds_all();
        if self.gate.approvals.holds(Side::Server, &id) {
            return self.cx.reject_request(Side::Server, &id, &MessageError::IdInUse);
        } else if is_sampling(message.method()) && !withholds_all && self.sampling().stops_request(&id, message) {
            return Step::ForceStop;
        } else if self.server_requests.len() >= self.cx.policy.limits.list_items {
            return self.cx.reject_request(Side::Server, &id, &MessageError::TooMany);
        }
        let step = match message.method() {
            _ if !withholds_all => Step::Pass,
            // These need no text, and a server that is approved later would not ask again.
            method @ ("ping" | "roots/list") => {
                Step::replace_if_different(&json!({ "jsonrpc": "2.0", "id": id, "method": method }), message)
            }
            _ if self.cx.policy.enforces() => {
                return self.cx.reject_request(Side::Server, &id, &MessageError::Unpinned);
            }
            _ => self.cx.drop_message(Side::Server, &MessageError::Unpinned),
        };
        if self.reaches_client(&step) && !self.passes_scan(Origin::Status, message) {
            self.cx.send(Side::Server, &replies::error(Some(&id), replies::REFUSED, replies::REQUEST_WITHHELD));
            return Step::Stop;
        }
        self.server_requests.insert(id);
        step
    }

    fn notification(&mut self, message: &mut Message) -> Step {
        let step = self.route_notification(message);
        let tool = self.scanner.tool_of_task(&message.params()["taskId"]);
        let origin =
            if STATUS_METHODS.contains(&message.method()) { Origin::Status } else { Origin::Content(&tool, None) };
        if self.reaches_client(&step) && !self.passes_scan(origin, message) { Step::Stop } else { step }
    }

    fn route_notification(&mut self, message: &Message) -> Step {
        if let Some(step) = self.catalog.list_changed(message) {
            return step;
        }
        let params = message.params();
        match message.method() {
            "notifications/subscriptions/acknowledged" => self.catalog.notifier.acknowledged(message),
            _ if self.cx.policy.withholds_all() => Step::Stop,
            "notifications/message" if self.catalog.mentions_withheld(&params["data"]) => Step::Stop,
            "notifications/resources/updated" if self.catalog.refuses_resource(&self.cx, &params["uri"]) => Step::Stop,
            "notifications/cancelled" => {
                let Some(id) = Id::of(&params["requestId"]) else { return Step::Pass };
                if self.gate.approvals.cancel(&mut self.cx, Side::Server, &id) {
                    return Step::Stop;
                }
                // In the stateless revision, this is how a server ends a subscription.
                if self.cx.client.is_stateless {
                    self.catalog.notifier.unsubscribe(&id);
                }
                Step::Pass
            }
            "notifications/tasks" if self.sampling().stops_task(params) => Step::ForceStop,
            "notifications/tasks" | "notifications/tasks/status" => {
                self.catalog.links.collect(params, &self.cx.policy.limits);
                Step::Pass
            }
            _ => Step::Pass,
        }
    }

    /// Whether the server's own text reaches the client after this step.
    fn reaches_client(&self, step: &Step) -> bool {
        matches!(step, Step::Pass) || !(self.cx.policy.enforces() || step.is_forced())
    }

    fn passes_scan(&mut self, origin: Origin, message: &mut Message) -> bool {
        self.scanner.scan(&mut self.cx, origin, &[], message) != Screening::Withhold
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
