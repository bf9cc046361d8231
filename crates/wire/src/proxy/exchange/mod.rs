//! One HTTP request of a client's, with all that goes to the server and comes back for it.

mod receiving;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hyper::header::HeaderMap;
use hyper::{Method, StatusCode};
use rugstop_contract::{Limits, json, meta, rpc};
use rugstop_guard::{LineAction, ParsedLine, Side, Verdict};
use serde_json::Value;
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::ProxyState;
use super::peer::{Peer, SUBSCRIPTION, State, Turn, addressee};
use super::replies::{self, INVALID_REQUEST, Reply};
use crate::http::events::{Event, Events};
use crate::http::mirror::{VERSION, stateless_version};
use crate::http::{Cause, HttpError, late};
use crate::locked;
use crate::upstream::{Answer, SESSION};

const MAILBOX: usize = 1024;

pub(super) struct Exchange {
    proxy: Arc<ProxyState>,
    peer: Arc<Peer>,
    /// Those of the client's that go on.
    headers: HeaderMap,
    address: Sender<Turn>,
    mailbox: Receiver<Turn>,
    /// The requests that the client waits for, by the id that the guard knows and the client's own.
    awaited: Vec<(Value, Value)>,
    /// The requests that the server has yet to answer.
    unanswered: Vec<Value>,
    /// Those of them that got HTTP 202, and when.
    accepted: Vec<(Value, Instant)>,
    pieces: FuturesUnordered<BoxFuture<'static, Piece>>,
    ready: VecDeque<Event>,
    status: Option<StatusCode>,
    passed_back: HeaderMap,
    is_stream: bool,
    /// It is a GET, and for a session.
    listens: Option<bool>,
    /// The client can fetch the rest with `Last-Event-ID`.
    is_resumable: bool,
    /// The older transport's session, which ends with this stream.
    old_session: Option<String>,
}

/// Each has the request that it came for.
enum Piece {
    Answer(Option<Value>, Result<Answer, HttpError>),
    Event(Option<Value>, Result<Option<Event>, HttpError>, Box<Events>),
}

impl Exchange {
    pub(super) fn new(proxy: &Arc<ProxyState>, peer: &Arc<Peer>, headers: HeaderMap) -> Self {
        let (address, mailbox) = mpsc::channel(MAILBOX);
        let (awaited, unanswered, pieces, ready, status, passed_back, is_stream, listens, is_resumable, old_session) =
            Default::default();
        Self {
            proxy: proxy.clone(),
            peer: peer.clone(),
            headers,
            address,
            mailbox,
            awaited,
            unanswered,
            accepted: Vec::new(),
            pieces,
            ready,
            status,
            passed_back,
            is_stream,
            listens,
            is_resumable,
            old_session,
        }
    }

    pub(super) fn take_from_client(&mut self, parsed: ParsedLine, line: &[u8]) {
        let (peer, limits, mut renamed) = (self.peer.clone(), self.proxy.upstream.limits, None);
        let message = parsed.sole().unwrap_or(&Value::Null);
        // Hanging up cancels there, and the id could be another program's.
        if peer.is_stateless && message["method"] == "notifications/cancelled" {
            return;
        }
        let mut state = locked(&peer.state);
        state.version = self.headers.get(VERSION).cloned().or(state.version.take());
        if message.get("method").is_none() {
            state.late.answered(&message["id"], Instant::now());
        }
        let id =
            message.get("id").filter(|id| !id.is_null() && message["method"].is_string() && state.endpoint.is_none());
        match id.cloned().map(|id| (state.waiting.contains_key(&id), id)) {
            Some((true, _)) if !peer.is_stateless => {
                return self.refuse(StatusCode::BAD_REQUEST, id, "This id belongs to a request that is still open.");
            }
            Some((is_taken, own)) => {
                state.aliases += 1;
                let id = if is_taken { format!("rugstop-alias-{}", state.aliases).into() } else { own.clone() };
                is_taken.then(|| rpc::replace(renamed.insert(line.to_vec()), &["id"], &id));
                state.waiting.insert(id.clone(), self.address.clone());
                self.awaited.push((id, own));
            }
            None => {}
        }
        let cancelled =
            (message["method"] == "notifications/cancelled").then(|| message["params"]["requestId"].clone());
        let (parsed, line) =
            renamed.as_ref().map_or((parsed, line), |line| (ParsedLine::line(Side::Client, line, &limits), line));
        let Verdict { action, to_client, to_server } = state.guard.judge(parsed, Instant::now());
        cancelled.and_then(|id| state.waiting.get(&id)).map(|exchange| exchange.try_send(Turn::Cancelled));
        match action {
            LineAction::Pass => self.post(&state, line.to_vec(), false),
            LineAction::Divert => self.refuse(StatusCode::BAD_REQUEST, None, "The body is empty."),
            LineAction::Stop => {}
        }
        self.dispatch(&mut state, to_client, to_server);
    }

