//! What guards share with each other and with the user's commands, in the state folder.

pub(crate) mod budgets;
pub mod history;
pub mod sessions;
pub mod switch;
pub mod tickets;

pub use budgets::spend;

/// Seconds since 1970.
pub fn now() -> u64 {
    jiff::Timestamp::now().as_second().unsigned_abs()
}

pub fn nonce() -> Option<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).ok()?;
    Some(rugstop_contract::Digest::of_sum(&bytes).hex()[..32].to_owned())
}
