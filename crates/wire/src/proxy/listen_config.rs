//! Who may use the proxy.

use std::net::SocketAddr;
use std::path::PathBuf;

use hyper::header::{HOST, ORIGIN};
use hyper::{Request, StatusCode};

use super::replies::Refusal;
use crate::http::listening::{bearer_tokens, token_digest};
use crate::http::tls::TlsError;
use crate::http::{SystemError, address_of, is_loopback, parse_url};

const SHORTEST_TOKEN: usize = 16;

/// Where the proxy listens, and whom it lets in.
pub struct ListenConfig {
    pub address: SocketAddr,
    pub token: Option<String>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    pub allows_http: bool,
    /// Names beside loopback's and plain addresses.
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
}

/// Why the proxy did not start.
#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("the token must have at least {SHORTEST_TOKEN} characters; `openssl rand -hex 32` makes one")]
    ShortToken,
    #[error("anyone who reaches {0} could use the server with your credentials; pass --token-file or --client-ca")]
    OpenToNetwork(SocketAddr),
    #[error(
        "every user and program on this machine could use the server with your credentials; make a token with \
         `openssl rand -hex 32`, pass it with --token-file or RUGSTOP_TOKEN, and have clients send it as \
         `Authorization: Bearer TOKEN`"
    )]
    OpenToMachine,
    #[error(
        "the token would travel to {0} in the clear; pass --tls-cert, or --listen-http if TLS ends in front of rugstop"
    )]
    TokenOverHttp(SocketAddr),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    System(#[from] SystemError),
}

impl ListenConfig {
    pub(super) fn admits_anyone(&self) -> bool {
        self.token.is_none() && self.client_ca.is_none()
    }

    /// `has_credentials` says that the proxy adds the user's to each request.
    pub(super) fn check_settings(&self, has_credentials: bool) -> Result<(), ProxyError> {
        let (address, is_local) = (self.address, self.address.ip().to_canonical().is_loopback());
        if self.token.as_ref().is_some_and(|token| token.len() < SHORTEST_TOKEN) {
            Err(ProxyError::ShortToken)
        } else if !is_local && self.admits_anyone() {
            Err(ProxyError::OpenToNetwork(address))
        } else if has_credentials && self.admits_anyone() {
            Err(ProxyError::OpenToMachine)
        } else if !is_local && self.tls_cert.is_none() && !self.allows_http {
            Err(ProxyError::TokenOverHttp(address))
        } else {
            Ok(())
        }
    }

    /// Checks `Host` and `Origin`. They can only turn a request away, and never prove that a client is local.
    pub(super) fn admit<B>(&self, request: &Request<B>) -> Result<(), Refusal> {
        let all = |name| request.headers().get_all(name).into_iter().map(|value| value.to_str().unwrap_or("\0"));
        // A page that rebinds its own name still sends that name.
        let is_own_host = |host: &str| {
            let Ok(authority) = host.parse::<hyper::http::uri::Authority>() else { return false };
            let (name, is_local) = (authority.host(), self.address.ip().is_loopback());
            let is_named = name.eq_ignore_ascii_case("localhost")
                || self.hosts.iter().any(|known| known.eq_ignore_ascii_case(name) || known.eq_ignore_ascii_case(host));
            !host.contains('@')
                && (is_named || address_of(name).is_some_and(|address| address.is_loopback() || !is_local))
        };
        let is_allowed_origin = |origin: &str| {
            parse_url(origin).is_ok_and(|url| is_loopback(&url))
                || self.origins.iter().any(|known| known.trim_end_matches('/').eq_ignore_ascii_case(origin))
        };
        if all(HOST).count() != 1
            || !all(HOST).chain(request.uri().authority().map(|one| one.as_str())).all(is_own_host)
        {
            Err((StatusCode::FORBIDDEN, "rugstop does not answer under this Host; --allow-host adds a name."))
        } else if !all(ORIGIN).all(is_allowed_origin) {
            Err((StatusCode::FORBIDDEN, "rugstop does not answer pages of this Origin; --allow-origin adds one."))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_token<B>(&self, request: &Request<B>) -> Result<(), Refusal> {
        let is_admitted =
            self.token.as_ref().is_none_or(|token| bearer_tokens(request).any(|one| one == token_digest(token)));
        let refusal = (StatusCode::UNAUTHORIZED, "rugstop needs its token, as `Authorization: Bearer …`.");
        is_admitted.then_some(()).ok_or(refusal)
    }
}