    /// For a GET or a DELETE.
    pub(super) fn open(&mut self, method: Method, has_session: bool) {
        let peer = self.peer.clone();
        let state = locked(&peer.state);
        self.listens = (method == Method::GET).then_some(has_session);
        if method == Method::DELETE && has_session && state.session.is_none() {
            self.status = Some(StatusCode::OK);
        } else {
            self.send(&state, method, self.headers.clone(), Vec::new());
        }
    }

    /// Waits only until it is known whether the answer is a stream.
    pub(super) async fn respond(mut self, is_batch: bool) -> Reply {
        while !self.is_stream && self.step().await {}
        let (passed_back, is_stream) = (std::mem::take(&mut self.passed_back), self.is_stream);
        let mut bodies =
            Vec::from_iter(self.ready.iter_mut().filter(|_| !is_stream).filter_map(|event| event.data.take()));
        let status = self.status.filter(|status| *status != StatusCode::ACCEPTED);
        let status = status.unwrap_or(if bodies.is_empty() { StatusCode::ACCEPTED } else { StatusCode::OK });
        let mut reply = match bodies.len() {
            _ if is_stream => replies::streamed(self),
            1.. if is_batch => replies::whole(status, [b"[", &bodies.join(&b',')[..], b"]"].concat()),
            _ => replies::whole(status, bodies.pop().unwrap_or_default()),
        };
        reply.headers_mut().extend(passed_back);
        reply
    }

    pub(super) async fn next(&mut self) -> Option<Event> {
        while self.ready.is_empty() && self.step().await {}
        self.ready.pop_front()
    }

