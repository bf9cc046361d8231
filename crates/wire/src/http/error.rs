//! The errors of HTTP clients and listeners.

use std::error::Error;
use std::io;
use std::net::SocketAddr;

use rugstop_contract::{Identity, Limits};

use super::challenge::Challenge;
use super::tls::TlsError;

const NOT_REPEATED: &str = "the request may have been carried out, and was not repeated";

/// Text that is not an HTTP URL. The message leaves the text out, because a URL can hold a secret.
#[derive(Debug, thiserror::Error)]
#[error("expected a URL that starts with http:// or https://")]
pub struct InvalidUrl;

/// Something that the operating system did not provide.
#[derive(Debug, thiserror::Error)]
pub enum SystemError {
    #[error("cannot start threads: {0}")]
    Threads(&'static io::Error),
    #[error("the operating system provides no random numbers")]
    Random,
    #[error("cannot listen on {0}: {1}; choose another port with --port")]
    Listen(SocketAddr, io::Error),
}

/// Why an HTTP client could not be set up, or why its request failed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("it has a pin on its TLS identity, so its URL must start with https://")]
    PinNeedsHttps,
    #[error(
        "anyone on the network can read and change plain HTTP; use https://, or allow it with --allow-http or \
         `allow-http = true` in the server's settings"
    )]
    ServerOverHttp,
    #[error("a key is not sent over plain HTTP to another machine; use https://")]
    KeyOverHttp,
    #[error("the events would travel in the clear; use https://, or pass --allow-http")]
    EventsOverHttp,
    #[error("the header `{0}` has a character that HTTP headers do not allow")]
    InvalidHeader(String),
    #[error("the headers must have the form `name=value,name=value`")]
    InvalidHeaderList,
    #[error("the server showed no certificate to pin")]
    NoCertificate,
    #[error(transparent)]
    Url(#[from] InvalidUrl),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error(transparent)]
    System(#[from] SystemError),
}

/// Why a request got no reply.
#[derive(Debug, thiserror::Error)]
#[error("{cause}{}{detail}", if .detail.is_empty() { "" } else { ": " })]
pub struct HttpError {
    pub(crate) cause: Cause,
    /// Shown to people and never to the model, because the server may have written it.
    detail: String,
}

/// The kind of an [`HttpError`]. The model reads these messages, so they hold no text of the server's.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("cannot connect to the server")]
    Unreachable,
    #[error("the server's certificate is not trusted, so nothing was sent")]
    Untrusted,
    #[error("the server ended the TLS handshake; it may want a client certificate, or another one")]
    HandshakeRefused,
    #[error("the server's {} is not the pinned one, so nothing was sent", .0.subject())]
    Identity(Identity),
    #[error("the connection dropped before the server had answered; {NOT_REPEATED}")]
    Dropped,
    #[error("the server stopped in the middle of its answer; {NOT_REPEATED}")]
    Stalled,
    #[error("the server accepted the request (HTTP 202) and sent no reply; {NOT_REPEATED}")]
    Unanswered,
    #[error(
        "a proxy without a token uses neither the user's sign-in nor the vault; restart it with --token-file or RUGSTOP_TOKEN"
    )]
    ProxyNeedsToken,
    #[error("sign-in needed{}", if .0.needs_more_scopes { ", with more permissions" } else { "" })]
    SignIn(Box<Challenge>),
    #[error("the server refused the credentials in the configured headers (HTTP {0})")]
    Credentials(u16),
    #[error("the server is limiting requests (HTTP 429); try again {}", .0.map_or("later".to_owned(), |seconds| format!("in {seconds} s")))]
    RateLimited(Option<u64>),
    #[error("the server answered with HTTP {0}{rest}", rest = if *.0 >= 500 { format!("; {NOT_REPEATED}") } else { String::new() })]
    Status(u16),
    #[error("the server points to another address, which is not followed")]
    Redirected,
    #[error("the server had ended the session, and did not take the request; try again")]
    SessionExpired,
    #[error("the server's answer is not MCP; check the URL")]
    NotMcp,
    #[error(
        "the server compressed its answer with `{0}`, but rugstop reads only gzip and deflate; change that on the server"
    )]
    Encoding(&'static str),
    #[error("the server sent a message larger than the limit of {} MiB (`message-mib` under [limits] in rugstop.toml)", .0 / Limits::MIB)]
    TooLarge(usize),
}

impl Cause {
    pub(crate) fn with(self, detail: impl Into<String>) -> HttpError {
        HttpError { cause: self, detail: detail.into() }
    }
}

impl HttpError {
    /// The message for the MCP client, without any text of the server's.
    pub(crate) fn for_client(&self) -> String {
        let advice = if matches!(self.cause, Cause::SignIn(_)) { " Tell the user to run `rugstop login`." } else { "" };
        format!("rugstop: {}.{advice}", self.cause)
    }
}

impl From<Cause> for HttpError {
    fn from(cause: Cause) -> Self {
        cause.with("")
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let mut root: &(dyn Error + 'static) = &error;
        // An I/O error does not give what it wraps as its source.
        while let Some(inner) =
            root.downcast_ref::<io::Error>().and_then(|io| Some(io.get_ref()? as _)).or(root.source())
        {
            root = inner;
        }
        match root.downcast_ref::<rustls::Error>() {
            Some(rustls::Error::InvalidCertificate(_)) => Cause::Untrusted
                .with(format!("{root}; to trust your own CA pass --ca-file, or to trust this one key pass --pin key")),
            Some(rustls::Error::AlertReceived(_)) => {
                Cause::HandshakeRefused.with(format!("{root}; pass one with --client-cert"))
            }
            Some(rustls::Error::InvalidMessage(_)) => Cause::Unreachable.with("it does not speak TLS on this port"),
            _ if error.is_connect() || error.is_builder() => Cause::Unreachable.with(root.to_string()),
            _ => Cause::Dropped.with(root.to_string()),
        }
    }
}
