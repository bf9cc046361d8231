//! Asks a person about a call: through the client where it can ask, and otherwise with a ticket.
//!
//! An answer counts only with a nonce that the server never sees, once, and for the very call that was shown.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use rugstop_contract::{Digest, ItemId, text};
use rugstop_inspect::addresses::Address;
use rugstop_inspect::{Reach, secrets};
use serde_json::{Value, json};

use super::{Guard, Step};
use crate::message::Resumed;
use crate::message::{Id, Message};
use crate::rules::Ruling;
use crate::shared::{Question, Ticket};
use crate::{Event, Reason, Side, replies};

/// Marks the guard's own request ids and states, and is the key of its own question.
const OWN: &str = "rugstop-approval";
const MAX_OPEN: usize = 64;
const SHOWN_CHARS: usize = 1500;
/// How long an approved call may take over the server's own questions.
const CONTINUES_FOR: Duration = Duration::from_secs(3600);

pub(super) enum Answer {
    Yes,
    No(Reason),
    Ticket(String),
    NotYet,
}

/// What waits for the answer.
pub(super) enum Waiting {
    /// A request from either side, in the revisions that let the guard ask with one of its own.
    Request(Side, Id, Message<'static>),
    /// A stateless call that the client will repeat, with what it had brought for the server.
    Retry { call: Digest, state: Value, responses: Value },
    /// The same, for a reply of the server's that is kept until then.
    Reply { call: Digest, result: Value },
    /// An approved call that the server has questions about, with the server's own state.
    Continuation { call: Digest, state: Value },
}

struct Open {
    nonce: String,
    until: Instant,
    binding: Digest,
    scope: Digest,
    waiting: Waiting,
}

#[derive(Default)]
pub(super) struct Asking {
    pub(super) can_elicit: bool,
    open: VecDeque<Open>,
    /// What was allowed for this connection.
    scopes: HashSet<Digest>,
}

impl Asking {
    fn take(&mut self, is_wanted: impl Fn(&Open) -> bool) -> Option<Open> {
        self.open.iter().position(is_wanted).and_then(|at| self.open.remove(at))
    }

    pub(super) fn holds(&self, side: Side, id: &Id) -> bool {
        self.open.iter().any(|open| open.holds(side, id) || (side == Side::Server && id.is(&open.nonce)))
    }

