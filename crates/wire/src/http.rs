//! One request to an endpoint that the user has named.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

const MAX_REPLY_BYTES: u64 = 1 << 20;

/// Shown without its path, query and user, any of which can hold a secret.
#[derive(Clone, Debug)]
pub struct Url(Uri);

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri = text
            .parse()
            .ok()
            .filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some());
        uri.map(Self).ok_or("expected a URL that starts with http:// or https://")
    }
}

impl Url {
    pub fn host(&self) -> &str {
        self.0.host().unwrap_or_default()
    }

    /// This URL with a path that ends in `ending`.
    pub fn ending_in(&self, ending: &str) -> Self {
        let mut parts = self.0.clone().into_parts();
        let path = self.0.path().trim_end_matches('/').trim_end_matches(ending);
        let query = self.0.query().map(|query| format!("?{query}")).unwrap_or_default();
        parts.path_and_query = format!("{path}{ending}{query}").parse().ok();
        Uri::from_parts(parts).map_or_else(|_| self.clone(), Self)
    }

    pub fn has_path(&self) -> bool {
        self.0.path() != "/"
    }

    fn is_loopback(&self) -> bool {
        self.host() == "localhost"
            || self.host().trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// Posts JSON, and returns the status and the body. A redirect is not followed.
    pub fn post(&self, token: Option<&str>, json: &[u8], timeout: Duration) -> Result<(u16, Vec<u8>), String> {
        if token.is_some() && self.0.scheme_str() == Some("http") && !self.is_loopback() {
            return Err("a key is not sent over plain HTTP to another machine; use https://".to_owned());
        }
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, and is a fraction of the size of what has"
        )]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(Proxy::try_from_env().filter(|_| !self.is_loopback()))
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(timeout));
        let mut request = config.build().new_agent().post(&self.0).content_type("application/json");
        if let Some(token) = token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let reply = request.send(json).and_then(|mut reply| {
            Ok((reply.status().as_u16(), reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?))
        });
        reply.map_err(|error| error.to_string())
    }
}
