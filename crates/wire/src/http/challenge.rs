//! What a server says in `WWW-Authenticate` when it wants a token.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};

/// A server's request for an OAuth token.
#[derive(Clone, Debug, Default)]
pub struct Challenge {
    pub(crate) metadata: Option<String>,
    pub(crate) scopes: BTreeSet<String>,
    /// The token is good, and lacks a scope.
    pub(crate) needs_more_scopes: bool,
    /// Who sent it, which may be a proxy.
    pub(crate) peer: Option<IpAddr>,
}

impl Challenge {
    pub(crate) fn parse(headers: &HeaderMap, peer: Option<SocketAddr>) -> Self {
        let mut challenge = Self { peer: peer.map(|peer| peer.ip()), ..Self::default() };
        for header in headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|header| header.to_str().ok()) {
            let mut rest = header;
            while let Some((before, after)) = rest.split_once('=') {
                let after = after.trim_start();
                let value;
                (value, rest) = match after.strip_prefix('"') {
                    Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
                    None => after.split_once([',', ' ']).unwrap_or((after, "")),
                };
                match before.trim_end().rsplit([',', ' ']).next().unwrap_or_default().to_ascii_lowercase().as_str() {
                    "resource_metadata" => challenge.metadata = Some(value.to_owned()),
                    "scope" => challenge.scopes.extend(value.split_whitespace().map(str::to_owned)),
                    "error" => challenge.needs_more_scopes |= value == "insufficient_scope",
                    _ => {}
                }
            }
        }
        challenge
    }
}
