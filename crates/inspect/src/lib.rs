//! Reading text for what should not be in it. No I/O.

mod letters;
pub mod names;
pub mod packages;
pub mod personal;
pub mod poison;
mod reach;
pub mod secrets;

pub use letters::plain;
pub use reach::Reach;
