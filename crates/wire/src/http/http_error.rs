//! Why a request got no reply.

use std::error::Error;
use std::fmt;

use rugstop_contract::{Identity, Limits};

use super::Challenge;

#[derive(Debug)]
pub(crate) struct HttpError {
    pub(crate) cause: Cause,
    /// For people only, since the server can have written it.
    detail: String,
}

/// Its words go to the model, so none of them is the server's.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("cannot connect to the server")]
    Unreachable,
    #[error("the server's certificate is not trusted, so nothing was sent")]
    Untrusted,
    #[error("the server ended the TLS handshake; it may want a client certificate, or another one")]
    Unwelcome,
    #[error("the server's {} is not the pinned one, so nothing was sent", .0.subject())]
    Identity(Identity),
    #[error(
        "the connection dropped before the server had answered; the request may have been carried out, and was not repeated"
    )]
    Dropped,
    #[error(
        "the server stopped in the middle of its answer; the request may have been carried out, and was not repeated"
    )]
    Stalled,
    #[error(
        "the server accepted the request (HTTP 202) and sent no reply; the request may have been carried out, and was not repeated"
    )]
    Unanswered,
    #[error(
        "a proxy without a token uses neither the user's sign-in nor the vault; restart it with --token-file or RUGSTOP_TOKEN"
    )]
    NotLent,
    #[error("sign-in needed{}", if .0.wants_more { ", with more permissions" } else { "" })]
    SignIn(Box<Challenge>),
    #[error("the server refused the credentials in the configured headers (HTTP {0})")]
    Credentials(u16),
    #[error("the server is limiting requests (HTTP 429); try again {}", .0.map_or("later".to_owned(), |seconds| format!("in {seconds} s")))]
    Busy(Option<u64>),
    #[error("the server answered with HTTP {0}{rest}", rest = if *.0 >= 500 { "; the request may have been carried out, and was not repeated" } else { "" })]
    Status(u16),
    #[error("the server points to another address, which is not followed")]
    Moved,
    #[error("the server had ended the session, and did not take the request; try again")]
    Expired,
    #[error("the server's answer is not MCP; check the URL")]
    Foreign,
    #[error("the server sent a message larger than the limit of {} MiB (`message-mib` under [limits] in rugstop.toml)", .0 / Limits::MIB)]
    TooLarge(usize),
}

impl Cause {
    pub(crate) fn with(self, detail: impl Into<String>) -> HttpError {
        HttpError { cause: self, detail: detail.into() }
    }
}

impl HttpError {
    /// What the client is told.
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
            root.downcast_ref::<std::io::Error>().and_then(|io| Some(io.get_ref()? as _)).or(root.source())
        {
            root = inner;
        }
        match root.downcast_ref::<rustls::Error>() {
            Some(rustls::Error::InvalidCertificate(_)) => {
                Cause::Untrusted.with(format!("{root}; --ca-file names a CA of your own, and --pin key trusts one key"))
            }
            Some(rustls::Error::AlertReceived(_)) => Cause::Unwelcome.with(format!("{root}; --client-cert names one")),
            Some(rustls::Error::InvalidMessage(_)) => Cause::Unreachable.with("it does not speak TLS on this port"),
            _ if error.is_connect() || error.is_builder() => Cause::Unreachable.with(root.to_string()),
            _ => Cause::Dropped.with(root.to_string()),
        }
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}{}", self.cause, if self.detail.is_empty() { "" } else { ": " }, self.detail)
    }
}
