//! The guard of one connection: a line goes in, and a verdict comes out.

mod asking;
mod bodies;
mod calls;
mod client;
mod greeting;
mod holding;
mod lists;
mod losses;
mod notices;
mod pin_statuses;
mod policing;
mod results;
mod sampling;
mod server;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::time::Instant;

use rugstop_contract::{Invocation, Limits, Revision};
use serde_json::Value;

use crate::list_cache::ListCaches;
use crate::message::{Id, Message, Unreadable};
use crate::requests::{Purpose, Requests};
use crate::{Event, EventSink, MessageError, ParsedLine, Policy, SharedState, Side, Vault, replies};

/// Of the events that a server can cause without end, so many are each recorded.
const RECORDED_IN_FULL: u64 = 32;

/// Past the first few, one is recorded whenever their number has doubled.
fn is_recorded(count: u64) -> bool {
    count <= RECORDED_IN_FULL || count.is_power_of_two()
}

#[must_use]
#[derive(Debug, Default)]
pub struct Verdict {
    pub action: LineAction,
    /// Whole lines, to be sent after the one that was judged.
    pub to_client: Vec<Vec<u8>>,
    pub to_server: Vec<Vec<u8>>,
}

/// What becomes of the line that was judged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LineAction {
    /// It goes on, byte for byte.
    Pass,
    #[default]
    Stop,
    /// It is no part of the protocol, and belongs in the server's log.
    Divert,
}

/// What becomes of one message, if the guard enforces.
#[must_use]
enum Step {
    Pass,
    Replace(Vec<u8>),
    Stop,
    /// Stopped even when observing: by the kill switch, or by a guard that fails closed.
    Refuse,
    /// Replaced even when observing, as where the vault had a part in it.
    Force(Vec<u8>),
}

pub struct Guard {
    policy: Policy,
    event_sink: Box<dyn EventSink>,
    shared: Box<dyn SharedState>,
    vault: Vault,
    asking: asking::Asking,
    tally: policing::Tally,
    reading: results::Reading,
    /// The time of the line that is being judged.
    now: Instant,
    verdict: Verdict,
    client: Option<crate::ClientInfo>,
    revision: Option<Revision>,
    is_modern: bool,
    has_heard_server: bool,
    /// A guard that observes does so for the vault's sake, and must then answer in the message's place.
    is_stopping_unreadable: bool,
    list_caches: ListCaches,
    requests: Requests,
    /// The server's requests that the client has yet to answer.
    server_requests: HashSet<Id>,
    holding: holding::Holding,
    links: calls::Links,
    notices: notices::Notices,
    greeted: greeting::Greeted,
    /// The server's cursors, by the names that the client knows them under.
    cursors: HashMap<String, Value>,
    calls: u64,
    ended: Vec<calls::Ended>,
    drops: u64,
}

impl Guard {
    pub fn new(policy: Policy, event_sink: Box<dyn EventSink>, shared: Box<dyn SharedState>, now: Instant) -> Self {
        let mut guard = Self {
            policy,
            event_sink,
            shared,
            vault: Vault::default(),
            asking: asking::Asking::default(),
            tally: policing::Tally::default(),
            reading: results::Reading::default(),
            now,
            verdict: Verdict::default(),
            client: None,
            revision: None,
            is_modern: false,
            has_heard_server: false,
            is_stopping_unreadable: false,
            list_caches: ListCaches::default(),
            requests: Requests::default(),
            server_requests: HashSet::new(),
            holding: holding::Holding::default(),
            links: calls::Links::default(),
            notices: notices::Notices::default(),
            greeted: greeting::Greeted::default(),
            cursors: HashMap::new(),
            calls: 0,
            ended: Vec::new(),
            drops: 0,
        };
        guard.report_fault();
        guard.refresh_vault();
        guard
    }

    pub fn judge(&mut self, parsed: ParsedLine, now: Instant) -> Verdict {
        let ParsedLine { from, messages, is_clean } = parsed;
        if messages.is_empty() {
            return Verdict { action: LineAction::Divert, ..Verdict::default() };
        }
        self.now = now;
        let mut steps = Vec::with_capacity(messages.len());
        for message in messages {
            steps.push(match message {
                Ok(mut message) => {
                    let step = self.step(from, &mut message);
                    let step = if self.policy.enforces() || step.is_forced() { step } else { Step::Pass };
                    (
                        if message.is_rewritten {
                            step.line(message.take()).map_or(Step::Stop, Step::Force)
                        } else {
                            step
                        },
                        message.bytes,
                    )
                }
                Err(unreadable) => {
                    self.is_stopping_unreadable = self.enforces();
                    let step = self.unreadable(from, unreadable);
                    (if std::mem::take(&mut self.is_stopping_unreadable) { step } else { Step::Pass }, [][..].into())
                }
            });
        }
        if (is_clean || !self.enforces()) && steps.iter().all(|(step, _)| matches!(step, Step::Pass)) {
            return Verdict { action: LineAction::Pass, ..self.take_verdict() };
        }
        let lines = steps.into_iter().filter_map(|(step, bytes)| step.or_bytes(bytes));
        let onward = if from == Side::Client { &mut self.verdict.to_server } else { &mut self.verdict.to_client };
        onward.splice(..0, lines);
        self.take_verdict()
    }

