//! Starts servers, talks to them, and makes sure that they end.

mod lines;
mod listing;
mod process;
pub mod reaper;
mod relay;

pub use listing::{ListingError, ListingOptions, capture};
pub use relay::{end_like, relay};
