//! What an exchange does with the server's answers and events.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::stream::FuturesUnordered;
use hyper::StatusCode;
use hyper::header::{ALLOW, RETRY_AFTER};
use rugstop_guard::{LineAction, ParsedLine, Side, Verdict};
use serde_json::Value;

use super::{Exchange, FromServer};
use crate::http::events::{Event, EventStream};
use crate::http::{Cause, HttpError, random_token};
use crate::proxy::SSE_ENDPOINT;
use crate::proxy::peer::PeerState;
use crate::proxy::replies::{self, INVALID_REQUEST};
use crate::upstream::{Body, HttpResponse, LAST_EVENT, SESSION};

impl Exchange {
    pub(super) fn read(&mut self, id: Option<Value>, mut events: Box<EventStream>) {
        self.in_flight.push(async move { FromServer::Event(id, events.next().await, events) }.boxed());
    }

    pub(super) fn answered(&mut self, id: Option<Value>, mut answer: HttpResponse) {
        let (peer, rpc_error) = (self.peer.clone(), answer.error());
        let mut state = peer.state.lock();
        if answer.status.is_success() && !peer.is_stateless && state.session.is_none() {
            state.session = answer.headers.remove(SESSION);
        }
        self.status = Some(answer.status);
        let is_guard_request = state.session.is_some() && self.awaited.is_empty();
        state.is_expired |= is_guard_request && id.as_ref().is_some_and(|id| answer.ends_session(id));
        let passed = [RETRY_AFTER, ALLOW].map(|name| Some((name.clone(), answer.headers.get(name)?.clone())));
        let credentials = &self.proxy.upstream.credentials;
        self.response_headers
            .extend(passed.into_iter().flatten().filter(|(_, value)| !credentials.are_in(value.as_bytes())));
        // The guard has promised to announce approvals, also where the server has nothing to announce.
        let emulates_stream = answer.status == 405
            && self.listens == Some(true)
            && !self.headers.contains_key(LAST_EVENT)
            && state.guard.enforces();
        self.is_stream |= emulates_stream || matches!(answer.body, Body::Stream(_));
        if self.is_stream && self.listens.is_some() {
            // A resumed stream is one request's, and ends with its reply.
            let place = if self.headers.contains_key(LAST_EVENT) { 0 } else { state.listeners.len() };
            state.listeners.insert(place, self.sender.clone());
            self.ready.extend(state.backlog.drain(..).map(Event::message));
        }
        if self.listens == Some(true) && !self.headers.contains_key(LAST_EVENT) {
            state.has_no_stream = answer.status == 405;
        }
        if emulates_stream {
            return;
        } else if answer.status.is_success() && state.endpoint.is_some() {
            // The reply comes on the client's own stream.
            return self.stop_awaiting(&mut state);
        }
        drop(state);
        match (answer.take_message(id.as_ref()), answer.body) {
            (_, Body::Stream(events)) => self.read(id, events),
            (Ok(message), _) => {
                if let Some(line) = message {
                    self.receive_event(Event::message(line));
                }
                match id {
                    Some(id) if answer.status == 202 => {
                        self.accepted.push((id, Instant::now()));
                        self.give_up_on_overdue();
                    }
                    Some(id) => self.ended(Some(id), Cause::NotMcp.into()),
                    None => {}
                }
            }
            (Err(error), _) if id.is_none() => {
                let code = rpc_error["code"].as_i64().unwrap_or(INVALID_REQUEST);
                self.ready.push_back(Event::message(replies::error_line(None, code, &error.for_client())));
            }
            (Err(error), _) => self.ended(id, error),
        }
    }

    /// A reply to a request that got HTTP 202 comes on the client's standalone stream, and from there to this mailbox.
    pub(super) fn give_up_on_overdue(&mut self) {
        let overdue: Vec<_> = {
            let state = self.peer.state.lock();
            let has_no_stream = self.peer.is_stateless || state.has_no_stream;
            let is_overdue = |(id, time): &mut (Value, Instant)| {
                has_no_stream || state.late.is_overdue(*time, self.progress_tokens.get(id), Instant::now())
            };
            self.accepted.extract_if(.., is_overdue).collect()
        };
        for (id, _) in overdue {
            self.ended(Some(id), Cause::Unanswered.into());
        }
    }

