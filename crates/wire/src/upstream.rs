//! One remote server: every request to it goes through here, and gets its credentials here.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use hyper::body::Bytes;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, DATE, HeaderMap, HeaderName, HeaderValue, LOCATION,
    RETRY_AFTER,
};
use reqwest::{Client, Method, Request, Response, StatusCode, Url};
use rugstop_contract::{Limits, Remote, Trust, json, rpc, text};
use rugstop_inspect::secrets;
use serde_json::{Value, json};

use crate::http::credentials::Credentials;
use crate::http::events::EventStream;
use crate::http::mcp_headers::McpHeaders;
use crate::http::tls::{self, SeenCertificate, Verifier};
use crate::http::{self, Cause, Challenge, ClientError, HttpError, JSON, MAX_REPLY_BYTES};
use crate::oauth::{TokenStore, Tokens};

pub(crate) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// The HTTP client for one remote server, with its credentials and TLS settings.
pub struct Upstream {
    pub(crate) url: Url,
    pub(crate) trust: Trust,
    pub(crate) limits: Limits,
    pub(crate) expects_sse: bool,
    pub(crate) mcp_headers: Mutex<McpHeaders>,
    /// Every message of the server's goes through this before anything else reads it.
    pub(crate) credentials: Credentials,
    client: Client,
    verifier: Arc<Verifier>,
    headers: HeaderMap,
    tokens: Option<Tokens>,
    withholds_sign_in: AtomicBool,
    /// Many servers redirect `/mcp` to `/mcp/`, or the other way.
    alternate_url: Url,
    uses_alternate_url: AtomicBool,
}

/// A server's HTTP response.
pub(crate) struct HttpResponse {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
}

/// The body of a response: read to its end, or still streaming.
pub(crate) enum Body {
    Whole(Vec<u8>),
    Stream(Box<EventStream>),
}

impl Upstream {
    /// Connects to nothing yet. A configured `Authorization` header wins over the sign-in in `token_store`.
    pub fn new(
        remote: &Remote,
        limits: Limits,
        token_store: Option<Arc<dyn TokenStore>>,
    ) -> Result<Arc<Self>, ClientError> {
        let (url, trust) = (http::parse_url(&remote.url)?, remote.trust.clone());
        if url.scheme() == "http" && trust.pin.is_some() {
            return Err(ClientError::PinNeedsHttps);
        } else if http::is_cleartext(&url) && !trust.allows_http {
            return Err(ClientError::ServerOverHttp);
        }
        let mut headers = HeaderMap::new();
        let password = url.password().or((!url.username().is_empty()).then_some(""));
        let unescaped = |part| percent_decode_str(part).decode_utf8_lossy();
        let password = password.map(|password| http::basic_auth(&unescaped(url.username()), &unescaped(password)));
        let credentials = Credentials::new(remote, &url, password.as_deref(), limits);
        let password = password.map(|value| (AUTHORIZATION.to_string(), value));
        for (name, value) in password.into_iter().chain(remote.headers.clone()) {
            let header =
                HeaderName::try_from(name.trim()).ok().zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok());
            let (name, mut value) =
                header.ok_or_else(|| ClientError::InvalidHeader(text::shorten(&name, 40).into_owned()))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        // The client names the encodings that it can unpack.
        headers.remove(ACCEPT_ENCODING);
        let (tls, verifier) = tls::client_config(&url, &trust, false)?;
        let client = http::client(&url, tls).build().map_err(HttpError::from)?;
        let mut alternate_url = url.clone();
        alternate_url.set_path(&url.path().strip_suffix('/').map_or(format!("{}/", url.path()), str::to_owned));
        let tokens = token_store.filter(|_| !headers.contains_key(AUTHORIZATION)).map(|store| Tokens { store });
        Ok(Arc::new(Self {
            url,
            trust,
            limits,
            expects_sse: remote.expects_sse,
            mcp_headers: Mutex::default(),
            credentials,
            client,
            verifier,
            headers,
            tokens,
            withholds_sign_in: AtomicBool::new(false),
            alternate_url,
            uses_alternate_url: AtomicBool::new(false),
        }))
    }

