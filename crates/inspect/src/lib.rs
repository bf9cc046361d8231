//! Reading text for what should not be in it. No I/O.

mod reach;
pub mod secrets;

pub use reach::Reach;
