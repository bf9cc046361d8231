//! What guards share with each other and with the user's commands, in the state folder.

pub(crate) mod budgets;
mod expiry;
pub mod history;
pub mod sessions;
pub mod switch;
pub mod tickets;

pub use budgets::spend;

/// Seconds since 1970.
pub fn now() -> u64 {
    jiff::Timestamp::now().as_second().unsigned_abs()
}

/// 32 random hexadecimal digits, or `None` if the system gives no random numbers.
pub fn nonce() -> Option<String> {
    crate::random::id().ok()
}
