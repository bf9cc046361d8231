//! Reading text for what should not be in it. No I/O.

pub mod addresses;
mod letters;
pub mod names;
pub mod packages;
pub mod personal;
pub mod poison;
mod reach;
pub mod results;
pub mod secrets;
pub mod shell;

pub use letters::plain;
pub use reach::Reach;
