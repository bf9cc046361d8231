//! The guard of one connection: a line goes in, and a verdict comes out.

mod banned;
mod client;
mod early;
mod server;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsString;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use rugstop_contract::{Invocation, Limits};
use serde_json::Value;

use crate::catalog::Catalog;
use crate::context::GuardContext;
use crate::gate::{CallGate, HeldRequest};
use crate::handshake::Handshake;
use crate::message::{Id, Message, Unreadable, to_line};
use crate::pager::Pager;
use crate::requests::Purpose;
use crate::scanner::ResultScanner;
use crate::sightings;
use crate::verdict::{LineAction, Step, Verdict};
use crate::{
    Attempt, Bans, EventSink, Mention, MessageError, Outcome, ParsedLine, Permit, Policy, Refusal, SharedState, Side,
    Vault, replies,
};

/// Judges the messages of one connection, by routing each to the part that is responsible for it.
pub struct Guard {
    cx: GuardContext,
    handshake: Handshake,
    catalog: Catalog,
    pager: Pager,
    gate: CallGate,
    scanner: ResultScanner,
    /// The server's requests that the client has yet to answer.
    server_requests: HashSet<Id>,
    has_heard_server: bool,
    /// When the server last answered, or else when the guard started.
    last_reply: Instant,
    /// Set while the server is being installed and greeted.
    early: Option<Box<early::Early>>,
}

impl Guard {
    pub fn new(policy: Policy, event_sink: Box<dyn EventSink>, shared: Box<dyn SharedState>, now: Instant) -> Self {
        let mut guard = Self {
            cx: GuardContext::new(policy, event_sink, shared, now),
            handshake: Handshake::default(),
            catalog: Catalog::default(),
            pager: Pager::default(),
            gate: CallGate::default(),
            scanner: ResultScanner::default(),
            server_requests: HashSet::new(),
            has_heard_server: false,
            last_reply: now,
            early: None,
        };
        guard.apply_bans(&Bans::default());
        guard.report_fault();
        guard.cx.refresh_vault();
        guard
    }

    /// Decides what happens to one line from either side.
    pub fn judge(&mut self, parsed: ParsedLine, now: Instant) -> Verdict {
        let ParsedLine { from, messages, is_clean } = parsed;
        if messages.is_empty() {
            return Verdict { action: LineAction::Divert, ..Verdict::default() };
        }
        self.cx.now = now;
        let mut steps = Vec::with_capacity(messages.len());
        for message in messages {
            steps.push(match message {
                Ok(mut message) => (self.route(from, &mut message), message.bytes),
                Err(unreadable) => {
                    self.cx.overrides_mode = self.enforces();
                    let step = self.route_unreadable(from, unreadable);
                    (if mem::take(&mut self.cx.overrides_mode) { step } else { Step::Pass }, Cow::default())
                }
            });
        }
        if (is_clean || !self.enforces()) && steps.iter().all(|(step, _)| matches!(step, Step::Pass)) {
            return Verdict { action: LineAction::Pass, ..self.take_verdict() };
        }
        let lines = steps.into_iter().filter_map(|(step, bytes)| step.into_line(bytes));
        self.cx.outgoing.forwarded_from(from).splice(..0, lines);
        self.take_verdict()
    }

    /// Applies new pins or settings to all that the server has shown.
    pub fn set_policy(&mut self, policy: Policy, now: Instant) -> Verdict {
        self.cx.now = now;
        let before = mem::replace(&mut self.cx.policy, policy);
        self.apply_bans(&before.bans);
        self.report_fault();
        self.handshake.forget_server_info();
        self.catalog.recheck(&mut self.cx);
        self.gate.release_queued(&mut self.cx, &self.catalog);
        self.take_verdict()
    }

    /// Applies the timeouts, so that no call waits for ever on a list or on a person.
    pub fn tick(&mut self, now: Instant) -> Verdict {
        self.cx.now = now;
        self.cx.refresh_vault();
        if let Some(page) = self.gate.queue.abandon_overdue_page(&mut self.cx, self.has_heard_server) {
            self.gate.list_ended(&mut self.cx, &self.catalog, &page);
        }
        while let Some(request) = self.gate.approvals.take_expired(&mut self.cx) {
            self.resume(request);
        }
        while let Some(request) = self.gate.team.take_ready() {
            self.resume(request);
        }
        self.gate.expire_host(&mut self.cx);
        self.take_verdict()
    }

