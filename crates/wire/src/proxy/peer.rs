//! One client of the proxy: its guard, and which of its HTTP requests each message belongs to.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use hyper::header::HeaderValue;
use parking_lot::Mutex;
use reqwest::Url;
use rugstop_contract::{meta, rpc};
use rugstop_guard::Guard;
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use crate::http::events::Event;
use crate::http::late::LateReplies;

const MAX_BACKLOG: usize = 16;
const REPLAY_BYTES: usize = 256 << 10;
pub(super) const SUBSCRIPTION: [&str; 3] = ["params", "_meta", meta::SUBSCRIPTION_ID];

/// One client of the proxy.
pub(super) struct Peer {
    pub(super) caller: String,
    /// It has no session. Several programs that look alike may be behind it, whose ids can collide.
    pub(super) is_stateless: bool,
    pub(super) state: Mutex<PeerState>,
}

/// A client's guard, session and open requests.
pub(super) struct PeerState {
    pub(super) guard: Guard,
    /// The server's own id for the session.
    pub(super) session: Option<HeaderValue>,
    /// The client's latest protocol version, for the requests that the guard makes itself.
    pub(super) version: Option<HeaderValue>,
    /// Where messages are posted, on the older HTTP+SSE transport.
    pub(super) endpoint: Option<Url>,
    /// The exchange that each open request came in.
    pub(super) waiting: HashMap<Value, Sender<Handoff>>,
    /// The streams that the client has opened for notifications, the newest last.
    pub(super) listeners: Vec<Sender<Handoff>>,
    pub(super) backlog: VecDeque<Vec<u8>>,
    /// The events sent for the latest replies, by event id. A resumed stream repeats a reply, but a guard judges it once.
    replayable: VecDeque<(String, Vec<Event>)>,
    pub(super) aliases: u64,
    /// The server has told the guard that the session is over, and the client has yet to hear it.
    pub(super) is_expired: bool,
    pub(super) late: LateReplies,
    /// The server has refused a standalone stream.
    pub(super) has_no_stream: bool,
}

/// What other tasks hand to an exchange.
pub(super) enum Handoff {
    ToClient(Vec<u8>),
    ToServer(Vec<u8>),
    Cancelled,
}

impl Peer {
    pub(super) fn new(guard: Guard, caller: &str, is_stateless: bool) -> Arc<Self> {
        let state = PeerState {
            guard,
            session: None,
            version: None,
            endpoint: None,
            waiting: HashMap::new(),
            listeners: Vec::new(),
            backlog: VecDeque::new(),
            replayable: VecDeque::new(),
            aliases: 0,
            is_expired: false,
            late: LateReplies::default(),
            has_no_stream: false,
        };
        Arc::new(Self { caller: caller.to_owned(), is_stateless, state: Mutex::new(state) })
    }

    /// Sends a line to the client through the exchange that it belongs to, or else through any that is open.
    pub(super) fn send_to_client(&self, state: &mut PeerState, line: Vec<u8>) {
        state.listeners.retain(|listener| !listener.is_closed());
        let own = addressee(&line).and_then(|id| state.waiting.get(&id));
        let is_unsolicited = !self.is_stateless && rpc::reply_id(&line).is_none();
        let listener = state.listeners.last().filter(|_| is_unsolicited || state.endpoint.is_some());
        match own.or(listener).or(state.waiting.values().next().filter(|_| is_unsolicited)) {
            Some(exchange) => drop(exchange.try_send(Handoff::ToClient(line))),
            None if is_unsolicited && state.backlog.len() < MAX_BACKLOG && !state.backlog.contains(&line) => {
                state.backlog.push_back(line)
            }
            None => {}
        }
    }
}

impl PeerState {
    pub(super) fn remember(&mut self, id: String, events: Vec<Event>) {
        let size = |(_, events): &(String, Vec<Event>)| {
            events.iter().flat_map(|event| &event.data).map(Vec::len).sum::<usize>()
        };
        self.replayable.truncate(MAX_BACKLOG - 1);
        self.replayable.push_front((id, events));
        while self.replayable.len() > 1 && self.replayable.iter().map(size).sum::<usize>() > REPLAY_BYTES {
            self.replayable.pop_back();
        }
    }

    pub(super) fn replay(&self, id: &str) -> Option<Vec<Event>> {
        self.replayable.iter().find(|(known, _)| known == id).map(|(_, events)| events.clone())
    }
}

/// The request that a line answers, or the subscription that it is for.
pub(super) fn addressee(line: &[u8]) -> Option<Value> {
    rpc::reply_id(line).or_else(|| rpc::id_at(line, &SUBSCRIPTION))
}
