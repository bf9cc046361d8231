//! Starts or reaches servers, talks to them, and makes sure that they end.

mod bridge;
#[cfg(fuzzing)]
pub mod fuzzing;
mod http;
mod lines;
mod link;
mod listing;
mod login;
mod oauth;
pub mod otlp;
mod process;
mod proxy;
pub mod reaper;
mod relay;
pub mod site;
mod upstream;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use http::{Cause, Challenge, get, parse_url, post, secret_parts};
pub use link::Endpoint;
pub use listing::{Answer, ListingError, ListingOptions, capture, capture_and_call};
pub use login::{Login, revoke};
pub use oauth::TokenStore;
pub use process::{command, is_installed};
pub use proxy::{ListenConfig, Proxy};
pub use relay::{end_like, relay};
pub use reqwest::Url;
pub use upstream::Upstream;

/// Values and schemas are walked recursively. Only the part of a stack that is used takes memory.
pub const STACK_BYTES: usize = 16 << 20;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
