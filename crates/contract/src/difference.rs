//! One item that is not as it was approved.

use std::collections::BTreeSet;

use crate::mask::Mask;
use crate::{Capabilities, Capability, Change, Definition, Grades, ItemId, ItemType, Kind, Pattern, Severity, drift};

/// One item that is new, removed, or changed since it was approved.
#[derive(Clone, Debug)]
pub struct Difference {
    pub id: ItemId,
    /// The nearest approved variant; none for a new item.
    pub approved: Option<Definition>,
    /// None for a removed item.
    pub seen: Option<Definition>,
    /// Empty for a new or removed item.
    pub changes: Vec<Change>,
    /// What the settings say that the tool can do, in place of what its definition shows.
    pub corrected: Option<Capabilities>,
}

impl Difference {
    pub(crate) fn new(
        id: &ItemId,
        approved: Option<Definition>,
        seen: Option<Definition>,
        changes: Vec<Change>,
    ) -> Self {
        Self { id: id.clone(), approved, seen, changes, corrected: None }
    }

    /// The capabilities of the tool as it was seen. Other items have none.
    pub fn capabilities(&self) -> Capabilities {
        let seen = self.seen.as_ref().filter(|_| self.id.kind == ItemType::Tool);
        seen.map(|tool| self.corrected.clone().unwrap_or_else(|| Capability::of(tool.value()))).unwrap_or_default()
    }

    pub fn kind(&self) -> Kind {
        match (&self.approved, &self.seen) {
            _ if self.id.kind == ItemType::Launch => Kind::Launch,
            (None, _) => Kind::New,
            (_, None) => Kind::Removed,
            _ => Kind::Drift,
        }
    }

    pub fn severity(&self) -> Severity {
        let unchanged = if self.approved.is_none() { Severity::Medium } else { Severity::Low };
        self.changes.iter().map(Change::severity).max().unwrap_or(unchanged)
    }

    pub fn fields(&self) -> BTreeSet<&str> {
        self.changes.iter().map(|change| change.field.as_str()).collect()
    }

    pub fn grades(&self) -> Grades {
        self.changes.iter().flat_map(|change| &change.grades).copied().collect()
    }

    /// Whether this is drift of no other grades than these.
    pub fn is_within(&self, grades: &Grades) -> bool {
        self.kind() == Kind::Drift && self.grades().is_subset(grades)
    }

    /// The named patterns that together would explain the whole difference, if any would.
    pub fn suggested_mask(&self) -> Option<Vec<Pattern>> {
        let (approved, seen) = self.approved.as_ref().zip(self.seen.as_ref())?;
        let mut masks = Vec::new();
        Mask::add(&mut masks, Mask::over_changes(&[], approved, seen, Pattern::named())).ok()?;
        let is_explained = drift(self.id.kind, approved.value(), &Mask::undo(&masks, approved, seen)).is_empty();
        let is_used = |pattern: &&Pattern| masks.iter().any(|mask| mask.pattern == **pattern);
        (is_explained && !masks.is_empty()).then(|| Pattern::named().iter().filter(is_used).cloned().collect())
    }
}
