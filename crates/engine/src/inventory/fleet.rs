//! Merges many machines' inventories and repositories' locks. Each distinct contract and finding is held once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use rugstop_contract::{Digest, Unchecked};
use rugstop_guard::Mode;
use serde::Serialize;

use super::notices::Notice;
use super::spread::Spread;
use super::{Inventory, Item, Server, inputs};
use crate::workspace::shown_path;

#[derive(Default)]
pub struct Fleet {
    /// The reports of each machine and folder, the newest last. Their servers' items are in `contracts`.
    reports: BTreeMap<(String, String), Vec<Report>>,
    contracts: BTreeMap<Digest, Vec<Item>>,
    notices: BTreeSet<Rc<Notice>>,
    pub unreadable: Vec<Unchecked>,
}

struct Report {
    file: String,
    time: String,
    uses: Vec<Use>,
    unchecked: Vec<Unchecked>,
}

/// One server, on one machine or in one repository.
#[derive(Serialize)]
pub struct Use {
    pub source: String,
    pub name: String,
    #[serde(skip)]
    origin: String,
    pub version: Option<String>,
    pub owner: Option<String>,
    pub clients: BTreeSet<String>,
    pub wrapped: Option<bool>,
    #[serde(skip)]
    pub is_unguarded: bool,
    #[serde(skip)]
    pub is_only_observed: bool,
    pub mode: Option<Mode>,
    pub state: String,
    pub last_seen: Option<String>,
    pub pending: usize,
    #[serde(skip)]
    pub(super) notices: Vec<Rc<Notice>>,
    pub contract: Option<Digest>,
}

/// Something that was not checked.
#[derive(Serialize)]
pub struct Gap<'a> {
    /// The machine that says so. `None` for a file that the merge itself could not read.
    pub source: Option<&'a str>,
    #[serde(flatten)]
    pub what: &'a Unchecked,
}

/// A report that does not count, because a newer one has the same machine and folder.
#[derive(Serialize)]
pub struct Superseded<'a> {
    pub source: &'a str,
    pub project: &'a str,
    pub file: &'a str,
    pub time: &'a str,
    /// The newer one's file.
    pub by: &'a str,
    /// The servers of which it says something else.
    pub differing: BTreeSet<&'a str>,
    /// Those among them that have a poison finding in it.
    pub poisoned: BTreeSet<&'a str>,
}

impl Fleet {
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut fleet = Self::default();
        for (path, read) in inputs::read_all(paths) {
            let file = shown_path(&path);
            match read {
                Ok(inventory) => fleet.add(file, inventory),
                Err(error) => fleet.unreadable.push(Unchecked { server: file, reason: format!("{error:#}") }),
            }
        }
        fleet
    }

    fn add(&mut self, file: String, Inventory { machine, project, time, servers, unchecked, .. }: Inventory) {
        let uses = servers.into_iter().map(|server| self.use_of(&machine, server)).collect();
        let reports = self.reports.entry((machine, project)).or_default();
        let place = reports.partition_point(|known| known.time <= time);
        reports.insert(place, Report { file, time, uses, unchecked });
    }

    fn use_of(&mut self, machine: &str, server: Server) -> Use {
        let notices = Notice::all_of(&server).map(|notice| {
            let shared = self.notices.get(&notice).cloned().unwrap_or_else(|| Rc::new(notice));
            self.notices.insert(Rc::clone(&shared));
            shared
        });
        let (notices, pending) = (notices.collect(), server.pending_count());
        let (is_unguarded, is_only_observed) = (server.is_unguarded(), server.is_only_observed());
        let items = Vec::from_iter(server.tools.into_iter().chain(server.other_items));
        // Not the report's own digest, or one machine could speak for the others.
        let contract = Item::digest_of_all(&items);
        if let Some(digest) = contract {
            self.contracts.entry(digest).or_insert(items);
        }
        Use {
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
            notices,
            contract,
        }
    }

    pub fn sources(&self) -> BTreeSet<&str> {
        self.reports.keys().map(|(source, _)| source.as_str()).collect()
    }

    /// The reports that count, each with its source.
    fn newest(&self) -> impl Iterator<Item = (&str, &Report)> {
        self.reports.iter().filter_map(|((source, _), reports)| Some((source.as_str(), reports.last()?)))
    }

    /// The files that could not be read, and then what each machine could not check.
    pub fn gaps(&self) -> Vec<Gap<'_>> {
        let unreadable = self.unreadable.iter().map(|what| Gap { source: None, what });
        let mut seen = BTreeSet::new();
        let reported =
            self.newest().flat_map(|(source, report)| report.unchecked.iter().map(move |what| (source, what)));
        // The user's own lock is in the report of each of their projects.
        let reported = reported.filter(|&(source, what)| seen.insert((source, &what.server, &what.reason)));
        unreadable.chain(reported.map(|(source, what)| Gap { source: Some(source), what })).collect()
    }

    /// The reports that do not count. Those that held something which the newest does not come first.
    pub fn superseded(&self) -> Vec<Superseded<'_>> {
        let mut all = Vec::new();
        for ((source, project), reports) in &self.reports {
            let Some((newest, older)) = reports.split_last() else { continue };
            let current = BTreeSet::from_iter(newest.uses.iter().map(Use::facts));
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
    pub fn servers(&self) -> Vec<Spread<'_>> {
        let mut by_origin: BTreeMap<&str, Vec<&Use>> = BTreeMap::new();
        for one in self.newest().flat_map(|(_, report)| &report.uses) {
            by_origin.entry(&one.origin).or_default().push(one);
        }
        let spread = |(origin, uses)| Spread::of(origin, uses, &self.contracts);
        let mut all: Vec<_> = by_origin.into_iter().map(spread).collect();
        all.sort_by_key(|one| Reverse((one.has_poison(), one.split_version, one.contracts.len() > 1, one.uses.len())));
        all
    }
}

impl Use {
    pub fn has_poison(&self) -> bool {
        self.notices.iter().any(|notice| notice.is_poison())
    }

    /// Whether its contract is the one in its lock.
    pub(super) fn is_as_approved(&self) -> bool {
        self.state != "unpinned" && !self.notices.iter().any(|notice| notice.is_drift())
    }

    /// Equal for two uses of which the merged report would say the same.
    pub(super) fn facts(&self) -> impl Ord {
        (&self.source, &self.name, self.contract, self.wrapped, self.mode, &self.state, &self.notices)
    }
}
