//! The cached items of one list.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use rugstop_contract::Definition;

use crate::Reason;
use crate::approved::PinStatus;

/// A definition as the server last showed it, and how it compares with its pin.
pub(crate) struct CachedItem {
    pub(crate) seen: Definition,
    pub(crate) status: PinStatus,
    /// `None` once the server has announced a change.
    pub(super) verified: Option<Instant>,
}

/// What the server has shown of one kind of item on this connection.
#[derive(Default)]
pub(crate) struct ListCache {
    pub(super) items: BTreeMap<String, CachedItem>,
    /// When the list was last seen from its first page to its last.
    pub(super) listed: Option<Instant>,
    /// Pinned items whose absence was reported.
    pub(super) missing: BTreeSet<String>,
    /// Counts the changes that the server has announced.
    pub(crate) epoch: u64,
    /// Whether the client has been given a page of it.
    pub(crate) was_shown: bool,
}

impl CachedItem {
    pub(super) fn is_duplicate(&self) -> bool {
        matches!(self.status.outcome, Err(Reason::Duplicate))
    }

    pub(super) fn is_withheld(&self) -> bool {
        self.status.outcome.is_err()
    }
}

impl ListCache {
    /// Makes the next call of any item wait for a fresh list.
    pub(crate) fn invalidate(&mut self) {
        for item in self.items.values_mut() {
            item.verified = None;
        }
        self.listed = None;
        self.epoch += 1;
    }
}
