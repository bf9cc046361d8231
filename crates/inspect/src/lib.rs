//! Reading text for what should not be in it. No I/O.

pub mod secrets;
