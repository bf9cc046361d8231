//! Messages from the client.

use rugstop_contract::{ItemType, List, meta, text};
use serde_json::Value;

use super::calls::CALLS;
use super::{Guard, Step, asking};
use crate::message::{Id, Message, Shape};
use crate::requests::Purpose;
use crate::{MessageError, Outcome, Side, case};

const GREETINGS: [&str; 2] = ["initialize", "server/discover"];
/// The parameters that a verdict rests on.
const DECIDING: [&str; 6] = ["name", "arguments", "uri", "ref", "cursor", "_meta"];

fn guarded_methods() -> impl Iterator<Item = &'static str> {
    CALLS.into_iter().chain(List::ALL.iter().map(|list| list.method)).chain(GREETINGS)
}

impl Guard {
    pub(super) fn client_sent(&mut self, message: &mut Message) -> Step {
        let method = message.method();
        let is_guarded = guarded_methods().any(|guarded| guarded == method);
        let is_ambiguous = if is_guarded {
            case::has_twin_of(message.params(), &DECIDING)
        } else {
            let bare = method.trim_matches(|character: char| character.is_whitespace() || character.is_control());
            guarded_methods().any(|guarded| guarded == bare || case::are_twins(guarded, bare))
        };
        match message.shape.clone() {
            Shape::Reply(id) if self.takes_answer(&id, &message.body) => Step::Refuse,
            Shape::Reply(id) if self.server_requests.remove(&id) => Step::Pass,
            Shape::Reply(_) => self.drop_message(Side::Client, &MessageError::Unasked),
            Shape::Notification if is_guarded || is_ambiguous => {
                self.drop_message(Side::Client, &MessageError::WithoutId)
            }
            Shape::Notification if method == "notifications/cancelled" => self.cancel(&message.params()["requestId"]),
            Shape::Notification => Step::Pass,
            Shape::Request(id) if is_ambiguous => self.reject(Side::Client, &id, &MessageError::Ambiguous),
            Shape::Request(id)
                if self.requests.is_open(&id) || self.holding.has(&id) || self.asking.holds(Side::Client, &id) =>
            {
                self.reject(Side::Client, &id, &MessageError::IdInUse)
            }
            Shape::Request(id) => self.request(id, message),
        }
    }

    fn request(&mut self, id: Id, message: &mut Message) -> Step {
        self.note_client(message);
        let method = message.method();
        if CALLS.contains(&method) {
            return self.takes_retry(&id, message).unwrap_or_else(|| self.call_or_hold(id, message));
        } else if let Some(list) = List::ALL.iter().find(|list| list.method == method) {
            return self.list_request(id, list, message);
        }
        let purpose = match method {
            "initialize" => {
                ItemType::ALL.into_iter().for_each(|kind| self.list_caches[kind].doubt());
                Purpose::Greeting { is_modern: false }
            }
            "server/discover" => Purpose::Greeting { is_modern: true },
            "subscriptions/listen" => {
                self.notices.subscribe(id.clone(), &message.params()["notifications"]);
                Purpose::Subscription
            }
            "ping" | "logging/setLevel" => Purpose::Other,
            _ if self.policy.silences() => return self.reject(Side::Client, &id, &MessageError::Unpinned),
            _ if method.starts_with("tasks/") => Purpose::Task(self.reading.tool_of(&message.params()["taskId"])),
            _ => Purpose::Other,
        };
        self.requests.open(id, purpose);
        Step::Pass
    }

    /// In the stateless revision every request says who is asking. Before it, only `initialize` does.
    fn note_client(&mut self, message: &Message) {
        let (params, extra) = (message.params(), &message.params()["_meta"]);
        let info = match extra[meta::PROTOCOL_VERSION].as_str() {
            _ if message.method() == "initialize" => {
                self.is_modern = false;
                self.asking.can_elicit = asking::can_elicit(&params["capabilities"]);
                &params["clientInfo"]
            }
            Some(revision) => {
                (self.is_modern, self.revision) = (true, revision.parse().ok());
                self.asking.can_elicit = asking::can_elicit(&extra[meta::CLIENT_CAPABILITIES]);
                &extra[meta::CLIENT_INFO]
            }
            None => return,
        };
        if let Some(name) =
            info["name"].as_str().filter(|name| self.client.as_ref().is_none_or(|known| known.name != *name))
        {
            let short = |said: &str| text::shorten(said, 100).into_owned();
            self.client = Some(crate::ClientInfo { name: short(name), version: info["version"].as_str().map(short) });
        }
    }

    fn cancel(&mut self, id: &Value) -> Step {
        let Some(id) = Id::of(id) else { return Step::Pass };
        self.notices.unsubscribe(&id);
        if self.cancel_held(&id) || self.cancel_question(Side::Client, &id) {
            return Step::Stop;
        }
        if let Some(purpose) = self.requests.close(&id) {
            self.end_call(&purpose, Outcome::Cancelled, None);
            self.requests.abandon(
                id,
                match purpose {
                    // A late result is read like any other, and is not logged as a second ending.
                    Purpose::Call(call) if !call.is_read => Purpose::Task(call.item),
                    purpose => purpose,
                },
            );
        }
        Step::Pass
    }
}
