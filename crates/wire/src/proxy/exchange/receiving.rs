//! What an exchange does with the server's answers and events.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::stream::FuturesUnordered;
use hyper::StatusCode;
use hyper::header::{ALLOW, RETRY_AFTER};
use rugstop_guard::{LineAction, ParsedLine, Side, Verdict};
use serde_json::Value;

use super::{Exchange, Piece};
use crate::http::events::{Event, Events};
use crate::http::{Cause, HttpError, random_token};
use crate::locked;
use crate::proxy::peer::State;
use crate::proxy::replies::{self, INVALID_REQUEST};
use crate::proxy::routes::ENDPOINT;
use crate::upstream::{Answer, Body, LAST_EVENT, SESSION};

impl Exchange {
    pub(super) fn read(&mut self, id: Option<Value>, mut events: Box<Events>) {
        self.pieces.push(async move { Piece::Event(id, events.next().await, events) }.boxed());
    }

    pub(super) fn answered(&mut self, id: Option<Value>, mut answer: Answer) {
        let (peer, error) = (self.peer.clone(), answer.error());
        let mut state = locked(&peer.state);
        if answer.status.is_success() && !peer.is_stateless && state.session.is_none() {
            state.session = answer.headers.remove(SESSION);
        }
        self.status = Some(answer.status);
        let is_guards = state.session.is_some() && self.awaited.is_empty();
        state.is_expired |= is_guards && id.as_ref().is_some_and(|id| answer.ends_session(id));
        let passed = [RETRY_AFTER, ALLOW].map(|name| Some((name.clone(), answer.headers.get(name)?.clone())));
        let credentials = &self.proxy.upstream.credentials;
        self.passed_back
            .extend(passed.into_iter().flatten().filter(|(_, value)| !credentials.are_in(value.as_bytes())));
        // The guard has promised to announce approvals, also where the server has nothing to announce.
        let stands_in = answer.status == 405
            && self.listens == Some(true)
            && !self.headers.contains_key(LAST_EVENT)
            && state.guard.enforces();
        self.is_stream |= stands_in || matches!(answer.body, Body::Events(_));
        if self.is_stream && self.listens.is_some() {
            // A resumed stream is one request's, and ends with its reply.
            let place = if self.headers.contains_key(LAST_EVENT) { 0 } else { state.listeners.len() };
            state.listeners.insert(place, self.address.clone());
            self.ready.extend(state.backlog.drain(..).map(Event::of));
        }
        if self.listens == Some(true) && !self.headers.contains_key(LAST_EVENT) {
            state.has_no_stream = answer.status == 405;
        }
        if stands_in {
            return;
        } else if answer.status.is_success() && state.endpoint.is_some() {
            // The reply comes on the client's own stream.
            return self.let_go(&mut state);
        }
        drop(state);
        match (answer.take_message(id.as_ref()), answer.body) {
            (_, Body::Events(events)) => self.read(id, events),
            (Ok(message), _) => {
                if let Some(line) = message {
                    self.hear(Event::of(line));
                }
                match id {
                    Some(id) if answer.status == 202 => {
                        self.accepted.push((id, Instant::now()));
                        self.give_up_on_overdue();
                    }
                    Some(id) => self.ended(Some(id), Cause::Foreign.into()),
                    None => {}
                }
            }
            (Err(http_error), _) if id.is_none() => {
                let code = error["code"].as_i64().unwrap_or(INVALID_REQUEST);
                self.ready.push_back(Event::of(replies::error_line(None, code, &http_error.for_client())));
            }
            (Err(http_error), _) => self.ended(id, http_error),
        }
    }

    /// A reply to a request that got HTTP 202 comes on the client's standalone stream, and from there to this mailbox.
    pub(super) fn give_up_on_overdue(&mut self) {
        let overdue: Vec<_> = {
            let state = locked(&self.peer.state);
            let has_no_stream = self.peer.is_stateless || state.has_no_stream;
            let is_overdue =
                |(_, time): &mut (Value, Instant)| has_no_stream || state.late.is_overdue(*time, Instant::now());
            self.accepted.extract_if(.., is_overdue).collect()
        };
        for (id, _) in overdue {
            self.ended(Some(id), Cause::Unanswered.into());
        }
    }