    /// Fetches the identity for a pin that has no value yet. The handshake is broken off, so nothing is sent.
    pub fn identify(&self) -> Result<SeenCertificate, ClientError> {
        let attempt = http::runtime()?.block_on(async { self.client.head(self.url.clone()).send().await });
        match (self.verifier.unpinned(), attempt) {
            (Some(seen), _) => Ok(seen),
            (None, Err(error)) => Err(HttpError::from(error).into()),
            (None, Ok(_)) => Err(ClientError::NoCertificate),
        }
    }

    /// Whether a request would carry anything that says who the user is.
    pub(crate) fn has_credentials(&self) -> bool {
        self.credentials.are_configured || self.tokens.as_ref().is_some_and(Tokens::is_signed_in)
    }

    /// For a proxy that anyone may use: if the user signs in later, requests fail and do not carry that token.
    pub(crate) fn withhold_sign_in(&self) {
        self.withholds_sign_in.store(true, Ordering::Relaxed);
    }

    /// The URL in an `endpoint` event of the HTTP+SSE transport, which must be on the same origin.
    pub(crate) fn endpoint(&self, data: &[u8]) -> Result<Url, HttpError> {
        let url = self.url.join(String::from_utf8_lossy(data).trim()).ok();
        url.filter(|url| url.origin() == self.url.origin())
            .ok_or_else(|| Cause::Redirected.with("its `endpoint` is on another host"))
    }

    /// Sends a request. It is repeated only after a 401 for an old token, or a redirect for a trailing slash.
    pub(crate) async fn send(
        &self,
        method: Method,
        endpoint: Option<&Url>,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<HttpResponse, HttpError> {
        headers.extend(self.headers.clone());
        let accepted = if method == Method::GET { EVENT_STREAM } else { "application/json, text/event-stream" };
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static(accepted));
        if method == Method::POST {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        }
        let mut token = self.token(None).await?;
        let (mut may_renew, mut may_switch_url) = (token.is_some(), endpoint.is_none());
        loop {
            let uses_alternate_url = self.uses_alternate_url.load(Ordering::Relaxed);
            let [url, other] =
                if uses_alternate_url { [&self.alternate_url, &self.url] } else { [&self.url, &self.alternate_url] };
            let mut request = Request::new(method.clone(), endpoint.unwrap_or(url).clone());
            *request.headers_mut() = headers.clone();
            *request.body_mut() = (method == Method::POST).then(|| body.clone().into());
            if let Some(Ok(value)) = token.as_ref().map(|token| HeaderValue::try_from(format!("Bearer {token}"))) {
                request.headers_mut().insert(AUTHORIZATION, value);
            }
            let response = self.client.execute(request).await.map_err(|error| match self.verifier.unpinned() {
                Some(seen) if error.is_connect() => Cause::Identity(seen.identity.clone())
                    .with(format!("it shows {}", seen.identity.to_string().trim_start_matches("key:"))),
                _ => error.into(),
            })?;
            let location = response.headers().get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
            match (response.status().as_u16(), location) {
                (307 | 308, Some(to))
                    if to.host() == other.host()
                        && to.path() == other.path()
                        && std::mem::take(&mut may_switch_url) =>
                {
                    self.uses_alternate_url.store(!uses_alternate_url, Ordering::Relaxed);
                }
                (300..=399, Some(to)) => {
                    let to = to.origin().ascii_serialization() + to.path();
                    let to = secrets::redact_setting("", &self.credentials.scrub(&to));
                    return Err(Cause::Redirected.with(format!("if {to} is right, use that URL")));
                }
                (401, _) if std::mem::take(&mut may_renew) => match self.token(token.clone()).await? {
                    Some(fresh) if token.as_ref() != Some(&fresh) => token = Some(fresh),
                    _ => return self.answer(response).await,
                },
                _ => return self.answer(response).await,
            }
        }
    }

    async fn token(&self, refused: Option<String>) -> Result<Option<String>, HttpError> {
        let Some(tokens) = &self.tokens else { return Ok(None) };
        match tokens.get(refused, &self.url, &self.trust, &self.credentials).await? {
            Some(_) if self.withholds_sign_in.load(Ordering::Relaxed) => Err(Cause::ProxyNeedsToken.into()),
            token => Ok(token),
        }
    }

