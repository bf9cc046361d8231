//! Makes a remote server look like a local one: lines go in and lines come out, over whichever transport it speaks.

mod receiving;

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Bytes;
use parking_lot::Mutex;
use receiving::Position;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, Url};
use rugstop_contract::rpc::{self, Side};
use rugstop_contract::{Limits, json};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::http::late::{self, LateReplies};
use crate::http::mcp_headers::{VERSION, stateless_version};
use crate::http::{Cause, HttpError, runtime};
use crate::upstream::{Body, HttpResponse, SESSION, Upstream};

/// How long later messages wait for one that must come first.
const ORDER_TIMEOUT: Duration = Duration::from_secs(30);
/// The same for a notification or a reply, which a server only has to acknowledge.
const ACK_TIMEOUT: Duration = Duration::from_secs(5);
/// How long sending one of those may go on after that.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// A server may ask its questions on the standalone stream, and drops them if that is not open yet. The wait is short,
/// since some servers send no headers before their first event.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_REQUESTS: usize = 256;
/// How many attempts in a row to resume a reply's stream may bring nothing new.
const MAX_RESUMPTIONS: u32 = 3;
const RENEWAL_ID: &str = "rugstop-renewal";

/// What a bridge delivers from the server.
pub(crate) enum Incoming {
    Line(Vec<u8>),
    /// The request with this id will get no reply.
    Lost(Value, HttpError),
    End,
}

/// A session with a remote server, which turns lines into HTTP requests and responses into lines.
pub(crate) struct Bridge {
    upstream: Arc<Upstream>,
    out: mpsc::Sender<Incoming>,
    state: Mutex<State>,
    renewal: tokio::sync::Mutex<()>,
    request_slots: Semaphore,
    is_input_closed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The session's id and the revision.
    headers: HeaderMap,
    is_stateless: bool,
    /// Where messages are posted, on the older HTTP+SSE transport.
    endpoint: Option<Url>,
    /// The client's `initialize`, to open a new session with once this one has expired.
    initialize_request: Option<Value>,
    is_expired: bool,
    listener: Option<AbortHandle>,
    late: LateReplies,
    pending: HashMap<Value, PendingRequest>,
}

impl State {
    /// Stops the task that reads the standalone stream, and keeps this one in its place.
    fn set_listener(&mut self, listener: Option<AbortHandle>) {
        if let Some(earlier) = std::mem::replace(&mut self.listener, listener) {
            earlier.abort();
        }
    }
}

struct PendingRequest {
    method: String,
    /// Dropped when the request has its reply, and set when it is cancelled.
    ending: watch::Sender<()>,
}

/// Takes lines for the server, and waits while the bridge is busy.
pub(crate) struct Input(mpsc::Sender<Vec<u8>>, Vec<u8>);