    /// One of the server's answers is over.
    pub(super) fn ended(&mut self, id: Option<Value>, http_error: HttpError) {
        let peer = self.peer.clone();
        let mut state = locked(&peer.state);
        // With the server's 401, the client would try to sign in to the proxy.
        let failure = self.status.filter(|status| !status.is_success()).unwrap_or(StatusCode::BAD_GATEWAY);
        match id {
            Some(id) if !self.unanswered.contains(&id) => {}
            Some(_) if self.is_resumable && !self.awaited.is_empty() && matches!(http_error.cause, Cause::Dropped) => {
                self.let_go(&mut state)
            }
            Some(id) => {
                self.status = Some(failure);
                let verdict =
                    state.guard.give_up(&id, &http_error.for_client(), &http_error.to_string(), Instant::now());
                self.dispatch(&mut state, verdict.to_client, verdict.to_server);
            }
            None if self.is_stream => {
                if self.listens.take().is_some() {
                    state.late.stream_ended(Instant::now());
                }
            }
            None => self.refuse(failure, None, &http_error.for_client()),
        }
    }

    pub(super) fn hear(&mut self, mut event: Event) {
        let (peer, limits) = (self.peer.clone(), self.proxy.upstream.limits);
        let upstream = self.proxy.upstream.clone();
        let credentials = &upstream.credentials;
        event.id.take_if(|id| credentials.are_in(id.as_bytes()));
        self.is_resumable |= event.id.is_some() && !peer.is_stateless;
        let line = event.take_message();
        let all = line.map(|line| credentials.scrubbed_lines(line)).unwrap_or_default();
        let parsed: Vec<_> = all.iter().map(|line| ParsedLine::line(Side::Server, line, &limits)).collect();
        let mut state = locked(&peer.state);
        if let Some(events) =
            event.id.as_deref().filter(|_| self.listens.is_some() && !all.is_empty()).and_then(|id| state.replay(id))
        {
            return self.ready.extend(events);
        } else if event.name.as_deref() == Some("endpoint") && self.listens == Some(false) && self.old_session.is_none()
        {
            return self.take_endpoint(state, &event.data.unwrap_or_default());
        }
        let (start, mut has_reply) = (self.ready.len(), false);
        for (parsed, line) in parsed.into_iter().zip(&all) {
            let answered = parsed.answered().cloned();
            if let Some(message) = parsed.sole().filter(|_| self.listens.is_some()) {
                state.late.parsed(message, Instant::now());
            }
            has_reply |= answered.is_some();
            self.unanswered.retain(|id| Some(id) != answered.as_ref());
            for tool in parsed.sole().and_then(|reply| reply["result"]["tools"].as_array()).into_iter().flatten() {
                locked(&self.proxy.upstream.mirror).learn(tool);
            }
            let Verdict { action, mut to_client, to_server } = state.guard.judge(parsed, Instant::now());
            to_client.splice(..0, (action == LineAction::Pass).then(|| line.clone()));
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

    /// Without this, the client would post its messages past the proxy.
    fn take_endpoint(&mut self, mut state: std::sync::MutexGuard<State>, data: &[u8]) {
        let Some((endpoint, session)) = self.proxy.upstream.endpoint(data).ok().zip(random_token().ok()) else {
            (self.pieces, self.listens) = (FuturesUnordered::new(), None);
            return;
        };
        state.endpoint = Some(endpoint);
        drop(state);
        self.proxy.keep(session.clone(), self.peer.clone());
        self.ready
            .push_back(Event { name: Some("endpoint".to_owned()), ..Event::of(format!("{ENDPOINT}{session}").into()) });
        self.old_session = Some(session);
    }
}
