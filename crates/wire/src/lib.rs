//! Starts servers, talks to them, and makes sure that they end.

mod lines;
mod listing;
mod process;
pub mod reaper;

pub use listing::{ListingError, ListingOptions, capture};