    /// Applies new pins or settings to all that the server has shown.
    pub fn set_policy(&mut self, policy: Policy, now: Instant) -> Verdict {
        self.now = now;
        self.policy = policy;
        self.report_fault();
        self.greeted.forget_identity();
        self.judge_cached_items_again();
        self.release_held();
        self.take_verdict()
    }

    /// Lets time pass, so that no call waits for ever on a list.
    pub fn tick(&mut self, now: Instant) -> Verdict {
        self.now = now;
        self.refresh_vault();
        self.give_up_on_late_list();
        self.give_up_on_questions();
        self.take_verdict()
    }

    /// How many replies the client is waiting for.
    pub fn awaited(&self) -> usize {
        self.requests.awaited() + self.holding.len()
    }

    /// The size of the calls that wait for a list. While there are any, the server's input must stay open.
    pub fn held_bytes(&self) -> usize {
        self.holding.bytes()
    }

    /// Whether a line that cannot be read is stopped. It could hold a secret of the vault's.
    pub fn enforces(&self) -> bool {
        self.policy.enforces() || !self.vault.is_empty()
    }

    /// For the server's variables, and for what it writes outside the protocol.
    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    /// Keeps the secrets that a local server is started with out of all that it sends.
    pub fn hide_secrets_of(&mut self, server: &Invocation, inherited: impl Iterator<Item = (OsString, OsString)>) {
        self.vault.hide_own(server, inherited, &self.policy.pins);
    }

    fn refresh_vault(&mut self) {
        if let Some(secrets) = self.shared.changed_secrets() {
            self.vault.load(secrets);
        }
    }

    pub fn limits(&self) -> Limits {
        self.policy.limits
    }

    fn step(&mut self, from: Side, message: &mut Message) -> Step {
        match from {
            Side::Client => self.client_sent(message),
            Side::Server => self.server_sent(message),
        }
    }

    fn unreadable(&mut self, from: Side, Unreadable { id, has_method, flaw }: Unreadable) -> Step {
        match (from, id) {
            (_, Some(id)) if has_method => return self.reject(from, &id, &flaw),
            (Side::Server, Some(id)) => {
                if let Some(purpose) = self.requests.close(&id) {
                    return self.lose_reply(&id, purpose, &flaw);
                }
            }
            (Side::Client, Some(id)) if self.server_requests.remove(&id) => {
                let text = replies::not_passed_on("the client's reply", &flaw);
                self.send(Side::Server, &replies::error(Some(&id), replies::INTERNAL_ERROR, &text));
            }
            (Side::Client, None) if flaw != MessageError::Unasked => {
                let text = replies::not_passed_on("a message", &flaw);
                self.send(Side::Client, &replies::error(None, replies::PARSE_ERROR, &text));
            }
            _ => {}
        }
        self.drop_message(from, &flaw)
    }

    /// Answers a request with an error in place of passing it on.
    fn reject(&mut self, from: Side, id: &Id, flaw: &MessageError) -> Step {
        let text = replies::not_passed_on("this request", flaw);
        self.send(from, &replies::error(Some(id), replies::INVALID_REQUEST, &text));
        if from == Side::Client && !self.speaks() && !self.requests.is_open(id) {
            self.requests.open(id.clone(), Purpose::Other);
        }
        self.drop_message(from, flaw)
    }

    fn drop_message(&mut self, from: Side, flaw: &MessageError) -> Step {
        self.drops += 1;
        if is_recorded(self.drops) && self.policy.halt().is_none() {
            self.record(&Event::Dropped { from, flaw, count: self.drops });
        }
        Step::Stop
    }

    fn report_fault(&mut self) {
        if let Some(problem) = &self.policy.fault.clone() {
            self.record(&Event::Fault { problem, fail: self.policy.fail });
        }
    }

    fn record(&mut self, event: &Event) -> bool {
        self.record_endings();
        self.event_sink.record(&self.policy.context(self.client.as_ref()), event)
    }

    /// Whether it sends messages of its own.
    fn speaks(&self) -> bool {
        self.policy.enforces() || self.is_stopping_unreadable
    }

    fn send(&mut self, to: Side, message: &Value) {
        if self.speaks() {
            let lines = if to == Side::Client { &mut self.verdict.to_client } else { &mut self.verdict.to_server };
            lines.push(replies::line(message));
        }
    }

    fn take_verdict(&mut self) -> Verdict {
        std::mem::take(&mut self.verdict)
    }
}

impl Step {
    fn is_forced(&self) -> bool {
        matches!(self, Self::Refuse | Self::Force(_))
    }

    /// What goes on for this message, if anything.
    fn line(self, message: Message) -> Option<Vec<u8>> {
        self.or_bytes(message.bytes)
    }

    fn or_bytes(self, original: std::borrow::Cow<[u8]>) -> Option<Vec<u8>> {
        match self {
            Self::Pass => Some(original.into_owned()),
            Self::Replace(line) | Self::Force(line) => Some(line),
            Self::Stop | Self::Refuse => None,
        }
    }

    /// Keeps the original bytes where they say the same.
    fn to_say(allowed: &Value, original: &Message) -> Self {
        if *allowed == original.body { Self::Pass } else { Self::Replace(replies::line(allowed)) }
    }
}
