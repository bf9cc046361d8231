//! Makes a remote server look like a local one: lines go in and lines come out, over whichever transport it speaks.

mod receiving;

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Bytes;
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
use crate::http::mirror::{VERSION, stateless_version};
use crate::http::{Cause, HttpError};
use crate::locked;
use crate::upstream::{Answer, Body, SESSION, Upstream};

/// How long later messages wait for one that must come first.
const IN_ORDER: Duration = Duration::from_secs(30);
/// The same for a notification or a reply, which a server only has to acknowledge.
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(5);
/// How long sending one of those may go on after that.
const DELIVERY: Duration = Duration::from_secs(120);
const GOODBYE: Duration = Duration::from_secs(1);
/// A server may ask its questions on the standalone stream, and drops them if that is not open yet. The wait is short,
/// since some servers send no headers before their first event.
const HEAD_START: Duration = Duration::from_millis(250);
const AT_ONCE: usize = 256;
/// So many attempts in a row to resume a reply's stream may bring nothing.
const RESUMPTIONS: u32 = 3;
const OWN_GREETING: &str = "rugstop-renewal";

pub(crate) enum Incoming {
    Line(Vec<u8>),
    /// The request with this id will get no reply.
    Lost(Value, HttpError),
    End,
}

pub(crate) struct Bridge {
    upstream: Arc<Upstream>,
    out: mpsc::Sender<Incoming>,
    state: Mutex<State>,
    renewal: tokio::sync::Mutex<()>,
    room: Semaphore,
    is_input_closed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The session's id and the revision.
    headers: HeaderMap,
    is_stateless: bool,
    /// Where the older transport takes messages.
    endpoint: Option<Url>,
    /// The client's `initialize`, to open a new session with once this one has expired.
    greeting: Option<Value>,
    is_expired: bool,
    listener: Option<AbortHandle>,
    late: LateReplies,
    open: HashMap<Value, Open>,
}

