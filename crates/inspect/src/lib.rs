//! Reading text for what should not be in it. No I/O.

pub mod packages;
mod reach;
pub mod secrets;

pub use reach::Reach;
