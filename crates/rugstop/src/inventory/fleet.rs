//! Merges many machines' inventories and repositories' locks. Each distinct contract is held once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rugstop_contract::{Capabilities, Digest, ItemType, Unchecked};
use rugstop_guard::Mode;
use serde::Serialize;

use super::{Inventory, Item, inputs};
use crate::terminal;

#[derive(Default)]
pub(crate) struct Fleet {
    /// The newest report of each machine and folder, with its time. Its servers' items are in `contracts`.
    reports: BTreeMap<(String, String), (String, Vec<Use>)>,
    contracts: BTreeMap<Digest, Vec<Item>>,
    pub(crate) unreadable: Vec<Unchecked>,
}

/// One server, on one machine or in one repository.
#[derive(Serialize)]
pub(crate) struct Use {
    pub(crate) source: String,
    pub(crate) name: String,
    #[serde(skip)]
    origin: String,
    pub(crate) version: Option<String>,
    pub(crate) owner: Option<String>,
    pub(crate) clients: BTreeSet<String>,
    pub(crate) wrapped: Option<bool>,
    #[serde(skip)]
    pub(crate) is_unguarded: bool,
    pub(crate) mode: Option<Mode>,
    pub(crate) state: String,
    pub(crate) last_seen: Option<String>,
    pub(crate) pending: usize,
    pub(crate) contract: Option<Digest>,
}

/// One server, wherever it runs.
#[derive(Serialize)]
pub(crate) struct Spread<'a> {
    pub(crate) origin: &'a str,
    /// Two contracts claim one version, which no upgrade explains.
    pub(crate) split_version: bool,
    /// The most common first.
    pub(crate) contracts: Vec<Contract<'a>>,
    pub(crate) uses: Vec<&'a Use>,
}

#[derive(Serialize)]
pub(crate) struct Contract<'a> {
    pub(crate) digest: Digest,
    pub(crate) versions: BTreeSet<&'a str>,
    pub(crate) sources: BTreeSet<&'a str>,
    pub(crate) tools: usize,
    pub(crate) capabilities: Capabilities,
    /// The contract that it is compared with: the most common of its version, or else of all.
    pub(crate) compared_with: Option<Digest>,
    pub(crate) differences: Vec<Departure<'a>>,
}

/// An item in which two contracts differ. A text is `None` where a contract lacks the item.
#[derive(Serialize)]
pub(crate) struct Departure<'a> {
    pub(crate) r#type: ItemType,
    pub(crate) name: &'a str,
    pub(crate) usual: Option<&'a str>,
    pub(crate) here: Option<&'a str>,
}

impl Fleet {
    pub(crate) fn read(paths: &[PathBuf]) -> Self {
        let mut fleet = Self::default();
        for (path, read) in inputs::read_all(paths) {
            match read {
                Ok(inventory) => fleet.add(inventory),
                Err(error) => {
                    fleet.unreadable.push(Unchecked { server: terminal::path(&path), reason: format!("{error:#}") })
                }
            }
        }
        fleet
    }

    fn add(&mut self, Inventory { machine, project, time, servers, .. }: Inventory) {
        let mut uses = Vec::new();
        for server in servers {
            let (pending, is_unguarded) = (server.pending_count(), server.is_unguarded());
            let items = Vec::from_iter(server.tools.into_iter().chain(server.other_items));
            // Not the report's own digest, or one machine could speak for the others.
            let contract = Item::digest_of_all(&items);
            if let Some(digest) = contract {
                self.contracts.entry(digest).or_insert(items);
            }
            uses.push(Use {
                source: machine.clone(),
                name: server.name,
                origin: server.origin,
                version: server.release.or(server.version),
                owner: server.owner,
                clients: server.clients,
                wrapped: server.wrapped,
                is_unguarded,
                mode: server.mode,
                state: server.state,
                last_seen: server.last_seen,
                pending,
                contract,
            });
        }
        let known = self.reports.entry((machine, project)).or_default();
        if time >= known.0 {
            *known = (time, uses);
        }
    }

    pub(crate) fn sources(&self) -> BTreeSet<&str> {
        self.reports.keys().map(|(source, _)| source.as_str()).collect()
    }

