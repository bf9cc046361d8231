//! Random numbers from the system.

use anyhow::{Context, Result};
use rugstop_contract::Digest;

pub(crate) fn bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).ok().context("the system gives no random numbers")?;
    Ok(bytes)
}

/// 32 random hexadecimal digits.
pub fn id() -> Result<String> {
    Ok(Digest::of_sum(&bytes::<32>()?).hex()[..32].to_owned())
}