    /// `wake` is called from another thread when [`Self::tick`] has something to do that should not wait.
    pub fn wake_with(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        self.gate.team.wake = Some(Arc::new(wake));
    }

    /// Takes note of what the server's sandbox has refused. A person may be asked about a host, while it waits.
    pub fn sandbox_refused(&mut self, refusal: Refusal, permit: Permit, now: Instant) -> Verdict {
        self.cx.now = now;
        let refusal = refusal.without_secrets(|target| self.cx.vault.scrub(target).into_owned());
        if refusal.attempt == Attempt::Connect {
            self.gate.host_refused(&mut self.cx, refusal, permit);
        } else {
            self.gate.refusals.note(&mut self.cx, refusal);
        }
        self.take_verdict()
    }

    /// `check` gives the refusal that the server would meet at a path.
    pub fn check_paths_with(&mut self, check: impl Fn(Mention) -> Option<Refusal> + Send + 'static) -> Verdict {
        self.gate.refusals.check_path = Some(Box::new(check));
        self.take_verdict()
    }

    /// Takes note that a host which the sandbox would refuse has been granted.
    pub fn sandbox_allowed(&mut self, refusal: &Refusal) -> Verdict {
        self.gate.refusals.forget(refusal);
        self.take_verdict()
    }

    /// Answers every request that the client still waits for with an error.
    pub fn server_ended(&mut self, now: Instant) -> Verdict {
        self.cx.now = now;
        let mut waiting = self.take_held_requests();
        for (id, purpose) in self.cx.requests.drain() {
            self.cx.end_call(&purpose, Outcome::Lost, None);
            if !matches!(purpose, Purpose::OwnList(_)) {
                waiting.push(id);
            }
        }
        let note = self.gate.refusals.explain_end(&mut self.cx, self.last_reply).unwrap_or_default();
        fail_requests(&waiting, &format!("{}{note}", replies::SERVER_ENDED))
    }

    /// Answers one request with `why`, which holds no text of the server's. `detail` may, and goes to the log.
    pub fn give_up(&mut self, id: &Value, why: &str, detail: &str, now: Instant) -> Verdict {
        self.cx.now = now;
        self.cx.events.log_server_text(&self.cx.vault.scrub(detail));
        // A ban has answered every request already.
        let Some(id) = Id::of(id).filter(|_| !self.is_banned()) else { return Verdict::default() };
        self.catalog.notifier.unsubscribe(&id);
        match self.cx.requests.close(&id) {
            Some(Purpose::OwnList(_)) if self.gate.queue.waits_for(&id) => {
                let why = format!("{why} That was rugstop's own request for a list; yours was not sent.");
                return fail_requests(&self.gate.queue.drain(), &why);
            }
            Some(Purpose::OwnList(_)) => return Verdict::default(),
            Some(purpose) => self.cx.end_call(&purpose, Outcome::Lost, None),
            None => {}
        }
        fail_requests(&[id], why)
    }

    /// Forgets a request whose client has disconnected.
    pub fn forget(&mut self, id: &Value) -> Verdict {
        let Some(id) = Id::of(id) else { return Verdict::default() };
        self.catalog.notifier.unsubscribe(&id);
        if !self.gate.cancel(&mut self.cx, &id)
            && let Some(purpose) = self.cx.requests.close(&id)
        {
            self.cx.end_call(&purpose, Outcome::Cancelled, None);
        }
        self.take_verdict()
    }

    /// Records how calls ended. A transport calls this after it has sent a verdict's lines, so that no reply waits.
    pub fn record_results(&mut self) {
        sightings::catch_up(&mut self.cx);
        self.cx.record_ended_calls();
    }

    /// Leaves noting a result's values to [`Self::record_results`]. Other guards wait for that, so it must follow at once.
    pub fn remember_after_delivery(&mut self) {
        self.cx.backlog.is_enabled = true;
    }

    /// How many replies the client is waiting for.
    pub fn awaited(&self) -> usize {
        let held = self.early.as_ref().map_or(0, |early| early.held_requests().count());
        self.cx.requests.awaited() + self.gate.queue.len() + self.gate.team.calls().count() + held
    }

