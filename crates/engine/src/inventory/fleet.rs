//! Merges many machines' inventories and repositories' locks. Each distinct contract and finding is held once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use rugstop_contract::{Digest, Unchecked};
use serde::Serialize;

use super::findings::ReportedFinding;
use super::fleet_server::{FleetServer, Installation};
use super::{Inventory, Item, Server, inputs};
use crate::workspace::shown_path;

/// The reports of many machines, and the locks of many repositories.
#[derive(Default)]
pub struct Fleet {
    /// The reports of each machine and folder, the newest last. Their servers' items are in `contracts`.
    reports: BTreeMap<(String, String), Vec<Report>>,
    contracts: BTreeMap<Digest, Vec<Item>>,
    findings: BTreeSet<Rc<ReportedFinding>>,
    pub unreadable: Vec<Unchecked>,
}

struct Report {
    file: String,
    time: String,
    uses: Vec<Installation>,
    unchecked: Vec<Unchecked>,
}

/// Something that was not checked.
#[derive(Serialize)]
pub(super) struct SourceUnchecked<'a> {
    /// The machine that says so. `None` for a file that the merge itself could not read.
    pub(super) source: Option<&'a str>,
    #[serde(flatten)]
    pub(super) what: &'a Unchecked,
}

/// A report that does not count, because a newer one has the same machine and folder.
#[derive(Serialize)]
pub(super) struct Superseded<'a> {
    pub(super) source: &'a str,
    pub(super) project: &'a str,
    pub(super) file: &'a str,
    pub(super) time: &'a str,
    /// The newer one's file.
    pub(super) by: &'a str,
    /// The servers of which it says something else.
    pub(super) differing: BTreeSet<&'a str>,
    /// Those among them that have a poison finding in it.
    pub(super) poisoned: BTreeSet<&'a str>,
}

impl Fleet {
    /// Reads the reports and locks in these files and folders. It is an error if there are none.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut fleet = Self::default();
        for (path, read) in inputs::read_all(paths) {
            let file = shown_path(&path);
            match read {
                Ok(inventory) => fleet.add(file, inventory),
                Err(error) => fleet.unreadable.push(Unchecked { server: file, reason: format!("{error:#}") }),
            }
        }
        ensure!(
            !fleet.reports.is_empty() || !fleet.unreadable.is_empty(),
            "nothing to merge: no .json report and no lock was found"
        );
        Ok(fleet)
    }

    fn add(&mut self, file: String, Inventory { machine, project, time, servers, unchecked, .. }: Inventory) {
        let uses = servers.into_iter().map(|server| self.installation(&machine, server)).collect();
        let reports = self.reports.entry((machine, project)).or_default();
        let place = reports.partition_point(|known| known.time <= time);
        reports.insert(place, Report { file, time, uses, unchecked });
    }

    fn installation(&mut self, machine: &str, server: Server) -> Installation {
        let findings = ReportedFinding::all_of(&server).map(|finding| {
            let shared = self.findings.get(&finding).cloned().unwrap_or_else(|| Rc::new(finding));
            self.findings.insert(Rc::clone(&shared));
            shared
        });
        let (findings, pending) = (findings.collect(), server.pending_count());
        let (is_unguarded, is_only_observed) = (server.is_unguarded(), server.is_only_observed());
        let items = Vec::from_iter(server.tools.into_iter().chain(server.other_items));
        // Not the report's own digest, or one machine could speak for the others.
        let contract = Item::digest_of_all(&items);
        if let Some(digest) = contract {
            self.contracts.entry(digest).or_insert(items);
        }
        Installation {
            source: machine.to_owned(),
            name: server.name,
            origin: server.origin,
            version: server.release.or(server.version),
            owner: server.owner,
            clients: server.clients,
            wrapped: server.wrapped,
            is_unguarded,
            is_only_observed,
            mode: server.mode,
            state: server.state,
            last_seen: server.last_seen,
            pending,
            findings,
            contract,
        }
    }

    pub(super) fn sources(&self) -> BTreeSet<&str> {
        self.reports.keys().map(|(source, _)| source.as_str()).collect()
    }

    /// The reports that count, each with its source.
    fn newest(&self) -> impl Iterator<Item = (&str, &Report)> {
        self.reports.iter().filter_map(|((source, _), reports)| Some((source.as_str(), reports.last()?)))
    }

    /// The files that could not be read, and then what each machine could not check.
    pub(super) fn unchecked(&self) -> Vec<SourceUnchecked<'_>> {
        let unreadable = self.unreadable.iter().map(|what| SourceUnchecked { source: None, what });
        let mut seen = BTreeSet::new();
        let reported =
            self.newest().flat_map(|(source, report)| report.unchecked.iter().map(move |what| (source, what)));
        // The user's own lock is in the report of each of their projects.
        let reported = reported.filter(|&(source, what)| seen.insert((source, &what.server, &what.reason)));
        unreadable.chain(reported.map(|(source, what)| SourceUnchecked { source: Some(source), what })).collect()
    }

    /// The reports that do not count. Those that held something which the newest does not come first.
    pub(super) fn superseded(&self) -> Vec<Superseded<'_>> {
        let mut all = Vec::new();
        for ((source, project), reports) in &self.reports {
            let Some((newest, older)) = reports.split_last() else { continue };
            let current = BTreeSet::from_iter(newest.uses.iter().map(Installation::facts));
            for Report { file, time, uses, .. } in older {
                let differing = uses.iter().filter(|one| !current.contains(&one.facts()));
                let poisoned = differing.clone().filter(|one| one.has_poison()).map(|one| one.name.as_str()).collect();
                let differing = differing.map(|one| one.name.as_str()).collect();
                all.push(Superseded { source, project, file, time, by: &newest.file, differing, poisoned });
            }
        }
        all.sort_by_key(|one| (one.poisoned.is_empty(), one.differing.is_empty()));
        all
    }

    /// Those that need a look come first, and then the most used.
    pub(super) fn servers(&self) -> Vec<FleetServer<'_>> {
        let mut by_origin: BTreeMap<&str, Vec<&Installation>> = BTreeMap::new();
        for one in self.newest().flat_map(|(_, report)| &report.uses) {
            by_origin.entry(&one.origin).or_default().push(one);
        }
        let server = |(origin, uses)| FleetServer::of(origin, uses, &self.contracts);
        let mut all: Vec<_> = by_origin.into_iter().map(server).collect();
        all.sort_by_key(|one| Reverse((one.has_poison(), one.split_version, one.contracts.len() > 1, one.uses.len())));
        all
    }
}
