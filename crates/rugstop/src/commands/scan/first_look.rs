//! Items that `scan` pins for the first time: those that draw a finding are taken out again, and wait for review.

use std::collections::{BTreeMap, BTreeSet};

use rugstop_contract::{
    Concern, Contract, Difference, Finding, ItemId, ItemType, Kind, List, Lock, Report, Severity, is_skill_folder, text,
};
use rugstop_engine::check::Check;
use rugstop_engine::inspection::{self, Inspector};
use rugstop_engine::targets::Group;
use rugstop_render as render;

#[derive(Default)]
pub(super) struct FirstLook {
    new: BTreeMap<String, Vec<Difference>>,
    held: BTreeSet<(String, ItemId)>,
    /// The collisions that were accepted with the servers.
    advice: Vec<Finding>,
}

impl FirstLook {
    /// Pins whatever in the contract has no pin.
    pub(super) fn pin(&mut self, lock: &mut Lock, server: &str, contract: &Contract) {
        let pins = lock.servers.entry(server.to_owned()).or_default();
        let new = self.new.entry(server.to_owned()).or_default();
        for (id, definition) in &contract.items {
            new.extend((!pins.items.contains_key(id)).then(|| pins.difference(id, Some(definition))).flatten());
            pins.add(id.clone(), definition.clone());
        }
    }

    pub(super) fn servers(&self) -> impl Iterator<Item = &String> {
        self.new.keys()
    }

    pub(super) fn has(&self, server: &str) -> bool {
        self.new.contains_key(server)
    }

    /// `together` are the servers that this command pins.
    pub(super) fn hold_back(&mut self, lock: &mut Lock, check: &Check, group: &Group, together: &BTreeSet<String>) {
        let (beside, noted) = (inspection::lock_beside(&group.project, &group.places), check.all_noted());
        let comes_along = |concern: &Concern| {
            inspection::is_common_collision(concern)
                && concern.other.as_ref().is_some_and(|other| together.contains(other))
        };
        let inspector = Inspector::new(check.settings(), lock, &beside, &group.places);
        for (server, new) in &self.new {
            let open =
                inspector.assess(server, &Default::default(), new, noted.get(server).map_or(&[], Vec::as_slice)).open;
            let holding = open.iter().filter(|concern| concern.severity >= Severity::Medium && !comes_along(concern));
            let holding = holding.map(Concern::item).filter(|id| new.iter().any(|one| one.id == *id));
            self.held.extend(holding.map(|id| (server.clone(), id)));
        }
        for (server, id) in &self.held {
            lock.servers.get_mut(server).map(|pins| pins.items.remove(id));
        }
        lock.servers.retain(|name, pins| !(self.has(name) && is_skill_folder(name) && pins.items.is_empty()));

        if together.len() > 1 {
            let inspector = Inspector::new(check.settings(), lock, &beside, &group.places);
            let mut ids = BTreeSet::new();
            for server in self.new.keys().rev() {
                let is_new = |concern: &Concern| {
                    comes_along(concern) && !inspector.is_accepted(server, concern) && ids.insert(concern.id.clone())
                };
                let found = inspector.collisions_of(server).into_iter().filter(is_new);
                self.advice
                    .extend(found.map(|concern| Finding { is_advice: true, ..Finding::of_concern(server, concern) }));
            }
        }
        for (server, concern) in self.advice.iter().filter_map(|one| Some((&one.server, one.concern.as_ref()?))) {
            lock.accept(server, concern, Some("pinned together"));
        }
    }

    /// Says what was pinned. A held item is reported by its findings, and `approve` shows the whole of it.
    pub(super) fn report(&self, lock: &Lock, report: &mut Report) -> Vec<String> {
        report
            .findings
            .retain(|one| one.kind != Kind::New || !self.held.contains(&(one.server.clone(), one.item.clone())));
        report.findings.extend_from_slice(&self.advice);
        let mut lines = Vec::new();
        for (server, new) in self.new.iter().filter(|(_, new)| !new.is_empty()) {
            let pins = lock.servers.get(server);
            let (pinned, held): (Vec<_>, Vec<_>) =
                new.iter().map(|one| &one.id).partition(|id| pins.is_some_and(|pins| pins.items.contains_key(id)));
            let count = |list: &List| pinned.iter().filter(|id| id.kind == list.kind).count();
            let parts: Vec<_> = List::ALL
                .iter()
                .filter(|list| count(list) > 0)
                .map(|list| text::count(count(list), list.kind.as_str()))
                .collect();
            let waiting = format!("{} with findings, and not pinned", text::count(held.len(), "item"));
            lines.push(match (parts.is_empty(), held.is_empty()) {
                (true, true) => format!("Pinned {server}: it offers nothing."),
                (true, false) => format!("{server} has {waiting}."),
                (false, true) => format!("Pinned {server}: {}.", parts.join(", ")),
                (false, false) => format!("Pinned {server}: {}. It also has {waiting}.", parts.join(", ")),
            });
            let tools = pins.into_iter().flat_map(|pins| &pins.items).filter(|(id, _)| id.kind == ItemType::Tool);
            lines.extend(
                render::capabilities(tools.map(|(id, pin)| (id.label(), pin.capabilities.clone())))
                    .iter()
                    .map(|line| format!("  {line}")),
            );
        }
        lines.extend(
            (!self.advice.is_empty())
                .then(|| "Names that are shared by servers pinned together were accepted with them.".to_owned()),
        );
        lines
    }
}
