//! OAuth for remote servers: finding the authorization server, and renewing tokens.

pub(crate) mod client;
pub(crate) mod discovery;
mod error;
pub(crate) mod tokens;

use base64::Engine;
pub use error::OAuthError;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
pub use tokens::TokenStore;
pub(crate) use tokens::Tokens;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// An `Authorization: Basic` value. OAuth escapes both parts first, while those from a URL must be unescaped.
pub(crate) fn basic(user: &str, password: &str, is_oauth: bool) -> String {
    let [user, password] = [user, password].map(|part| match is_oauth {
        true => utf8_percent_encode(part, RESERVED).to_string(),
        false => percent_decode_str(part).decode_utf8_lossy().into_owned(),
    });
    format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub(crate) fn form<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    Vec::from_iter(fields.into_iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED))))
        .join("&")
}