    /// Those that need a look come first, and then the most used.
    pub(crate) fn servers(&self) -> Vec<Spread<'_>> {
        let mut by_origin: BTreeMap<&str, Vec<&Use>> = BTreeMap::new();
        for one in self.reports.values().flat_map(|(_, uses)| uses) {
            by_origin.entry(&one.origin).or_default().push(one);
        }
        let mut all: Vec<_> = by_origin.into_iter().map(|(origin, uses)| self.spread(origin, uses)).collect();
        all.sort_by_key(|one| Reverse((one.split_version, one.contracts.len() > 1, one.uses.len())));
        all
    }

    fn spread<'a>(&'a self, origin: &'a str, mut uses: Vec<&'a Use>) -> Spread<'a> {
        // A user's own servers are in the report of each of their projects.
        let mut seen = BTreeSet::new();
        uses.retain(|one| seen.insert((&one.source, &one.name, one.contract, one.wrapped, &one.state)));
        let mut by_digest: BTreeMap<Digest, Contract> = BTreeMap::new();
        for (one, digest) in uses.iter().filter_map(|one| Some((one, one.contract?))) {
            let contract = by_digest.entry(digest).or_insert_with(|| self.contract(digest));
            contract.sources.insert(&one.source);
            contract.versions.extend(one.version.as_deref());
        }
        let mut contracts = Vec::from_iter(by_digest.into_values());
        contracts.sort_by_key(|contract| Reverse(contract.sources.len()));
        let (most_common, mut of_version, mut split_version) =
            (contracts.first().map(|one| one.digest), BTreeMap::new(), false);
        for contract in &mut contracts {
            let is_other = |digest: &Digest| *digest != contract.digest;
            let usual = contract.versions.iter().map(|version| *of_version.entry(*version).or_insert(contract.digest));
            let peer = Vec::from_iter(usual).into_iter().find(is_other);
            contract.compared_with = peer.or(most_common.filter(is_other));
            let usual = contract.compared_with.map(|usual| departures(self.items(usual), self.items(contract.digest)));
            contract.differences = usual.unwrap_or_default();
            split_version |= peer.is_some() && !contract.differences.is_empty();
        }
        // One that differs only in the variation which it allows is no other contract.
        let alike =
            Vec::from_iter(contracts.extract_if(.., |one| one.compared_with.is_some() && one.differences.is_empty()));
        for same in alike {
            let usual = contracts.iter().position(|one| Some(one.digest) == same.compared_with).unwrap_or(0);
            contracts[usual].sources.extend(same.sources);
            contracts[usual].versions.extend(same.versions);
        }
        Spread { origin, split_version, contracts, uses }
    }

    fn items(&self, contract: Digest) -> &[Item] {
        self.contracts.get(&contract).map_or(&[], Vec::as_slice)
    }

    fn contract(&self, digest: Digest) -> Contract<'_> {
        let tools = self.items(digest).iter().filter(|item| item.r#type == ItemType::Tool);
        let capabilities = tools.clone().flat_map(|tool| tool.capabilities.clone()).collect();
        let (versions, sources, compared_with, differences) = Default::default();
        Contract { digest, versions, sources, tools: tools.count(), capabilities, compared_with, differences }
    }
}

fn departures<'a>(usual: &'a [Item], here: &'a [Item]) -> Vec<Departure<'a>> {
    let mut pairs: BTreeMap<_, [Option<&Item>; 2]> = BTreeMap::new();
    for (side, items) in [usual, here].into_iter().enumerate() {
        items.iter().for_each(|item| pairs.entry((item.r#type, item.name.as_str())).or_default()[side] = Some(item));
    }
    pairs.retain(|_, pair| match *pair {
        [Some(usual), Some(here)] => !usual.may_be(here),
        [usual, here] => usual.or(here).is_some_and(|only| !only.optional),
    });
    let departure = |((r#type, name), pair): (_, [Option<&'a Item>; 2])| {
        let [usual, here] = pair.map(|item| item.map(|item| item.text.as_str()));
        Departure { r#type, name, usual, here }
    };
    pairs.into_iter().map(departure).collect()
}
