//! SHA-256, written as `sha256:` and lowercase hex.

use std::fmt;

use ring::digest::{SHA256, digest};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const PREFIX: &str = "sha256:";
const DIGITS: &[u8; 16] = b"0123456789abcdef";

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

    /// Reads what `Display` writes, and nothing else.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(PREFIX).filter(|digits| digits.len() == 64)?.as_bytes();
        let value = |digit: u8| char::from(digit).to_digit(16).filter(|_| !digit.is_ascii_uppercase());
        let mut sum = [0; 32];
        for (byte, pair) in sum.iter_mut().zip(digits.chunks_exact(2)) {
            *byte = (value(pair[0])? << 4 | value(pair[1])?) as u8;
        }
        Some(Self(sum))
    }

    /// As people and other tools write one: in any case, and perhaps without its prefix.
    pub fn of_hex(text: &str) -> Option<Self> {
        Self::parse(&format!("{PREFIX}{}", text.trim().to_ascii_lowercase().trim_start_matches(PREFIX)))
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
        self.spelled(|text| text[PREFIX.len()..].to_owned())
    }

    /// Each event has several, so this allocates nothing.
    fn spelled<T>(&self, take: impl FnOnce(&str) -> T) -> T {
        let mut text = [0; PREFIX.len() + 64];
        let (prefix, digits) = text.split_at_mut(PREFIX.len());
        prefix.copy_from_slice(PREFIX.as_bytes());
        for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(&self.0) {
            *pair = [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]];
        }
        take(str::from_utf8(&text).unwrap_or_default())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelled(|text| out.write_str(text))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.spelled(|text| serializer.serialize_str(text))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("expected a SHA-256 digest"))
    }
}