struct Open {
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
        let (state, renewal, is_input_closed) = Default::default();
        let bridge = Arc::new(Self {
            upstream: upstream.clone(),
            out,
            state,
            renewal,
            room: Semaphore::new(AT_ONCE),
            is_input_closed,
        });
        let own = bridge.clone();
        crate::http::runtime().map_err(io::Error::other)?.spawn(async move {
            while let Some(line) = lines.recv().await {
                for line in rpc::split(Side::Client, line, &own.upstream.limits) {
                    drop(timeout(IN_ORDER, own.take(line.into())).await);
                }
            }
            own.is_input_closed.store(true, Ordering::Relaxed);
        });
        Ok((bridge, Input(input, Vec::new()), incoming))
    }

    /// The client has said all, and has had all its replies.
    pub(crate) fn is_done(&self) -> bool {
        self.is_input_closed.load(Ordering::Relaxed)
            && locked(&self.state).open.values().all(|open| open.method == "subscriptions/listen")
    }

    /// Ends the session, so that the server need not keep it.
    pub(crate) fn close(self: &Arc<Self>) {
        let (Ok(runtime), state, out) =
            (crate::http::runtime(), std::mem::take(&mut *locked(&self.state)), self.out.clone())
        else {
            return;
        };
        state.listener.iter().for_each(AbortHandle::abort);
        if state.headers.contains_key(SESSION) {
            runtime.block_on(async {
                drop(timeout(GOODBYE, self.upstream.send(Method::DELETE, None, state.headers, Bytes::new())).await)
            });
        }
        runtime.spawn(async move { out.send(Incoming::End).await.is_ok() });
    }

    /// Returns once the next message may go. Only requests other than the greeting overlap.
    fn take(self: &Arc<Self>, line: Bytes) -> BoxFuture<'_, ()> {
        async move {
            let message = json::parse(&line, Limits::MAX_NESTING).unwrap_or_default();
            let method = message["method"].as_str().unwrap_or_default().to_owned();
            let Some(id) = rpc::request_id(&line) else { return self.tell(&method, &message, line).await };
            let (ending, mut ended) = watch::channel(());
            let (own, mut greeted) = (self.clone(), (method == "initialize").then(|| ended.clone()));
            locked(&self.state).open.insert(id.clone(), Open { method, ending });
            tokio::spawn(async move {
                let mut asking = std::pin::pin!(own.ask(&id, &message, line));
                tokio::select! {
                    result = &mut asking => if let Err(http_error) = result { own.lose(&id, http_error).await },
                    // A stream that is read to its end leaves its connection for the next request.
                    change = ended.changed() => if change.is_err() { drop(timeout(GOODBYE, asking).await) },
                }
            });
            if let Some(greeted) = &mut greeted {
                drop(greeted.changed().await);
            }
        }
        .boxed()
    }

    /// For a notification or a reply.
    async fn tell(self: &Arc<Self>, method: &str, message: &Value, line: Bytes) {
        if method == "notifications/cancelled" {
            let mut state = locked(&self.state);
            state.open.remove(&message["params"]["requestId"]).map(|open| open.ending.send(()));
            // There, hanging up is the cancellation.
            if state.is_stateless {
                return;
            }
        }
        if method.is_empty() {
            locked(&self.state).late.answered(&message["id"], Instant::now());
        }
        let (own, message) = (self.clone(), message.clone());
        let sending = tokio::spawn(async move { drop(timeout(DELIVERY, own.post(&message, line)).await) });
        drop(timeout(ACKNOWLEDGEMENT, sending).await);
        if method == "notifications/initialized" && locked(&self.state).endpoint.is_none() {
            let (opening, opened) = oneshot::channel();
            let listener = tokio::spawn(self.clone().listen(opening)).abort_handle();
            locked(&self.state).listener.replace(listener).inspect(AbortHandle::abort);
            drop(timeout(HEAD_START, opened).await);
        }
    }

    async fn post(&self, message: &Value, line: Bytes) -> Result<Answer, HttpError> {
        let (endpoint, headers) = {
            let mut state = locked(&self.state);
            if let Some(version) = stateless_version(message).and_then(|version| HeaderValue::try_from(version).ok()) {
                (state.headers, state.is_stateless) = (HeaderMap::from_iter([(VERSION, version)]), true);
            }
            let mut headers = state.headers.clone();
            if state.is_stateless {
                locked(&self.upstream.mirror).set(&mut headers, message);
            }
            (state.endpoint.clone(), headers)
        };
        self.upstream.send(Method::POST, endpoint.as_ref(), headers, line).await
    }

    /// Success means that the reply will come on the older transport's stream.
    async fn ask(self: &Arc<Self>, id: &Value, message: &Value, line: Bytes) -> Result<(), HttpError> {
        let _turn = self.room.acquire().await;
        let mut answer = if message["method"] == "initialize" {
            self.greet(message, line).await?
        } else {
            self.post_in_session(message, line).await?
        };
        if answer.status.is_success() && locked(&self.state).endpoint.is_some() {
            return Ok(());
        }
        if let Some(body) = answer.take_message(Some(id))? {
            self.hear_all(body, false).await;
        }
        let mut events = match answer.body {
            Body::Events(events) => events,
            Body::Whole(_) if answer.status == 202 => return Err(self.wait_for_late_reply(id).await),
            Body::Whole(_) => return Err(Cause::Foreign.into()),
        };
        let (mut position, mut fruitless) = (Position::default(), 0);
        loop {
            let earlier = position.last_id.clone();
            let http_error = self.follow(&mut events, &mut position).await;
            fruitless = if position.last_id == earlier { fruitless + 1 } else { 0 };
            let can_resume = position.last_id.is_some()
                && fruitless < RESUMPTIONS
                && !matches!(http_error.cause, Cause::TooLarge(_));
            if !can_resume || {
                let state = locked(&self.state);
                state.is_stateless || !state.open.contains_key(id)
            } {
                return Err(http_error);
            }
            sleep(position.retry.unwrap_or(Duration::from_millis(500))).await;
            events = self.stream(&position).await?.ok_or(http_error)?;
        }
    }

    /// Returns once the request has ended, or no reply can be expected on the standalone stream.
    async fn wait_for_late_reply(&self, id: &Value) -> HttpError {
        let accepted = Instant::now();
        let may_come = || {
            let state = locked(&self.state);
            let is_listening = state.listener.as_ref().is_some_and(|listener| !listener.is_finished());
            is_listening && state.open.contains_key(id) && !state.late.is_overdue(accepted, Instant::now())
        };
        while may_come() {
            sleep(late::TICK).await;
        }
        Cause::Unanswered.into()
    }

    /// Finds out which transport the server speaks, as the specification says.
    async fn greet(self: &Arc<Self>, message: &Value, line: Bytes) -> Result<Answer, HttpError> {
        let had_endpoint = {
            let mut state = locked(&self.state);
            state.listener.take().inspect(AbortHandle::abort);
            (state.headers, state.is_stateless, state.greeting) = (HeaderMap::new(), false, Some(message.clone()));
            state.late = LateReplies::default();
            state.endpoint.take().is_some()
        };
        let expects_sse = self.upstream.expects_sse || had_endpoint;
        if expects_sse {
            self.open_old_transport().await?;
        }
        let mut answer = self.post(message, line.clone()).await?;
        let is_modern_error = answer.error()["code"].as_i64().is_some_and(|code| (-32022..=-32020).contains(&code));
        if matches!(answer.status.as_u16(), 400 | 404 | 405)
            && !is_modern_error
            && !expects_sse
            && self.open_old_transport().await?
        {
            answer = self.post(message, line).await?;
        }
        let session = answer.headers.get(SESSION).filter(|_| answer.status.is_success());
        locked(&self.state).headers.extend(session.map(|id| (SESSION, id.clone())));
        Ok(answer)
    }

    async fn open_old_transport(self: &Arc<Self>) -> Result<bool, HttpError> {
        let opening = async {
            let Some(mut events) = self.stream(&Position::default()).await? else { return Ok(None) };
            while let Some(event) = events.next().await? {
                if let (Some("endpoint"), Some(data)) = (event.name.as_deref(), &event.data) {
                    return Ok(Some((self.upstream.endpoint(data)?, events)));
                }
            }
            Ok::<_, HttpError>(None)
        };
        let Some((endpoint, mut events)) = timeout(IN_ORDER / 3, opening).await.unwrap_or(Ok(None))? else {
            return Ok(false);
        };
        let (own, mut state) = (self.clone(), locked(&self.state));
        let listening = tokio::spawn(async move {
            let http_error = own.follow(&mut events, &mut Position::default()).await;
            let waiting: Vec<_> = {
                let mut state = locked(&own.state);
                state.is_expired = true;
                state.open.keys().cloned().collect()
            };
            for id in waiting {
                let cause =
                    if let Cause::TooLarge(limit) = http_error.cause { Cause::TooLarge(limit) } else { Cause::Dropped };
                own.lose(&id, cause.into()).await;
            }
        });
        (state.endpoint, state.listener) = (Some(endpoint), Some(listening.abort_handle()));
        Ok(true)
    }

    /// A local client cannot know that its session has expired, so a new one is opened for it.
    async fn post_in_session(self: &Arc<Self>, message: &Value, line: Bytes) -> Result<Answer, HttpError> {
        let mut may_repeat =
            message["method"].as_str().is_some_and(|method| method.ends_with("/list") || method == "ping");
        let was_list = may_repeat;
        loop {
            self.renew().await?;
            let session = locked(&self.state).headers.get(SESSION).cloned();
            let answer = self.post(message, line.clone()).await?;
            if !answer.ends_session(&message["id"]) || session.is_none() || (was_list && !may_repeat) {
                return Ok(answer);
            }
            let mut state = locked(&self.state);
            state.is_expired |= state.headers.get(SESSION) == session.as_ref();
            if !std::mem::take(&mut may_repeat) {
                return Err(Cause::Expired.into());
            }
        }
    }

    async fn renew(self: &Arc<Self>) -> Result<(), HttpError> {
        let _turn = self.renewal.lock().await;
        let Some(mut greeting) =
            Some(locked(&self.state)).filter(|state| state.is_expired).and_then(|state| state.greeting.clone())
        else {
            return Ok(());
        };
        greeting["id"] = OWN_GREETING.into();
        drop(timeout(IN_ORDER, self.take(json::compact(&greeting).into())).await);
        if locked(&self.state).is_expired {
            return Err(Cause::Unreachable.with("it ended the session, and opens no new one"));
        }
        self.take(json::compact(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).into()).await;
        // The server may be another by now, so the guard must look again.
        let change = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
        self.hear_all(json::compact(&change), false).await;
        Ok(())
    }
}
