//! The event log: JSON Lines, in one hash-chained file for each guard, so that no guard waits for another.

mod chain;
mod journal;
mod key;
mod outbox;
mod reading;
mod record;
mod trim;

use std::path::PathBuf;

pub use journal::{Detail, Journal};
pub(crate) use key::Key;
pub use outbox::{Entry, Outbox};
pub use reading::Reader;
pub(crate) use reading::sessions;
pub use trim::{Trimmed, trim};

use crate::Folders;

const VERSION: u64 = 1;

pub(crate) fn folder(folders: &Folders) -> PathBuf {
    folders.state.join("events")
}