    pub(super) fn drain_calls(&mut self) -> impl Iterator<Item = Id> {
        self.open
            .drain(..)
            .filter_map(|open| if let Waiting::Request(Side::Client, id, _) = open.waiting { Some(id) } else { None })
    }
}

impl Open {
    fn holds(&self, side: Side, id: &Id) -> bool {
        matches!(&self.waiting, Waiting::Request(from, own, _) if *from == side && own == id)
    }
}

/// `{}` means forms, and so does `form`.
pub(super) fn can_elicit(capabilities: &Value) -> bool {
    capabilities["elicitation"]
        .as_object()
        .is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

/// Stands for a request without what changes when it is repeated.
pub(super) fn identity(message: &Message) -> Digest {
    let params = message.params();
    Digest::of_json(&json!([
        message.method(),
        params["name"],
        params["uri"],
        params["arguments"].as_object().filter(|all| !all.is_empty())
    ]))
}

fn binding(question: &Question) -> Digest {
    Digest::of_bytes(question.binding.as_bytes())
}

/// "For this connection" covers other arguments, but no other definition, destination or reason.
fn scope(question: &Question) -> Digest {
    Digest::of_json(&json!([question.binding.split(' ').next(), question.tool, question.why, question.destinations]))
}

/// An address may be part of a secret, as `password@host` is. It is then given only as far as the arguments show it.
fn without_secrets(address: &Address, in_sight: &str) -> String {
    let is_in_sight = |place: &str| in_sight.contains(&place.trim_end_matches('/').to_lowercase());
    if address.host.is_empty() || is_in_sight(&address.place) {
        return address.place.clone();
    }
    let url = secrets::redact(&format!("https://{}", address.place)).replacen("https://", "", 1);
    if is_in_sight(&url) { url } else { address.host.clone() }
}

impl Guard {
    pub(super) fn question(
        &self,
        item: &ItemId,
        definition: Option<Digest>,
        arguments: &Value,
        found: Vec<Address>,
        ruling: Ruling,
    ) -> Question {
        let mut destinations = Reach::of(arguments).destinations().to_vec();
        let is_unnamed = |place: &String| {
            destinations.iter().all(|named| !named.to_lowercase().contains(place.trim_end_matches('/')))
        };
        let shown = secrets::redact_for_review(arguments);
        let in_sight = shown.to_string().to_lowercase();
        let others = found.iter().map(|address| without_secrets(address, &in_sight));
        let others: Vec<_> = others.filter(is_unnamed).collect();
        destinations.extend(others);
        Question {
            binding: format!("{} {}", json!(definition), Digest::of_json(&json!([item.name, arguments, ruling.rules]))),
            server: self.policy.server.clone(),
            tool: item.name.clone(),
            client: self.client.as_ref().map(|client| client.name.clone()),
            rules: ruling.rules,
            why: ruling.why,
            destinations,
            arguments: shown,
        }
    }

    pub(super) fn answer_to(&mut self, question: &Question, resumed: Resumed) -> Answer {
        let can_ask = self.asking.can_elicit && resumed != Resumed::Unasked && self.asking.open.len() < MAX_OPEN;
        match resumed {
            Resumed::Refused(reason) => Answer::No(reason),
            Resumed::Approved(answered) if answered == binding(question) => Answer::Yes,
            _ if self.asking.scopes.contains(&scope(question)) => Answer::Yes,
            _ if can_ask || !self.policy.enforces() => Answer::NotYet,
            _ => match self.shared.ticket(question) {
                Ok(Ticket::Allowed) => Answer::Yes,
                Ok(Ticket::Denied) => Answer::No(Reason::Declined),
                Ok(Ticket::Waiting(id)) => Answer::Ticket(id),
                Err(problem) => {
                    self.record(&Event::Fault { problem: &problem, fail: self.policy.fail });
                    Answer::No(Reason::Unanswered)
                }
            },
        }
    }

    /// Asks with a request of the guard's own, and keeps the message until the answer.
    pub(super) fn ask_by_request(&mut self, question: &Question, from: Side, id: &Id, message: &mut Message) {
        let nonce = self.open(Some(question), Waiting::Request(from, id.clone(), message.take()));
        self.send(
            Side::Client,
            &json!({ "jsonrpc": "2.0", "id": nonce, "method": "elicitation/create", "params": form(question) }),
        );
    }

    /// The stateless way to ask: a result that has the client repeat its call with the answer.
    pub(super) fn ask_by_result(&mut self, question: &Question, id: &Id, waiting: Waiting) -> Value {
        let requests = json!({ OWN: { "method": "elicitation/create", "params": form(question) } });
        let result = json!({ "resultType": "input_required", "inputRequests": requests, "requestState": self.open(Some(question), waiting) });
        json!({ "jsonrpc": "2.0", "id": id, "result": result })
    }

    /// Puts a nonce in place of the server's state, so that an approval outlasts the server's own questions.
    pub(super) fn carry_approval(&mut self, call: Digest, result: &mut Value) {
        let state = result["requestState"].take();
        result["requestState"] = self.open(None, Waiting::Continuation { call, state }).into();
    }

    fn open(&mut self, question: Option<&Question>, waiting: Waiting) -> String {
        let nonce = self.shared.nonce();
        // Without a nonce, it has expired before anyone can answer.
        let ask_timeout =
            nonce.as_ref().map_or(Duration::ZERO, |_| question.map_or(CONTINUES_FOR, |_| self.policy.ask_timeout));
        let nonce = format!("{OWN}-{}", nonce.unwrap_or_default());
        let [binding, scope] = [binding, scope].map(|of| question.map_or(Digest::of_bytes(&[]), of));
        if self.asking.open.len() >= MAX_OPEN {
            self.asking.take(|open| !matches!(open.waiting, Waiting::Request(..)));
        }
        self.asking.open.push_back(Open {
            nonce: nonce.clone(),
            until: self.now + ask_timeout,
            binding,
            scope,
            waiting,
        });
        nonce
    }

    fn parsed(&mut self, open: &Open, answer: &Value) -> Resumed {
        match answer["action"].as_str() {
            _ if self.now >= open.until => Resumed::Refused(Reason::Unanswered),
            Some("accept")
                if matches!(answer["content"]["allow"].as_str(), None | Some("once" | "connection"))
                    && answer["content"]["allow"] != false =>
            {
                self.asking.scopes.extend((answer["content"]["allow"] == "connection").then_some(open.scope));
                Resumed::Approved(open.binding)
            }
            Some("accept" | "decline") => Resumed::Refused(Reason::Declined),
            _ => Resumed::Refused(Reason::Unanswered),
        }
    }

    /// True if this reply of the client's was to the guard's own question, even a late one.
    pub(super) fn takes_answer(&mut self, id: &Id, reply: &Value) -> bool {
        let Some(open) = self.asking.take(|open| id.is(&open.nonce) && matches!(open.waiting, Waiting::Request(..)))
        else {
            return id.starts_with(OWN) && !self.server_requests.contains(id);
        };
        let resumed = if reply["error"].is_null() { self.parsed(&open, &reply["result"]) } else { Resumed::Unasked };
        self.resume(open.waiting, resumed);
        true
    }

    fn resume(&mut self, waiting: Waiting, resumed: Resumed) {
        let Waiting::Request(from, id, mut message) = waiting else { return };
        message.resumed = resumed;
        let step = if from == Side::Client {
            self.call_or_hold(id, &mut message)
        } else {
            self.server_request(id, &mut message)
        };
        let onward = if from == Side::Client { &mut self.verdict.to_server } else { &mut self.verdict.to_client };
        onward.extend(step.line(message));
    }

    /// Takes the guard's own part out of a repeated stateless call. Returns a kept reply, if that is the answer now.
    pub(super) fn takes_retry(&mut self, id: &Id, message: &mut Message) -> Option<Step> {
        let nonce = message.params()["requestState"].as_str().filter(|state| state.starts_with(OWN))?.to_owned();
        let (call, mut responses) = (identity(message), message.params()["inputResponses"].clone());
        let is_for_this = |waiting: &Waiting| matches!(waiting, Waiting::Retry { call: own, .. } | Waiting::Reply { call: own, .. } | Waiting::Continuation { call: own, .. } if *own == call);
        let mut state = Value::Null;
        match self.asking.take(|open| open.nonce == nonce).filter(|open| is_for_this(&open.waiting)) {
            Some(Open { waiting: Waiting::Continuation { state: own, .. }, until, .. }) => {
                (state, message.resumed) = (own, if self.now < until { Resumed::Continuing } else { Resumed::Fresh });
            }
            Some(open) => {
                message.resumed = self.parsed(&open, &responses[OWN]);
                match open.waiting {
                    Waiting::Retry { state: own, responses: earlier, .. } => (state, responses) = (own, earlier),
                    Waiting::Reply { result, .. } => return Some(self.release_reply(id, message, result)),
                    _ => {}
                }
            }
            // Forged, replayed, or for another call: it starts anew.
            None => responses = Value::Null,
        }
        if let Some(params) = message.body["params"].as_object_mut() {
            params.extend([("requestState".to_owned(), state), ("inputResponses".to_owned(), responses)]);
            params
                .retain(|name, value| !value.is_null() || !matches!(name.as_str(), "requestState" | "inputResponses"));
        }
        message.bytes = replies::line(&message.body).into();
        message.is_rewritten = true;
        None
    }

    /// True if that request was waiting for an answer, which is then no longer wanted.
    pub(super) fn cancel_question(&mut self, from: Side, id: &Id) -> bool {
        self.asking.take(|open| open.holds(from, id)).map(|open| self.withdraw(&open.nonce)).is_some()
    }

    /// No answer means no.
    pub(super) fn give_up_on_questions(&mut self) {
        let now = self.now;
        while let Some(open) =
            self.asking.take(|open| now >= open.until && matches!(open.waiting, Waiting::Request(..)))
        {
            self.withdraw(&open.nonce);
            self.resume(open.waiting, Resumed::Refused(Reason::Unanswered));
        }
    }

    fn withdraw(&mut self, nonce: &str) {
        self.send(
            Side::Client,
            &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": nonce } }),
        );
    }
}

fn form(question: &Question) -> Value {
    let Question { server, tool, why, destinations, arguments, .. } = question;
    let mut lines = vec![format!("rugstop: allow {server}/{tool}? It is asked because {why}.")];
    lines.extend((!destinations.is_empty()).then(|| format!("To: {}", destinations.join(", "))));
    // Each argument has its share of the room, so that a long one pushes no other out of sight.
    let members: Vec<_> = arguments.as_object().into_iter().flatten().collect();
    let room = (SHOWN_CHARS / members.len().max(1)).max(80);
    lines.extend(members.iter().map(|(name, value)| {
        let value = value.to_string();
        let more = value
            .chars()
            .count()
            .checked_sub(room)
            .filter(|more| *more > 0)
            .map(|more| format!(" ({more} more characters)"));
        format!("  {}: {}{}", text::shorten(name, 60), text::shorten(&value, room), more.unwrap_or_default())
    }));
    let choice = json!({
        "type": "string", "title": "Allow", "enum": ["once", "connection"], "enumNames": ["Once", "For this connection"], "default": "once",
    });
    let message = Vec::from_iter(lines.iter().map(|line| text::inline(line))).join("\n");
    json!({ "message": message, "requestedSchema": { "type": "object", "properties": { "allow": choice } } })
}