    /// For a message of the guard's own, whose answer is the guard's too.
    pub(super) fn run_alone(mut self, line: Vec<u8>) -> BoxFuture<'static, ()> {
        async move {
            self.post(&locked(&self.peer.clone().state), line, true);
            while self.next().await.is_some() {}
        }
        .boxed()
    }

    /// False once nothing more can come.
    async fn step(&mut self) -> bool {
        if self.pieces.is_empty() && self.awaited.is_empty() && !(self.is_stream && self.listens.is_some()) {
            return false;
        }
        let peer = self.peer.clone();
        tokio::select! {
            biased;
            Some(turn) = self.mailbox.recv() => match turn {
                Turn::ToClient(line) => self.emit(&mut locked(&peer.state), line),
                Turn::ToServer(line) => self.post(&locked(&peer.state), line, true),
                // The server never got it or has no answer open, so nothing else would end the wait.
                Turn::Cancelled if self.pieces.is_empty() => {
                    self.is_stream = true;
                    self.let_go(&mut locked(&peer.state));
                }
                Turn::Cancelled => {}
            },
            Some(piece) = self.pieces.next() => match piece {
                Piece::Answer(id, Ok(answer)) => self.answered(id, answer),
                Piece::Event(id, Ok(Some(event)), events) => {
                    self.read(id, events);
                    self.hear(event);
                }
                Piece::Event(id, Ok(None), _) => self.ended(id, Cause::Dropped.into()),
                Piece::Answer(id, Err(http_error)) | Piece::Event(id, Err(http_error), _) => self.ended(id, http_error),
            },
            () = tokio::time::sleep(late::TICK), if !self.accepted.is_empty() => self.give_up_on_overdue(),
        }
        true
    }

    /// `is_changed` says that the guard has had a part in the line, so that the headers may no longer mirror it.
    fn post(&mut self, state: &State, line: Vec<u8>, is_changed: bool) {
        let mut headers = self.headers.clone();
        let message = is_changed.then(|| json::parse(&line, Limits::MAX_NESTING).ok()).flatten();
        if let Some(message) =
            message.filter(|message| stateless_version(message).is_some() || headers.contains_key("mcp-method"))
        {
            locked(&self.proxy.upstream.mirror).set(&mut headers, &message);
        }
        self.send(state, Method::POST, headers, line);
    }

    fn send(&mut self, state: &State, method: Method, mut headers: HeaderMap, line: Vec<u8>) {
        headers.extend(state.session.clone().map(|id| (SESSION, id)));
        let (upstream, endpoint, id) = (self.proxy.upstream.clone(), state.endpoint.clone(), rpc::request_id(&line));
        self.unanswered.extend(id.clone());
        self.pieces.push(
            async move { Piece::Answer(id, upstream.send(method, endpoint.as_ref(), headers, line.into()).await) }
                .boxed(),
        );
    }

    fn dispatch(&mut self, state: &mut State, to_client: Vec<Vec<u8>>, to_server: Vec<Vec<u8>>) {
        state.guard.record_results();
        for line in to_client {
            let waiter = addressee(&line).and_then(|id| state.waiting.get(&id));
            let is_own = waiter.map(|exchange| exchange.same_channel(&self.address));
            if is_own.unwrap_or(!self.awaited.is_empty() || self.listens.is_some()) {
                self.emit(state, line);
            } else if is_own.is_none()
                && state.endpoint.is_none()
                && self.status.is_none()
                && json::span(&line, &["error"]).is_some()
            {
                // The guard's answer to a body that it could not read.
                self.status = Some(StatusCode::BAD_REQUEST);
                self.ready.push_back(Event::of(line));
            } else {
                self.peer.tell(state, line);
            }
        }
        to_server.into_iter().for_each(|line| self.peer.forward(&self.proxy, state, line));
    }

    fn emit(&mut self, state: &mut State, mut line: Vec<u8>) {
        let reply = rpc::reply_id(&line);
        let (is_reply, addressee) = (reply.is_some(), reply.or_else(|| rpc::id_at(&line, &SUBSCRIPTION)));
        if let Some(at) = self.awaited.iter().position(|(id, _)| Some(id) == addressee.as_ref()) {
            let (id, own) = &self.awaited[at];
            if id != own {
                let paths = [&["id"][..], &["result", "_meta", meta::SUBSCRIPTION_ID], &SUBSCRIPTION];
                paths[if is_reply { 0..2 } else { 2..3 }].iter().for_each(|path| rpc::replace(&mut line, path, own));
            }
            if is_reply {
                let (id, _) = self.awaited.swap_remove(at);
                state.waiting.remove(&id);
                self.unanswered.retain(|other| *other != id);
            }
        }
        self.is_stream |= !is_reply && json::span(&line, &["method"]).is_some();
        self.ready.push_back(Event::of(line));
    }

    fn refuse(&mut self, status: StatusCode, id: Option<&Value>, message: &str) {
        self.status = Some(status);
        self.ready.push_back(Event::of(replies::error_line(id, INVALID_REQUEST, message)));
    }

    /// The requests stay open, and their replies are no longer this exchange's.
    fn let_go(&mut self, state: &mut State) {
        self.unanswered.clear();
        self.awaited.drain(..).for_each(|(id, _)| drop(state.waiting.remove(&id)));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.listens.is_some() && self.is_stream {
            locked(&self.peer.state).late.stream_ended(Instant::now());
        }
        self.old_session.take().map(|session| locked(&self.proxy.peers).remove(&session));
        for (id, _) in self.awaited.drain(..) {
            locked(&self.peer.state).waiting.remove(&id);
            if !self.is_resumable {
                self.peer.consult(&self.proxy, |guard| guard.forget(&id));
            }
        }
    }
}
