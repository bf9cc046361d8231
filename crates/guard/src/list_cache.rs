//! What the server has shown of one kind of item on this connection, and how each stands to its pin.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rugstop_contract::{Definition, Digest, ItemType, Paging};
use serde_json::Value;

use crate::Reason;
use crate::approved::PinStatus;

/// A server need not announce a change, so a call after this long has its definition checked again.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

pub(crate) struct Item {
    pub(crate) seen: Definition,
    pub(crate) pin_status: PinStatus,
    /// `None` once the server has announced a change.
    pub(crate) verified: Option<Instant>,
}

impl Item {
    pub(crate) fn is_duplicate(&self) -> bool {
        matches!(self.pin_status.outcome, Err(Reason::Duplicate))
    }
}

#[derive(Default)]
pub(crate) struct ListCache {
    pub(crate) items: BTreeMap<String, Item>,
    /// When the list was last seen from its first page to its last.
    pub(crate) listed: Option<Instant>,
    /// Pinned items whose absence was reported.
    pub(crate) missing: BTreeSet<String>,
    /// Counts the announced changes.
    pub(crate) epoch: u64,
    /// The client's walk, between two of its pages, with the cursor that continues it.
    pub(crate) parked: Option<(Value, Walk)>,
    pub(crate) was_shown: bool,
}

/// One pass through a list's pages.
#[derive(Default)]
pub(crate) struct Walk {
    pub(crate) paging: Paging,
    /// The digest of each item so far, or `None` for a name that two definitions claim.
    pub(crate) names: BTreeMap<String, Option<Digest>>,
    /// It began in the middle, or passed a limit, so it proves no absence.
    pub(crate) is_partial: bool,
    /// One of its pages has given the client `rugstop_notice`.
    pub(crate) has_notice: bool,
    /// The shelf's epoch at its first page.
    pub(crate) epoch: Option<u64>,
}

#[derive(Default)]
pub(crate) struct ListCaches([ListCache; ItemType::ALL.len()]);

impl ListCaches {
    pub(crate) fn is_withholding(&self) -> bool {
        self.0.iter().flat_map(|list_cache| list_cache.items.values()).any(|item| item.pin_status.outcome.is_err())
    }
}

impl std::ops::Index<ItemType> for ListCaches {
    type Output = ListCache;

    fn index(&self, kind: ItemType) -> &ListCache {
        &self.0[kind as usize]
    }
}

impl std::ops::IndexMut<ItemType> for ListCaches {
    fn index_mut(&mut self, kind: ItemType) -> &mut ListCache {
        &mut self.0[kind as usize]
    }
}

impl ListCache {
    pub(crate) fn doubt(&mut self) {
        self.items.values_mut().for_each(|item| item.verified = None);
        self.listed = None;
        self.epoch += 1;
    }

    /// The walk that a request with this cursor belongs to.
    pub(crate) fn walk_from(&mut self, cursor: &Value) -> Walk {
        let parked = self.parked.take_if(|(expected, _)| expected == cursor);
        parked.map_or_else(|| Walk { is_partial: !cursor.is_null(), ..Walk::default() }, |(_, walk)| walk)
    }
}

pub(crate) fn is_recent(time: Option<Instant>, now: Instant) -> bool {
    time.is_some_and(|time| now.saturating_duration_since(time) < TRUSTED_FOR)
}
