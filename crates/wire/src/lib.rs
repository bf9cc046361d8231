//! Starts or reaches servers, talks to them, and makes sure that they end.

mod http;
mod lines;
mod link;
mod listing;
pub mod oauth;
mod process;
mod proxy;
pub mod reaper;
mod relay;
mod tools;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use http::upstream::Upstream;
pub use http::{Cause, parse_url, post};
pub use link::Way;
pub use listing::{ListingError, ListingOptions, capture};
pub use proxy::{Door, Proxy};
pub use relay::{end_like, relay};
pub use reqwest::Url;
pub use tools::{is_installed, output_of};

/// Values and schemas are walked recursively. Only the part of a stack that is used takes memory.
const STACK_BYTES: usize = 16 << 20;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