impl Write for Input {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.extend_from_slice(bytes);
        if bytes.ends_with(b"\n") {
            self.0.blocking_send(std::mem::take(&mut self.1)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Bridge {
    pub(crate) fn start(upstream: &Arc<Upstream>) -> io::Result<(Arc<Self>, Input, mpsc::Receiver<Incoming>)> {
        let ((input, mut lines), (out, incoming)) = (mpsc::channel(1), mpsc::channel(1));
        let bridge = Arc::new(Self {
            upstream: upstream.clone(),
            out,
            state: Mutex::default(),
            renewal: tokio::sync::Mutex::default(),
            request_slots: Semaphore::new(MAX_REQUESTS),
            is_input_closed: AtomicBool::new(false),
        });
        let started = bridge.clone();
        runtime().map_err(io::Error::other)?.spawn(async move {
            while let Some(line) = lines.recv().await {
                for line in rpc::split(Side::Client, line, &bridge.upstream.limits) {
                    drop(timeout(ORDER_TIMEOUT, bridge.send_line(line.into())).await);
                }
            }
            bridge.is_input_closed.store(true, Ordering::Relaxed);
        });
        Ok((started, Input(input, Vec::new()), incoming))
    }

    /// Whether the client has closed its input, and every request has its reply.
    pub(crate) fn is_done(&self) -> bool {
        self.is_input_closed.load(Ordering::Relaxed)
            && self.state.lock().pending.values().all(|request| request.method == "subscriptions/listen")
    }

    /// Ends the session, so that the server need not keep it.
    pub(crate) fn close(self: &Arc<Self>) {
        let Ok(runtime) = runtime() else { return };
        let mut state = std::mem::take(&mut *self.state.lock());
        state.set_listener(None);
        if state.headers.contains_key(SESSION) {
            let ending = self.upstream.send(Method::DELETE, None, state.headers, Bytes::new());
            drop(runtime.block_on(async { timeout(CLOSE_TIMEOUT, ending).await }));
        }
        let out = self.out.clone();
        runtime.spawn(async move { out.send(Incoming::End).await.is_ok() });
    }

    /// Sends a line, and returns once the next may go. Only requests other than `initialize` overlap.
    fn send_line(self: &Arc<Self>, line: Bytes) -> BoxFuture<'_, ()> {
        async move {
            let message = json::parse(&line, Limits::MAX_NESTING).unwrap_or_default();
            let method = message["method"].as_str().unwrap_or_default().to_owned();
            let Some(id) = rpc::request_id(&line) else { return self.send_one_way(&method, &message, line).await };
            let (ending, mut ended) = watch::channel(());
            let (bridge, mut initialized) = (self.clone(), (method == "initialize").then(|| ended.clone()));
            self.state.lock().pending.insert(id.clone(), PendingRequest { method, ending });
            tokio::spawn(async move {
                let mut request = std::pin::pin!(bridge.send_request(&id, &message, line));
                tokio::select! {
                    result = &mut request => if let Err(error) = result { bridge.fail_request(&id, error).await },
                    // A stream that is read to its end leaves its connection for the next request.
                    change = ended.changed() => if change.is_err() { drop(timeout(CLOSE_TIMEOUT, request).await) },
                }
            });
            if let Some(initialized) = &mut initialized {
                drop(initialized.changed().await);
            }
        }
        .boxed()
    }

    /// Sends a notification or a reply.
    async fn send_one_way(self: &Arc<Self>, method: &str, message: &Value, line: Bytes) {
        if method == "notifications/cancelled" {
            let mut state = self.state.lock();
            if let Some(request) = state.pending.remove(&message["params"]["requestId"]) {
                _ = request.ending.send(());
            }
            // In the stateless revision, closing the connection is the cancellation.
            if state.is_stateless {
                return;
            }
        }
        if method.is_empty() {
            self.state.lock().late.note_client_reply(&message["id"], Instant::now());
        }
        let (bridge, message) = (self.clone(), message.clone());
        let sending = tokio::spawn(async move { drop(timeout(DELIVERY_TIMEOUT, bridge.post(&message, line)).await) });
        drop(timeout(ACK_TIMEOUT, sending).await);
        if method == "notifications/initialized" && self.state.lock().endpoint.is_none() {
            let (opening, opened) = oneshot::channel();
            let listener = tokio::spawn(self.clone().listen(opening)).abort_handle();
            self.state.lock().set_listener(Some(listener));
            drop(timeout(HEAD_START, opened).await);
        }
    }

    async fn post(&self, message: &Value, line: Bytes) -> Result<HttpResponse, HttpError> {
        let (endpoint, headers) = {
            let mut state = self.state.lock();
            if let Some(version) = stateless_version(message).and_then(|version| HeaderValue::try_from(version).ok()) {
                (state.headers, state.is_stateless) = (HeaderMap::from_iter([(VERSION, version)]), true);
            }
            let mut headers = state.headers.clone();
            if state.is_stateless {
                self.upstream.mcp_headers.lock().set(&mut headers, message);
            }
            (state.endpoint.clone(), headers)
        };
        self.upstream.send(Method::POST, endpoint.as_ref(), headers, line).await
    }

    /// Sends a request, and passes on what comes back. `Ok` means that the reply will come on the HTTP+SSE stream.
    async fn send_request(self: &Arc<Self>, id: &Value, message: &Value, line: Bytes) -> Result<(), HttpError> {
        let _permit = self.request_slots.acquire().await;
        let token = late::progress_token(&line);
        let mut answer = if message["method"] == "initialize" {
            self.initialize(message, line).await?
        } else {
            self.post_in_session(message, line).await?
        };
        if answer.status.is_success() && self.state.lock().endpoint.is_some() {
            return Ok(());
        }
        if let Some(body) = answer.take_message(Some(id))? {
            self.receive_body(body, false).await;
        }
        let mut events = match answer.body {
            Body::Stream(events) => events,
            Body::Whole(_) if answer.status == 202 => return Err(self.wait_for_late_reply(id, token.as_ref()).await),
            Body::Whole(_) => return Err(Cause::NotMcp.into()),
        };
        let (mut position, mut fruitless) = (Position::default(), 0);
        loop {
            let earlier = position.last_id.clone();
            let error = self.follow(&mut events, &mut position).await;
            fruitless = if position.last_id == earlier { fruitless + 1 } else { 0 };
            let can_resume =
                position.last_id.is_some() && fruitless < MAX_RESUMPTIONS && !matches!(error.cause, Cause::TooLarge(_));
            if !can_resume || self.state.lock().is_stateless || !self.state.lock().pending.contains_key(id) {
                return Err(error);
            }
            sleep(position.retry.unwrap_or(Duration::from_millis(500))).await;
            events = self.stream(&position).await?.ok_or(error)?;
        }
    }

    /// Returns once the request has ended, or no reply can be expected on the standalone stream.
    async fn wait_for_late_reply(&self, id: &Value, token: Option<&Value>) -> HttpError {
        let accepted = Instant::now();
        let may_come = || {
            let state = self.state.lock();
            let is_listening = state.listener.as_ref().is_some_and(|listener| !listener.is_finished());
            is_listening && state.pending.contains_key(id) && !state.late.is_overdue(accepted, token, Instant::now())
        };
        while may_come() {
            sleep(late::TICK).await;
        }
        Cause::Unanswered.into()
    }

    /// Finds out which transport the server speaks, as the specification says.
    async fn initialize(self: &Arc<Self>, message: &Value, line: Bytes) -> Result<HttpResponse, HttpError> {
        let had_endpoint = {
            let mut state = self.state.lock();
            state.set_listener(None);
            (state.headers, state.is_stateless, state.initialize_request) =
                (HeaderMap::new(), false, Some(message.clone()));
            state.late = LateReplies::default();
            state.endpoint.take().is_some()
        };
        let expects_sse = self.upstream.expects_sse || had_endpoint;
        if expects_sse {
            self.open_sse_transport().await?;
        }
        let mut answer = self.post(message, line.clone()).await?;
        let is_modern_error = answer.error()["code"].as_i64().is_some_and(|code| (-32022..=-32020).contains(&code));
        if matches!(answer.status.as_u16(), 400 | 404 | 405)
            && !is_modern_error
            && !expects_sse
            && self.open_sse_transport().await?
        {
            answer = self.post(message, line).await?;
        }
        if let Some(id) = answer.headers.get(SESSION).filter(|_| answer.status.is_success()) {
            self.state.lock().headers.insert(SESSION, id.clone());
        }
        Ok(answer)
    }

    async fn open_sse_transport(self: &Arc<Self>) -> Result<bool, HttpError> {
        let opening = async {
            let Some(mut events) = self.stream(&Position::default()).await? else { return Ok(None) };
            while let Some(event) = events.next().await? {
                if let (Some("endpoint"), Some(data)) = (event.name.as_deref(), &event.data) {
                    return Ok(Some((self.upstream.endpoint(data)?, events)));
                }
            }
            Ok::<_, HttpError>(None)
        };
        let Some((endpoint, mut events)) = timeout(ORDER_TIMEOUT / 3, opening).await.unwrap_or(Ok(None))? else {
            return Ok(false);
        };
        let (bridge, mut state) = (self.clone(), self.state.lock());
        let listening = tokio::spawn(async move {
            let error = bridge.follow(&mut events, &mut Position::default()).await;
            let waiting: Vec<_> = {
                let mut state = bridge.state.lock();
                state.is_expired = true;
                state.pending.keys().cloned().collect()
            };
            for id in waiting {
                let cause =
                    if let Cause::TooLarge(limit) = error.cause { Cause::TooLarge(limit) } else { Cause::Dropped };
                bridge.fail_request(&id, cause.into()).await;
            }
        });
        (state.endpoint, state.listener) = (Some(endpoint), Some(listening.abort_handle()));
        Ok(true)
    }

    /// A local client cannot know that its session has expired, so a new one is opened for it.
    async fn post_in_session(self: &Arc<Self>, message: &Value, line: Bytes) -> Result<HttpResponse, HttpError> {
        let mut may_repeat =
            message["method"].as_str().is_some_and(|method| method.ends_with("/list") || method == "ping");
        let was_list = may_repeat;
        loop {
            self.renew().await?;
            let session = self.state.lock().headers.get(SESSION).cloned();
            let answer = self.post(message, line.clone()).await?;
            if !answer.ends_session(&message["id"]) || session.is_none() || (was_list && !may_repeat) {
                return Ok(answer);
            }
            let mut state = self.state.lock();
            state.is_expired |= state.headers.get(SESSION) == session.as_ref();
            if !std::mem::take(&mut may_repeat) {
                return Err(Cause::SessionExpired.into());
            }
        }
    }

    async fn renew(self: &Arc<Self>) -> Result<(), HttpError> {
        let _permit = self.renewal.lock().await;
        if !self.state.lock().is_expired {
            return Ok(());
        }
        let Some(mut initialize_request) = self.state.lock().initialize_request.clone() else { return Ok(()) };
        initialize_request["id"] = RENEWAL_ID.into();
        drop(timeout(ORDER_TIMEOUT, self.send_line(json::compact(&initialize_request).into())).await);
        if self.state.lock().is_expired {
            return Err(Cause::Unreachable.with("it ended the session, and a new one could not be opened"));
        }
        self.send_line(json::compact(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).into()).await;
        // The server may have changed meanwhile, so the guard must list its tools again.
        let change = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
        self.receive_body(json::compact(&change), false).await;
        Ok(())
    }
}