    /// The size of the calls that wait for a list, the server or a budget. Meanwhile the server's input must stay open.
    pub fn held_bytes(&self) -> usize {
        let for_team: usize = self.gate.team.calls().map(|call| call.message.bytes.len()).sum();
        self.gate.queue.bytes() + for_team + self.early.as_ref().map_or(0, |early| early.held_bytes)
    }

    /// Whether an unreadable line is stopped. With a vault it always is, since it could hold a secret.
    pub fn enforces(&self) -> bool {
        self.cx.policy.enforces() || !self.cx.vault.is_empty()
    }

    /// The secrets to fill into the server's variables, and to scrub from what it writes outside the protocol.
    pub fn vault(&self) -> &Vault {
        &self.cx.vault
    }

    /// Keeps the secrets that a local server is started with out of all that it sends.
    pub fn hide_secrets_of(&mut self, server: &Invocation, inherited: impl Iterator<Item = (OsString, OsString)>) {
        self.cx.vault.hide_own(server, inherited, &self.cx.policy.pins);
    }

    pub fn limits(&self) -> Limits {
        self.cx.policy.limits
    }

    fn route(&mut self, from: Side, message: &mut Message) -> Step {
        sightings::catch_up(&mut self.cx);
        self.cx.backlog.message_bytes = message.bytes.len();
        let step = self.route_banned(from, message).or_else(|| self.route_early(from, message));
        step.unwrap_or_else(|| self.route_as_usual(from, message))
    }

    fn route_as_usual(&mut self, from: Side, message: &mut Message) -> Step {
        let step = match from {
            Side::Client => self.client_sent(message),
            Side::Server => self.server_sent(message),
        };
        let step = if self.cx.policy.enforces() || step.is_forced() { step } else { Step::Pass };
        if !message.is_rewritten {
            return step;
        }
        step.into_line(mem::take(&mut message.bytes)).map_or(Step::Stop, Step::ForceReplace)
    }

    fn route_unreadable(&mut self, from: Side, Unreadable { id, has_method, error }: Unreadable) -> Step {
        let cx = &mut self.cx;
        match (from, id) {
            (_, Some(id)) if has_method => return cx.reject_request(from, &id, &error),
            (Side::Server, Some(id)) => match cx.requests.close(&id) {
                Some(Purpose::OwnList(_)) => self.gate.list_ended(cx, &self.catalog, &id),
                Some(purpose) => {
                    cx.end_call(&purpose, Outcome::Lost, None);
                    return cx.reject_reply(&id, &error);
                }
                None => {}
            },
            (Side::Client, Some(id)) if self.server_requests.remove(&id) => {
                cx.send_error(Side::Server, Some(&id), replies::INTERNAL_ERROR, "the client's reply", &error);
            }
            (Side::Client, None) if error != MessageError::Unasked => {
                cx.send_error(Side::Client, None, replies::PARSE_ERROR, "a message", &error);
            }
            _ => {}
        }
        cx.drop_message(from, &error)
    }

    /// Judges a request again, now that the question about it is answered or has expired.
    fn resume(&mut self, HeldRequest { from, id, mut message }: HeldRequest) {
        let step = match from {
            Side::Client => self.gate.admit(&mut self.cx, &self.catalog, id, &mut message),
            Side::Server => self.server_request(id, &mut message),
        };
        self.cx.outgoing.forwarded_from(from).extend(step.into_line(message.bytes));
    }

    /// Gives up the client's requests that the server has not been sent.
    fn take_held_requests(&mut self) -> Vec<Id> {
        let mut held = self.gate.queue.drain();
        held.extend(self.gate.approvals.drain_calls());
        held.extend(self.gate.team.drain());
        held.extend(self.early.take().iter().flat_map(|early| early.held_requests()));
        held
    }

    fn report_fault(&mut self) {
        if let Some(problem) = self.cx.policy.fault.clone() {
            self.cx.record_fault(&problem);
        }
    }

    fn take_verdict(&mut self) -> Verdict {
        if self.is_banned() {
            self.cx.outgoing.to_server.clear();
        }
        mem::take(&mut self.cx.outgoing)
    }
}

fn fail_requests(ids: &[Id], why: &str) -> Verdict {
    let error = |id| to_line(&replies::error(Some(id), replies::INTERNAL_ERROR, why));
    Verdict { to_client: ids.iter().map(error).collect(), ..Verdict::default() }
}
