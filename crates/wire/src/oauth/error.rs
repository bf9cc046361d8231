//! The ways in which signing in, or renewing a token, can fail.

use std::time::Duration;

use crate::http::tls::TlsError;
use crate::http::{HttpError, InvalidUrl, SystemError};

/// Why a step of OAuth failed. Text from a server is shortened before it is put in here.
#[derive(Debug, thiserror::Error)]
pub enum OAuthError {
    #[error("the server names `{0}` for signing in, which is not a URL")]
    NotAUrl(String),
    #[error("the server points the sign-in to {0}, a private address, which is refused")]
    PrivateAddress(String),
    #[error("the server points the sign-in to {0}, over plain HTTP, which is refused")]
    PlainHttp(String),
    #[error("{origin}: {error}")]
    Request { origin: String, error: HttpError },
    #[error("the server's sign-in metadata is unavailable (HTTP {0}); try again later")]
    MetadataUnavailable(u16),
    #[error("the server's metadata names an issuer other than the server itself, which is refused")]
    NotItsOwnIssuer,
    #[error("the server asks for a token for `{0}`, which is not its own URL; that is refused")]
    WrongResource(String),
    #[error("the server names no authorization server")]
    NoIssuer,
    #[error("the authorization server {0} has no metadata")]
    NoMetadata(String),
    #[error("the metadata of {0} names another issuer, which is refused")]
    WrongIssuer(String),
    #[error(
        "its client belongs to {known}, and the server now names {named}, to which nothing secret was sent; if the \
         server's owner confirms that move, pass the new address to --issuer"
    )]
    IssuerChanged { known: String, named: String },
    #[error("its authorization server does not offer PKCE with S256, without which a sign-in can be stolen")]
    NoPkce,
    #[error(
        "its client's redirect is not a plain HTTP address of this machine; register \
         http://127.0.0.1:PORT/callback for the client, and pass --callback-port PORT"
    )]
    RedirectNotLocal,
    #[error("cannot listen for the browser: {0}; choose another port with --callback-port")]
    Listen(std::io::Error),
    #[error(
        "its authorization server does not register clients automatically; register a client with its owner, and pass --client-id"
    )]
    NoRegistration,
    #[error("rugstop could not register ({0}); register a client with its owner, and pass --client-id")]
    RegistrationRefused(String),
    #[error("nobody signed in within {0:?}")]
    TimedOut(Duration),
    #[error("the answer did not come from {0}, so its code was not used")]
    CallbackFromOtherIssuer(String),
    #[error("the sign-in was refused ({0})")]
    SignInRefused(String),
    #[error("its authorization server gave no token ({0})")]
    NoToken(String),
    #[error(transparent)]
    Url(#[from] InvalidUrl),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    System(#[from] SystemError),
}
