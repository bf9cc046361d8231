//! Follows the server's streams, and passes its messages on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::body::Bytes;
use reqwest::Method;
use reqwest::header::HeaderValue;
use rugstop_contract::json;
use rugstop_contract::rpc::{self, Side};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::{Bridge, Incoming, ORDER_TIMEOUT, RENEWAL_ID};
use crate::http::events::EventStream;
use crate::http::mcp_headers::VERSION;
use crate::http::{Cause, HttpError};
use crate::upstream::{Body, LAST_EVENT};

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(600);

/// Where a stream of events has got to.
#[derive(Default)]
pub(super) struct Position {
    pub(super) last_id: Option<HeaderValue>,
    pub(super) retry: Option<Duration>,
    /// The stream belongs to no request.
    is_standalone: bool,
}

impl Bridge {
    /// Reads the standalone stream, and reopens it for as long as the server offers one.
    pub(super) async fn listen(self: Arc<Self>, opening: oneshot::Sender<()>) {
        let mut position = Position { is_standalone: true, ..Position::default() };
        let (mut pause, mut opening) = (MIN_PAUSE, Some(opening));
        loop {
            let stream = self.stream(&position).await;
            drop(opening.take());
            match stream {
                Ok(Some(mut events)) => {
                    pause = MIN_PAUSE;
                    self.follow(&mut events, &mut position).await;
                    self.state.lock().late.stream_ended(Instant::now());
                }
                Ok(None) => return,
                Err(HttpError { cause: Cause::RateLimited(Some(seconds)), .. }) => {
                    pause = Duration::from_secs(seconds).clamp(MIN_PAUSE, MAX_PAUSE);
                }
                Err(_) => pause = ORDER_TIMEOUT.min(2 * pause),
            }
            sleep(pause.max(position.retry.unwrap_or_default())).await;
        }
    }

    /// `None` if the server has no stream to give.
    pub(super) async fn stream(&self, position: &Position) -> Result<Option<Box<EventStream>>, HttpError> {
        let mut headers = self.state.lock().headers.clone();
        headers.extend(position.last_id.clone().map(|id| (LAST_EVENT, id)));
        let mut answer = self.upstream.send(Method::GET, None, headers, Bytes::new()).await?;
        if answer.status == 429 || (answer.status.is_server_error() && answer.status != 501) {
            answer.take_message(None)?;
        }
        Ok(if let Body::Stream(events) = answer.body { Some(events) } else { None })
    }

    /// Passes on a stream's messages, and says how it ended.
    pub(super) async fn follow(&self, events: &mut EventStream, position: &mut Position) -> HttpError {
        loop {
            let mut event = match events.next().await {
                Ok(Some(event)) => event,
                ending => return ending.err().unwrap_or(Cause::Dropped.into()),
            };
            position.retry = event.retry.map(|wait| Duration::from_millis(wait.clamp(10, 600_000))).or(position.retry);
            position.last_id = event.id.as_ref().and_then(|id| id.try_into().ok()).or(position.last_id.take());
            if let Some(data) = event.take_message() {
                self.receive_body(data, position.is_standalone).await;
            }
        }
    }

    pub(super) async fn receive_body(&self, body: Vec<u8>, is_standalone: bool) {
        for line in self.upstream.credentials.scrubbed_lines(body) {
            self.receive_line(line, is_standalone).await;
        }
    }

    async fn receive_line(&self, mut line: Vec<u8>, is_standalone: bool) {
        // A request ends here just when the guard takes the line for its reply.
        let id = {
            let decoded = rpc::decode(Side::Server, &line, &self.upstream.limits);
            if let Some(message) = decoded.sole().filter(|_| is_standalone) {
                self.state.lock().late.note_message(message, Instant::now());
            }
            decoded.answered().cloned()
        };
        let method = id.as_ref().and_then(|id| Some(self.state.lock().pending.get(id)?.method.clone()));
        match method.as_deref() {
            Some("initialize") => {
                if let Some(Value::String(version)) = rpc::id_at(&line, &["result", "protocolVersion"]) {
                    let mut state = self.state.lock();
                    if let Ok(version) = HeaderValue::try_from(version) {
                        state.headers.insert(VERSION, version);
                    }
                    state.is_expired = false;
                }
            }
            Some("tools/list") if self.state.lock().is_stateless => {
                let mut reply = json::parse_message(&line, &self.upstream.limits).unwrap_or_default();
                if let Some(Value::Array(tools)) = reply.pointer_mut("/result/tools")
                    && tools.extract_if(.., |tool| !self.upstream.mcp_headers.lock().learn(tool)).count() > 0
                {
                    line = rpc::line_of(json::compact(&reply));
                }
            }
            _ => {}
        }
        self.deliver(id.as_ref(), Incoming::Line(line)).await;
    }

    pub(super) async fn fail_request(&self, id: &Value, error: HttpError) {
        if self.state.lock().pending.contains_key(id) {
            self.deliver(Some(id), Incoming::Lost(id.clone(), error)).await;
        }
    }

    /// Ends the request in the same step, so that nothing can come between the two.
    async fn deliver(&self, id: Option<&Value>, incoming: Incoming) {
        let place = self.out.reserve().await.ok().filter(|_| id.is_none_or(|id| id != RENEWAL_ID));
        let mut state = self.state.lock();
        if let Some(id) = id {
            state.pending.remove(id);
        }
        if let Some(place) = place {
            place.send(incoming);
        }
    }
}
