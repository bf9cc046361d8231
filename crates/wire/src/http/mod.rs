//! HTTP as a client: of remote servers, and of the endpoints that a user names.

mod challenge;
pub(crate) mod credentials;
pub(crate) mod events;
mod http_error;
pub(crate) mod late;
pub(crate) mod listening;
pub(crate) mod mirror;
pub(crate) mod tls;

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

pub use challenge::Challenge;
pub use http_error::Cause;
pub(crate) use http_error::HttpError;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{ClientBuilder, Response, Url};
use rugstop_contract::{Trust, json};
use tokio::runtime::{Builder, Runtime};

pub(crate) const JSON: &str = "application/json";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// After this much silence, a body that is whole or does not matter is no longer waited for.
const PAUSE: Duration = Duration::from_secs(2);
/// After this much, a body that has begun will not go on.
const STALL: Duration = Duration::from_secs(15);
/// For everything but a server's own messages.
pub(crate) const MAX_REPLY_BYTES: usize = 1 << 20;

/// Started at its first use, so a guard of a local server never has one.
pub(crate) fn runtime() -> Result<&'static Runtime, String> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(4);
        Builder::new_multi_thread().worker_threads(workers).thread_stack_size(crate::STACK_BYTES).enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| format!("cannot start threads: {error}"))
}

/// The error does not repeat the text, whose path, query or user can hold a secret.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "expected a URL that starts with http:// or https://".to_owned())
}

/// The parts of a URL that may be keys, for taking them out of what its server says.
pub fn secret_parts(url: &Url) -> impl Iterator<Item = &str> {
    let values = url.query().into_iter().flat_map(|query| query.split('&')).filter_map(|pair| pair.rsplit('=').next());
    values.chain(url.path().split('/')).chain([url.username()]).chain(url.password()).filter(|part| part.len() >= 8)
}

pub(crate) fn address_of(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(|host| host == "localhost" || address_of(host).is_some_and(|own| own.is_loopback()))
}

/// Follows no redirect, repeats nothing, and unpacks gzip and deflate as they are read.
/// The usual proxy variables apply beyond this machine.
pub(crate) fn client(url: &Url, tls: rustls::ClientConfig) -> ClientBuilder {
    let builder = reqwest::Client::builder()
        .use_preconfigured_tls(tls)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .user_agent(concat!("rugstop/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // Below the five seconds after which Node and uvicorn close an idle connection under a request.
        .pool_idle_timeout(Duration::from_secs(4));
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// The limit applies to the unpacked bytes.
pub(crate) async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, HttpError> {
    let is_needed = response.status().is_success() && response.status() != 202;
    let (mut body, mut silence) = (Vec::new(), Duration::ZERO);
    loop {
        let chunk = match tokio::time::timeout(PAUSE, response.chunk()).await {
            Ok(Ok(Some(chunk))) => chunk,
            Ok(Ok(None)) => return Ok(body),
            // Some servers leave the connection open, and Python's close TLS without notice. JSON shows its own end.
            _ if !is_needed || json::span(&body, &[]).is_some() => return Ok(body),
            Ok(Err(error)) => return Err(error.into()),
            // A slow tool may send its headers first, and white space while it works.
            Err(_) if silence + PAUSE >= STALL && !body.trim_ascii().is_empty() => return Err(Cause::Stalled.into()),
            Err(_) => {
                silence += PAUSE;
                continue;
            }
        };
        silence = Duration::ZERO;
        if body.len() + chunk.len() > limit {
            return Err(Cause::TooLarge(limit).into());
        }
        body.extend_from_slice(&chunk);
    }
}

/// Posts JSON to a judge or a webhook, and returns the status and the body.
pub fn post(url: &Url, token: Option<&str>, json: Vec<u8>, timeout: Duration) -> Result<(u16, Vec<u8>), String> {
    if token.is_some() && url.scheme() == "http" && !is_loopback(url) {
        return Err("a key is not sent over plain HTTP to another machine; use https://".to_owned());
    }
    let tls = tls::client_config(url, &Trust::default(), true)?.0;
    let exchange = async {
        let request = client(url, tls).timeout(timeout).build()?.post(url.clone()).header(CONTENT_TYPE, JSON);
        let response = token.into_iter().fold(request, |request, token| request.bearer_auth(token));
        let response = response.body(json).send().await?;
        Ok((response.status().as_u16(), read_body(response, MAX_REPLY_BYTES).await?))
    };
    runtime()?.block_on(exchange).map_err(|http_error: HttpError| http_error.to_string())
}

/// Reads a package index's page, and returns the status and the body.
pub fn get(url: &Url, accept: &str, timeout: Duration) -> Result<(u16, Vec<u8>), String> {
    let tls = tls::client_config(url, &Trust::default(), true)?.0;
    let exchange = async {
        let response =
            client(url, tls).timeout(timeout).build()?.get(url.clone()).header(ACCEPT, accept).send().await?;
        Ok((response.status().as_u16(), read_body(response, 64 * MAX_REPLY_BYTES).await?))
    };
    runtime()?.block_on(exchange).map_err(|http_error: HttpError| http_error.to_string())
}

/// Text that nobody can guess.
pub(crate) fn random_token() -> Result<String, String> {
    use base64::Engine;
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|_| "the system gives no random numbers")?;
    Ok(base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
