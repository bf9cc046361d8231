//! Compares live servers with their pins, for `scan` and `diff`, and keeps what differs for `approve`.

use anyhow::Result;
use rugstop_contract::{Contract, Difference, Finding, ItemType, Lock, Report, ServerPins, Unchecked};
use rugstop_store::{Project, Settings};

use crate::survey::{self, Patience};
use crate::targets::Target;
use crate::terminal;

pub(crate) struct Check<'a> {
    project: &'a Project,
    settings: Settings,
    pub(crate) report: Report,
}

impl<'a> Check<'a> {
    pub(crate) fn new(project: &'a Project) -> Result<Self> {
        Ok(Self { project, settings: project.settings()?, report: Report::default() })
    }

    /// What each server offers now. One that cannot say is reported as unchecked.
    pub(crate) fn list(&mut self, targets: Vec<Target>, lock: &Lock, patience: &Patience) -> Vec<(Target, Contract)> {
        let results = survey::side_by_side(&targets, |target| {
            let pinned = lock.servers.get(&target.name).and_then(|pins| pins.facts.protocol.as_ref()?.parse().ok());
            let capture = patience.capture(target, &self.settings, pinned)?;
            capture.into_contract(&self.settings.limits()).map_err(|error| error.to_string())
        });
        let mut listed = Vec::new();
        for (target, result) in targets.into_iter().zip(results) {
            match result {
                Ok(contract) => listed.push((target, contract)),
                Err(reason) => self.report.unchecked.push(Unchecked { server: target.name, reason }),
            }
        }
        listed
    }

    pub(crate) fn compare(&mut self, target: &Target, pins: &ServerPins, seen: &Contract) {
        let name = &target.name;
        for list in seen.facts.unlisted.iter().filter_map(|kind| kind.list()) {
            let reason = format!("it advertises `{}` and does not answer it", list.method);
            if pins.facts.unlisted.contains(&list.kind) && pins.items.keys().all(|id| id.kind != list.kind) {
                terminal::warn(&format!("{name}: {reason}, so that list is not pinned"));
            } else {
                self.report.unchecked.push(Unchecked { server: name.clone(), reason });
            }
        }
        let differences = self.unless_live(name, pins.differences(seen));
        let kept = self.project.update_pending(name, |pending| {
            pending.forget(|id| !seen.facts.unlisted.contains(&id.kind));
            differences.iter().for_each(|difference| pending.record(pins, difference));
            pending.facts = (seen.facts != pins.facts).then(|| seen.facts.clone());
        });
        // The verdict stands where nothing can be stored, as on a read-only CI runner.
        if let Err(error) = kept {
            terminal::warn(&format!("{name}: `approve` will not see this result: {error:#}"));
        }
        let file = target.config.as_deref().map(terminal::path);
        self.add(name, file, differences, Finding::of_facts(name, &pins.facts, &seen.facts));
    }

    pub(crate) fn compare_offline(&mut self, name: &str, file: String, old: &ServerPins, new: &ServerPins) {
        for list in new.facts.unlisted.difference(&old.facts.unlisted).filter_map(|kind| kind.list()) {
            let reason = format!("{file} holds no answer to `{}`", list.method);
            self.report.unchecked.push(Unchecked { server: name.to_owned(), reason });
        }
        let differences = self.unless_live(name, old.differences_to(new));
        self.add(name, Some(file), differences, Finding::of_facts(name, &old.facts, &new.facts));
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    fn unless_live(&self, server: &str, mut differences: Vec<Difference>) -> Vec<Difference> {
        if self.settings.has_live_resources(server) {
            differences.retain(|difference| difference.id.kind != ItemType::Resource);
        }
        differences
    }

    fn add(&mut self, server: &str, file: Option<String>, differences: Vec<Difference>, facts: Option<Finding>) {
        let accepted = self.settings.accepted();
        let findings = differences.into_iter().map(|difference| Finding::of_difference(server, difference, &accepted));
        self.report.findings.extend(findings.chain(facts).map(|finding| Finding { file: file.clone(), ..finding }));
    }
}
