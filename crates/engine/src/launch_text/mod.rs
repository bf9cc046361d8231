//! A launch as it is written down: its words, its form in the lock, and the name that it is pinned under.

mod names;
mod portable;
mod words;

pub use names::family_of;
pub(crate) use names::{COMMAND_LINE, Names, parts_of_source};
pub(crate) use portable::{Portable, without_secrets};
pub use words::invocation_of;
pub(crate) use words::{command_of, fits, recognise, words_of};