    async fn answer(&self, response: Response) -> Result<HttpResponse, HttpError> {
        let (status, headers) = (response.status(), response.headers().clone());
        let challenge =
            matches!(status.as_u16(), 401 | 403).then(|| Challenge::parse(&headers, response.remote_addr()));
        if let Some(challenge) = challenge.filter(|challenge| status == 401 || challenge.needs_more_scopes) {
            if self.headers.contains_key(AUTHORIZATION) {
                return Err(Cause::Credentials(status.as_u16()).into());
            } else if let Some(tokens) = self.tokens.as_ref().filter(|_| challenge.needs_more_scopes) {
                tokens.add_scopes(challenge.scopes.clone()).await;
            }
            return Err(Cause::SignIn(challenge.into()).into());
        }
        let kind = http::header_text(&headers, CONTENT_TYPE);
        let is_bare = status == 202 && response.content_length() == Some(0);
        let body = if status.is_success() && !is_bare && kind.to_ascii_lowercase().starts_with(EVENT_STREAM) {
            Body::Stream(EventStream::new(response, self.limits.message_bytes).into())
        } else if status.is_success() {
            Body::Whole(http::read_body(response, self.limits.message_bytes).await?)
        } else {
            let body = http::read_body(response, MAX_REPLY_BYTES).await.unwrap_or_default();
            // The body may be quoted in an error message.
            Body::Whole(self.credentials.scrub_line(rpc::line_of(body)))
        };
        Ok(HttpResponse { status, headers, body })
    }
}

impl HttpResponse {
    /// The JSON-RPC error in the body of a refusal, if there is one.
    pub(crate) fn error(&self) -> Value {
        let Body::Whole(body) = &self.body else { return Value::Null };
        let body = (!self.status.is_success()).then(|| json::parse_message(body, &Limits::default()).ok()).flatten();
        body.map(|mut body| body.get_mut("error").map(Value::take).unwrap_or_default())
            .filter(|error| error["code"].is_i64())
            .unwrap_or_default()
    }

    /// Whether the session has expired. The official example servers say that with 400 instead of 404.
    /// An error that replies to this very request is about something else, unless it mentions the session.
    pub(crate) fn ends_session(&self, id: &Value) -> bool {
        let (error, Body::Whole(body)) = (self.error(), &self.body) else { return false };
        let is_reply = !error.is_null() && rpc::reply_id(body).as_ref() == Some(id);
        let names_session = error["message"].as_str().is_some_and(|said| said.to_lowercase().contains("session"));
        let code = error["code"].as_i64();
        ((self.status == 404 && code != Some(-32601)) || (self.status == 400 && code == Some(-32000)))
            && (!is_reply || names_session)
    }

    /// The message or batch in a whole body. A refusal is the reply to the request, though it may not name its id.
    pub(crate) fn take_message(&mut self, id: Option<&Value>) -> Result<Option<Vec<u8>>, HttpError> {
        let (error, status) = (self.error(), self.status.as_u16());
        let Body::Whole(body) = &mut self.body else { return Ok(None) };
        let line = rpc::line_of(std::mem::take(body));
        match id {
            _ if status == 429 => Err(Cause::RateLimited(self.seconds_to_wait()).into()),
            _ if self.status.is_success() && (id.is_none() || status == 202) && !json::is_meant_as_message(&line) => {
                Ok(None)
            }
            _ if self.status.is_success() && matches!(line.trim_ascii_start().first(), Some(b'{' | b'[')) => {
                Ok(Some(line))
            }
            _ if self.status.is_success() => Err(Cause::NotMcp.into()),
            Some(id) if !error.is_null() && status != 403 && rpc::reply_id(&line).as_ref() == Some(id) => {
                Ok(Some(line))
            }
            Some(id) if !error.is_null() && status != 403 && status < 500 => {
                Ok(Some(rpc::line_of(json::compact(&json!({ "jsonrpc": "2.0", "id": id, "error": error })))))
            }
            _ => Err(Cause::Status(status).with(error["message"].as_str().unwrap_or_default().replace('\n', " "))),
        }
    }

    /// `Retry-After` holds seconds or a date. A date counts from the server's own clock, if it gives that.
    fn seconds_to_wait(&self) -> Option<u64> {
        let text = |name| http::header_text(&self.headers, name);
        let date = |name| httpdate::parse_http_date(text(name)).ok();
        text(RETRY_AFTER).parse::<u32>().ok().map(u64::from).or_else(|| {
            let now = date(DATE).unwrap_or_else(SystemTime::now);
            Some(date(RETRY_AFTER)?.duration_since(now).unwrap_or_default().as_secs())
        })
    }
}
