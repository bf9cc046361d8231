//! Starts servers, talks to them, and makes sure that they end.

mod http;
mod lines;
mod listing;
mod process;
pub mod reaper;
mod relay;
mod tools;

pub use http::Url;
pub use listing::{ListingError, ListingOptions, capture};
pub use relay::{end_like, relay};
pub use tools::{is_installed, output_of};
