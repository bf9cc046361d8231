//! Starts or reaches servers, talks to them, and makes sure that they end.

mod http;
mod lines;
mod link;
mod listing;
pub mod oauth;
pub mod otlp;
mod process;
mod proxy;
pub mod reaper;
mod relay;
pub mod site;
mod tools;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use http::upstream::Upstream;
pub use http::{Cause, get, parse_url, post};
pub use link::Way;
pub use listing::{Answer, ListingError, ListingOptions, capture, capture_and_call};
pub use proxy::{Door, Proxy};
pub use relay::{end_like, relay};
pub use reqwest::Url;
pub use tools::{is_installed, output_of, run_tool};

/// Values and schemas are walked recursively. Only the part of a stack that is used takes memory.
pub const STACK_BYTES: usize = 16 << 20;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
