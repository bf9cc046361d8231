//! Keeps each definition's standing true as lists and pins change, and reports what is not as approved.

use rugstop_contract::{Definition, Difference, Facts, ItemId, ItemType};

use super::Guard;
use crate::approved::PinStatus;
use crate::list_cache::{Item, Walk};
use crate::replies::NOTICE_TOOL;
use crate::{Decision, Event, Observation, Reason};

impl Guard {
    /// Puts a definition that the server has just shown on its shelf. True if the client would now see otherwise.
    pub(super) fn cache_item(&mut self, id: &ItemId, seen: Definition, is_duplicate: bool) -> bool {
        let earlier = self.list_caches[id.kind].items.remove(&id.name);
        let view = earlier.as_ref().and_then(|item| item.pin_status.view());
        let pin_status = match earlier {
            Some(item) if item.is_duplicate() == is_duplicate && (is_duplicate || item.seen == seen) => item.pin_status,
            _ => {
                let pin_status = if is_duplicate {
                    PinStatus::withheld(Reason::Duplicate)
                } else {
                    PinStatus::of(&self.policy, id, &seen, self.revision)
                };
                self.report(id, &seen, &pin_status);
                pin_status
            }
        };
        let changes_view = pin_status.view() != view;
        self.list_caches[id.kind].items.insert(id.name.clone(), Item { seen, pin_status, verified: Some(self.now) });
        changes_view
    }

    /// After the last page of a whole list: forgets what it did not hold, or held only once.
    /// True if the client would now see otherwise.
    pub(super) fn cache_absences(&mut self, kind: ItemType, walk: &Walk) -> bool {
        let list_cache = &mut self.list_caches[kind];
        list_cache.listed = Some(self.now);
        let gone = list_cache.items.extract_if(.., |name, _| !walk.names.contains_key(name));
        let mut changes_view = gone.filter(|(_, item)| item.pin_status.outcome.is_ok()).count() > 0;
        let is_notice = |name: &str| kind == ItemType::Tool && name.eq_ignore_ascii_case(NOTICE_TOOL);
        let is_alone = |name: &String| !is_notice(name) && walk.names.get(name).is_some_and(Option::is_some);
        let cleared = list_cache.items.iter().filter(|(name, item)| item.is_duplicate() && is_alone(name));
        for (id, seen) in cleared.map(|(name, item)| (ItemId::new(kind, name), item.seen.clone())).collect::<Vec<_>>() {
            changes_view |= self.cache_item(&id, seen, false);
        }
        let removals = self.removals(kind);
        let missing = removals.iter().map(|removal| removal.id.name.clone()).collect();
        let known = std::mem::replace(&mut self.list_caches[kind].missing, missing);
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

    pub(super) fn judge_cached_items_again(&mut self) {
        for kind in ItemType::ALL {
            let mut items = std::mem::take(&mut self.list_caches[kind].items);
            let mut changed = Vec::new();
            for (name, item) in items.iter_mut().filter(|(_, item)| !item.is_duplicate()) {
                let id = ItemId::new(kind, name);
                let pin_status = PinStatus::of(&self.policy, &id, &item.seen, self.revision);
                let earlier = std::mem::replace(&mut item.pin_status, pin_status);
                if earlier.summary() != item.pin_status.summary() {
                    self.report(&id, &item.seen, &item.pin_status);
                    changed.push((id.name, earlier.view() != item.pin_status.view()));
                }
            }
            self.list_caches[kind].items = items;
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
        let list_cache = &self.list_caches[kind];
        let mut differences: Vec<_> =
            names.iter().filter_map(|name| list_cache.items.get(name)?.pin_status.difference.clone()).collect();
        if list_cache.listed == Some(self.now) {
            differences.extend(self.removals(kind));
        }
        self.event_sink.saw(&Observation { pins: &self.policy.pins, kind, differences, supersedes, facts });
    }

    pub(super) fn is_withholding(&self) -> bool {
        self.policy.silences() || self.list_caches.is_withholding()
    }

    fn removals(&self, kind: ItemType) -> Vec<Difference> {
        // A server may list only some of its skills.
        let is_watched = kind != ItemType::Skill
            && !(self.policy.halt().is_some() || (kind == ItemType::Resource && self.policy.has_live_resources));
        let pinned = self.policy.pins.items.keys().filter(|id| is_watched && id.kind == kind);
        let gone = pinned.filter(|id| !self.list_caches[kind].items.contains_key(&id.name));
        gone.filter_map(|id| self.policy.pins.difference(id, None)).collect()
    }

    fn report(&mut self, id: &ItemId, seen: &Definition, pin_status: &PinStatus) {
        let difference = pin_status.difference.as_ref();
        let (decision, reason) = match &pin_status.outcome {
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
