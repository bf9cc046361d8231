//! One client of the proxy: its guard, and which of its HTTP requests each message belongs to.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use hyper::header::{HeaderMap, HeaderValue};
use reqwest::Url;
use rugstop_contract::{meta, rpc};
use rugstop_guard::{Guard, Verdict};
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use super::ProxyState;
use super::exchange::Exchange;
use crate::http::events::Event;
use crate::http::late::LateReplies;
use crate::locked;

const MAX_BACKLOG: usize = 16;
const REPLAY_BYTES: usize = 256 << 10;
pub(super) const SUBSCRIPTION: [&str; 3] = ["params", "_meta", meta::SUBSCRIPTION_ID];

pub(super) type Peers = HashMap<String, (Arc<Peer>, Instant)>;

pub(super) struct Peer {
    pub(super) caller: String,
    /// It has no session. Several programs that look alike may be behind it, whose ids can collide.
    pub(super) is_stateless: bool,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) guard: Guard,
    /// The server's own id for the session.
    pub(super) session: Option<HeaderValue>,
    /// The client's last, for the requests that the guard makes itself.
    pub(super) version: Option<HeaderValue>,
    /// Where the older transport takes messages.
    pub(super) endpoint: Option<Url>,
    /// The exchange that each open request came in.
    pub(super) waiting: HashMap<Value, Sender<Turn>>,
    /// The streams that the client has opened for news, the newest last.
    pub(super) listeners: Vec<Sender<Turn>>,
    pub(super) backlog: VecDeque<Vec<u8>>,
    /// What became of the last replies that had an event id. A guard takes a reply once, and a resumed stream repeats it.
    replayable: VecDeque<(String, Vec<Event>)>,
    pub(super) aliases: u64,
    /// The server has told the guard that the session is over, and the client has yet to hear it.
    pub(super) is_expired: bool,
    pub(super) late: LateReplies,
    /// The server has refused a standalone stream.
    pub(super) has_no_stream: bool,
}

pub(super) enum Turn {
    ToClient(Vec<u8>),
    ToServer(Vec<u8>),
    Cancelled,
}

impl Peer {
    pub(super) fn new(guard: Guard, caller: &str, is_stateless: bool) -> Arc<Self> {
        let (session, version, endpoint, waiting, listeners, backlog, replayable, aliases) = Default::default();
        let state = State {
            guard,
            session,
            version,
            endpoint,
            waiting,
            listeners,
            backlog,
            replayable,
            aliases,
            is_expired: false,
            late: LateReplies::default(),
            has_no_stream: false,
        };
        Arc::new(Self { caller: caller.to_owned(), is_stateless, state: Mutex::new(state) })
    }

    pub(super) fn consult(self: &Arc<Self>, proxy: &Arc<ProxyState>, ask: impl FnOnce(&mut Guard) -> Verdict) {
        let mut state = locked(&self.state);
        let Verdict { to_client, to_server, .. } = ask(&mut state.guard);
        state.guard.record_results();
        to_client.into_iter().for_each(|line| self.tell(&mut state, line));
        to_server.into_iter().for_each(|line| self.forward(proxy, &state, line));
    }

    /// For a line that did not come up in the exchange that it is for.
    pub(super) fn tell(&self, state: &mut State, line: Vec<u8>) {
        state.listeners.retain(|listener| !listener.is_closed());
        let own = addressee(&line).and_then(|id| state.waiting.get(&id));
        let is_news = !self.is_stateless && rpc::reply_id(&line).is_none();
        let listener = state.listeners.last().filter(|_| is_news || state.endpoint.is_some());
        match own.or(listener).or(state.waiting.values().next().filter(|_| is_news)) {
            Some(exchange) => drop(exchange.try_send(Turn::ToClient(line))),
            None if is_news && state.backlog.len() < MAX_BACKLOG && !state.backlog.contains(&line) => {
                state.backlog.push_back(line)
            }
            None => {}
        }
    }

    /// A call that was held goes on in its own exchange. What the guard says itself gets one without a client.
    pub(super) fn forward(self: &Arc<Self>, proxy: &Arc<ProxyState>, state: &State, line: Vec<u8>) {
        if let Some(exchange) = rpc::request_id(&line).and_then(|id| state.waiting.get(&id)) {
            return drop(exchange.try_send(Turn::ToServer(line)));
        }
        let headers =
            HeaderMap::from_iter(state.version.clone().map(|version| (crate::http::mirror::VERSION, version)));
        tokio::spawn(Exchange::new(proxy, self, headers).run_alone(line));
    }
}

impl State {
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
