//! SHA-256, written as `sha256:` and lowercase hex.

use std::fmt;

use ring::digest::{SHA256, digest};
use serde::{Serialize, Serializer};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::of_sum(digest(&SHA256, bytes).as_ref())
    }

    /// From the 32 bytes that were computed elsewhere.
    pub fn of_sum(sum: &[u8]) -> Self {
        Self(sum.try_into().unwrap_or_default())
    }

    /// Compact JSON is canonical here: `Value` sorts keys, and `json::parse` gives each number one spelling.
    pub fn of_json(value: &Value) -> Self {
        Self::of_bytes(&crate::json::compact(value))
    }

    pub fn sum(&self) -> &[u8] {
        &self.0
    }

    /// Its first eight bytes.
    pub fn short(&self) -> u64 {
        self.0[..8].iter().fold(0, |all, byte| all << 8 | u64::from(*byte))
    }

    pub fn hex(&self) -> String {
        let mut hex = String::with_capacity(64);
        let digits = self.0.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        hex.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
        hex
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("sha256:").and_then(|()| out.write_str(&self.hex()))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
