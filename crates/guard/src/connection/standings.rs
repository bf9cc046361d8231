//! Keeps each definition's standing true as lists and pins change, and reports what is not as approved.

use rugstop_contract::{Definition, Difference, Facts, ItemId, ItemType};

use super::Guard;
use crate::approved::Standing;
use crate::replies::NOTICE_TOOL;
use crate::shelf::{Item, Walk};
use crate::{Decision, Event, Reason, Sighting};

impl Guard {
    /// Puts a definition that the server has just shown on its shelf. True if the client would now see otherwise.
    pub(super) fn shelve(&mut self, id: &ItemId, seen: Definition, is_duplicate: bool) -> bool {
        let earlier = self.shelves[id.kind].items.remove(&id.name);
        let view = earlier.as_ref().and_then(|item| item.standing.view());
        let standing = match earlier {
            Some(item) if item.is_duplicate() == is_duplicate && (is_duplicate || item.seen == seen) => item.standing,
            _ => {
                let standing = if is_duplicate {
                    Standing::withheld(Reason::Duplicate)
                } else {
                    Standing::of(&self.policy, id, &seen, self.revision)
                };
                self.report(id, &seen, &standing);
                standing
            }
        };
        let changes_view = standing.view() != view;
        self.shelves[id.kind].items.insert(id.name.clone(), Item { seen, standing, verified: Some(self.now) });
        changes_view
    }

    /// After the last page of a whole list: forgets what it did not hold, or held only once.
    /// True if the client would now see otherwise.
    pub(super) fn shelve_absences(&mut self, kind: ItemType, walk: &Walk) -> bool {
        let shelf = &mut self.shelves[kind];
        shelf.listed = Some(self.now);
        let gone = shelf.items.extract_if(.., |name, _| !walk.names.contains_key(name));
        let mut changes_view = gone.filter(|(_, item)| item.standing.outcome.is_ok()).count() > 0;
        let is_notice = |name: &str| kind == ItemType::Tool && name.eq_ignore_ascii_case(NOTICE_TOOL);
        let is_alone = |name: &String| !is_notice(name) && walk.names.get(name).is_some_and(Option::is_some);
        let cleared = shelf.items.iter().filter(|(name, item)| item.is_duplicate() && is_alone(name));
        for (id, seen) in cleared.map(|(name, item)| (ItemId::new(kind, name), item.seen.clone())).collect::<Vec<_>>() {
            changes_view |= self.shelve(&id, seen, false);
        }
        let removals = self.removals(kind);
        let missing = removals.iter().map(|removal| removal.id.name.clone()).collect();
        let known = std::mem::replace(&mut self.shelves[kind].missing, missing);
        for Difference { id, approved, .. } in removals.iter().filter(|removal| !known.contains(&removal.id.name)) {
            self.record(&Event::Definition {
                item: id,
                decision: Decision::Report,
                reason: Reason::Removed,
                approved: approved.as_ref().map(Definition::digest),
                seen: None,
                grades: [].into(),
            });
        }
        changes_view
    }

    pub(super) fn judge_shelves_again(&mut self) {
        for kind in ItemType::ALL {
            let mut items = std::mem::take(&mut self.shelves[kind].items);
            let mut changed = Vec::new();
            for (name, item) in items.iter_mut().filter(|(_, item)| !item.is_duplicate()) {
                let id = ItemId::new(kind, name);
                let standing = Standing::of(&self.policy, &id, &item.seen, self.revision);
                let earlier = std::mem::replace(&mut item.standing, standing);
                if earlier.summary() != item.standing.summary() {
                    self.report(&id, &item.seen, &item.standing);
                    changed.push((id.name, earlier.view() != item.standing.view()));
                }
            }
            self.shelves[kind].items = items;
            if changed.iter().any(|(_, changes_view)| *changes_view) {
                self.announce(kind);
            }
            // What was seen before the pins moved does not displace what `diff` may have seen since.
            let names: Vec<_> = changed.into_iter().map(|(name, _)| name).collect();
            self.submit(kind, &names, &|_| false, None);
        }
        self.announce_notice();
    }

    /// Hands what differs among these items to `approve`, in place of the sightings that `supersedes` names.
    pub(super) fn submit(
        &mut self,
        kind: ItemType,
        names: &[String],
        supersedes: &dyn Fn(&str) -> bool,
        facts: Option<Facts>,
    ) {
        if self.policy.halt().is_some() {
            return;
        }
        let shelf = &self.shelves[kind];
        let mut differences: Vec<_> =
            names.iter().filter_map(|name| shelf.items.get(name)?.standing.difference.clone()).collect();
        if shelf.listed == Some(self.now) {
            differences.extend(self.removals(kind));
        }
        self.witness.saw(&Sighting { pins: &self.policy.pins, kind, differences, supersedes, facts });
    }

    pub(super) fn is_withholding(&self) -> bool {
        self.policy.silences() || self.shelves.is_withholding()
    }

    fn removals(&self, kind: ItemType) -> Vec<Difference> {
        // A server may list only some of its skills.
        let is_watched = kind != ItemType::Skill
            && !(self.policy.halt().is_some() || (kind == ItemType::Resource && self.policy.has_live_resources));
        let pinned = self.policy.pins.items.keys().filter(|id| is_watched && id.kind == kind);
        let gone = pinned.filter(|id| !self.shelves[kind].items.contains_key(&id.name));
        gone.filter_map(|id| self.policy.pins.difference(id, None)).collect()
    }

    fn report(&mut self, id: &ItemId, seen: &Definition, standing: &Standing) {
        let difference = standing.difference.as_ref();
        let (decision, reason) = match &standing.outcome {
            Err(Reason::Fault | Reason::Launch) => return,
            Err(reason) => (Decision::Withhold, *reason),
            Ok(_) if difference.is_none() => return,
            Ok(approved) if approved.is_as_sent() => (Decision::Allow, Reason::Changed),
            Ok(_) => (Decision::KeepServing, Reason::Changed),
        };
        self.record(&Event::Definition {
            item: id,
            decision,
            reason,
            approved: difference.and_then(|difference| difference.approved.as_ref()).map(Definition::digest),
            seen: Some(seen.digest()),
            grades: difference.map(Difference::grades).unwrap_or_default(),
        });
    }
}
