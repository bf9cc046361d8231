//! What a person says yes or no to: an item that differs, what was found in it, or both.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rugstop_contract::{Approval, Concern, Definition, Difference, Digest, ItemId};
use rugstop_render::ChangedItem;
use serde_json::json;

use super::{Decisions, Review, needs_reason};

/// One item that a person approves or skips, with its changes and findings.
pub struct Question<'a> {
    pub id: ItemId,
    pub subject: Option<ChangedItem<'a>>,
    pub concerns: Vec<&'a Concern>,
}

impl Review {
    /// The riskiest first, and before those any with findings.
    pub fn questions(&self) -> Vec<Question<'_>> {
        let mut concerns: BTreeMap<ItemId, Vec<&Concern>> = BTreeMap::new();
        self.concerns.iter().for_each(|concern| concerns.entry(concern.item()).or_default().push(concern));
        let mut questions = Vec::new();
        for subject in ChangedItem::ranked(&self.differences) {
            let concerns = subject.differences.iter().filter_map(|one| concerns.remove(&one.id)).flatten().collect();
            questions.push(Question { id: subject.id.clone(), subject: Some(subject), concerns });
        }
        questions.extend(concerns.into_iter().map(|(id, concerns)| Question { id, subject: None, concerns }));
        questions.sort_by_key(|question| Reverse(question.concerns.iter().map(|concern| concern.severity).max()));
        questions
    }

    /// A digest of all that the question shows and of its lock, which ties an answer to what was seen.
    pub fn digest_of(&self, question: &Question) -> Digest {
        let change = |one: &&Difference| {
            json!([one.id.kind, one.id.name, self.pins.digests(&one.id), one.seen.as_ref().map(Definition::digest)])
        };
        let changes = Vec::from_iter(question.differences().iter().map(change));
        Digest::of_json(&json!([self.project.lock_path.to_string_lossy(), self.server, changes, question.concerns]))
    }
}

impl Question<'_> {
    pub fn differences(&self) -> &[&Difference] {
        self.subject.as_ref().map_or(&[], |subject| &subject.differences)
    }

    /// Whether the other question has no change that this one does not show, so that one answer can cover both.
    /// An item with a finding is always asked about on its own.
    pub fn shows_all_of(&self, other: &Self) -> bool {
        other.concerns.is_empty()
            && self.subject.as_ref().zip(other.subject.as_ref()).is_some_and(|(own, theirs)| own.shows_all_of(theirs))
    }

    pub fn needs_reason(&self) -> bool {
        self.concerns.iter().copied().any(needs_reason)
    }

    pub fn accept(&self, how: &Approval, reason: Option<&String>, decisions: &mut Decisions) {
        decisions.items.extend(self.differences().iter().map(|difference| ((*difference).clone(), how.clone())));
        decisions.concerns.extend(self.concerns.iter().map(|concern| ((*concern).clone(), reason.cloned())));
    }
}