    /// Handles the end or failure of one of the server's responses.
    pub(super) fn ended(&mut self, id: Option<Value>, error: HttpError) {
        let peer = self.peer.clone();
        let mut state = peer.state.lock();
        // With the server's 401, the client would try to sign in to the proxy.
        let failure = self.status.filter(|status| !status.is_success()).unwrap_or(StatusCode::BAD_GATEWAY);
        match id {
            Some(id) if !self.unanswered.contains(&id) => {}
            Some(_) if self.is_resumable && !self.awaited.is_empty() && matches!(error.cause, Cause::Dropped) => {
                self.stop_awaiting(&mut state)
            }
            Some(id) => {
                self.status = Some(failure);
                let verdict = state.guard.give_up(&id, &error.for_client(), &error.to_string(), Instant::now());
                self.dispatch(&mut state, verdict.to_client, verdict.to_server);
            }
            None if self.is_stream => {
                if self.listens.take().is_some() {
                    state.late.stream_ended(Instant::now());
                }
            }
            None => self.refuse(failure, None, &error.for_client()),
        }
    }

    pub(super) fn receive_event(&mut self, mut event: Event) {
        let (peer, limits) = (self.peer.clone(), self.proxy.upstream.limits);
        let upstream = self.proxy.upstream.clone();
        let credentials = &upstream.credentials;
        event.id.take_if(|id| credentials.are_in(id.as_bytes()));
        self.is_resumable |= event.id.is_some() && !peer.is_stateless;
        let line = event.take_message();
        let all = line.map(|line| credentials.scrubbed_lines(line)).unwrap_or_default();
        let parsed: Vec<_> = all.iter().map(|line| ParsedLine::line(Side::Server, line, &limits)).collect();
        let mut state = peer.state.lock();
        let replayed_id = event.id.as_deref().filter(|_| self.listens.is_some() && !all.is_empty());
        if let Some(events) = replayed_id.and_then(|id| state.replay(id)) {
            return self.ready.extend(events);
        }
        if event.name.as_deref() == Some("endpoint") && self.listens == Some(false) && self.sse_session.is_none() {
            return self.take_endpoint(state, &event.data.unwrap_or_default());
        }
        let (start, mut has_reply) = (self.ready.len(), false);
        for (parsed, line) in parsed.into_iter().zip(&all) {
            let answered = parsed.answered().cloned();
            if let Some(message) = parsed.sole().filter(|_| self.listens.is_some()) {
                state.late.note_message(message, Instant::now());
            }
            has_reply |= answered.is_some();
            self.unanswered.retain(|id| Some(id) != answered.as_ref());
            for tool in parsed.sole().and_then(|reply| reply["result"]["tools"].as_array()).into_iter().flatten() {
                self.proxy.upstream.mcp_headers.lock().learn(tool);
            }
            let Verdict { action, mut to_client, to_server } = state.guard.judge(parsed, Instant::now());
            if action == LineAction::Pass {
                to_client.insert(0, line.clone());
            }
            self.dispatch(&mut state, to_client, to_server);
        }
        // Whatever became of the message, the client needs its place in the stream. An event of another name goes unread.
        let comment = event.comment.map(|comment| state.guard.vault().scrub(&credentials.scrub(&comment)).into_owned());
        let is_priming = all.is_empty() && event.data.is_some() && event.name.is_none_or(|name| name == "message");
        let frame = Event { comment, name: None, data: is_priming.then(Vec::new), ..event };
        match self.ready.range_mut(start..).next_back() {
            Some(last) => (last.id, last.retry) = (frame.id.clone(), frame.retry),
            None if frame.comment.is_some() || frame.id.is_some() || frame.retry.is_some() => {
                self.ready.push_back(frame.clone())
            }
            None => {}
        }
        if let Some(id) = frame.id.filter(|_| has_reply && !peer.is_stateless) {
            state.remember(id, self.ready.range(start..).cloned().collect());
        }
    }

    /// Replaces the server's `endpoint` event, or the client would post its messages past the proxy.
    fn take_endpoint(&mut self, mut state: parking_lot::MutexGuard<PeerState>, data: &[u8]) {
        let Some((endpoint, session)) = self.proxy.upstream.endpoint(data).ok().zip(random_token().ok()) else {
            (self.in_flight, self.listens) = (FuturesUnordered::new(), None);
            return;
        };
        state.endpoint = Some(endpoint);
        drop(state);
        self.proxy.keep(session.clone(), self.peer.clone());
        self.ready.push_back(Event {
            name: Some("endpoint".to_owned()),
            ..Event::message(format!("{SSE_ENDPOINT}{session}").into())
        });
        self.sse_session = Some(session);
    }
}
