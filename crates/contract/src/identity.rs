//! A pin on a server's TLS key, or on a CA above it: `key:sha256:HEX` or `ca:sha256:HEX`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Digest;

/// A pin on the public key of a server's TLS certificate, or of a CA in its chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Identity {
    pub is_ca: bool,
    /// The SHA-256 of the SubjectPublicKeyInfo, in hex. `None` means that the user asked for a pin and has not
    /// confirmed it.
    pub sum: Option<String>,
}

impl Identity {
    pub fn of(is_ca: bool, public_key: &[u8]) -> Self {
        Self { is_ca, sum: Some(Digest::of_bytes(public_key).hex()) }
    }

    pub fn subject(&self) -> &'static str {
        if self.is_ca { "CA" } else { "key" }
    }
}

impl FromStr for Identity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let (kind, sum) = text.split_once(":sha256:").map_or((text.as_str(), None), |(kind, sum)| (kind, Some(sum)));
        let sum = sum.map(|sum| sum.replace(':', ""));
        let is_sum = |sum: &String| sum.len() == 64 && sum.bytes().all(|byte| byte.is_ascii_hexdigit());
        (matches!(kind, "key" | "ca") && sum.as_ref().is_none_or(is_sum))
            .then_some(Self { is_ca: kind == "ca", sum })
            .ok_or("a pin is `key` or `ca`, or either with `:sha256:` and 64 hex digits")
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.subject().to_lowercase())?;
        self.sum.iter().try_for_each(|sum| write!(out, ":sha256:{sum}"))
    }
}

impl TryFrom<String> for Identity {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Identity> for String {
    fn from(identity: Identity) -> Self {
        identity.to_string()
    }
}
