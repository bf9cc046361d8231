//! One server across a fleet: its contracts, how they differ, and what was found in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rugstop_contract::{Capabilities, Digest, ItemType};
use rugstop_guard::Mode;
use serde::Serialize;

use super::Item;
use super::findings::ReportedFinding;

/// One server, on one machine or in one repository.
#[derive(Serialize)]
pub(super) struct Installation {
    pub(super) source: String,
    pub(super) name: String,
    #[serde(skip)]
    pub(super) origin: String,
    pub(super) version: Option<String>,
    pub(super) owner: Option<String>,
    pub(super) clients: BTreeSet<String>,
    pub(super) wrapped: Option<bool>,
    #[serde(skip)]
    pub(super) is_unguarded: bool,
    #[serde(skip)]
    pub(super) is_only_observed: bool,
    pub(super) mode: Option<Mode>,
    pub(super) state: String,
    pub(super) last_seen: Option<String>,
    pub(super) pending: usize,
    #[serde(skip)]
    pub(super) findings: Vec<Rc<ReportedFinding>>,
    pub(super) contract: Option<Digest>,
}

impl Installation {
    pub(super) fn has_poison(&self) -> bool {
        self.findings.iter().any(|finding| finding.is_poison())
    }

    /// Whether its contract is the one in its lock.
    pub(super) fn is_as_approved(&self) -> bool {
        self.state != "unpinned" && !self.findings.iter().any(|finding| finding.is_drift())
    }

    /// Equal for two uses of which the merged report would say the same.
    pub(super) fn facts(&self) -> impl Ord {
        (&self.source, &self.name, self.contract, self.wrapped, self.mode, &self.state, &self.findings)
    }
}

/// One server, wherever it runs.
#[derive(Serialize)]
pub(super) struct FleetServer<'a> {
    pub(super) origin: &'a str,
    /// Two contracts claim one version, which no upgrade explains.
    pub(super) split_version: bool,
    /// The one that the others are compared with comes first.
    pub(super) contracts: Vec<FleetContract<'a>>,
    /// The most urgent first.
    pub(super) findings: Vec<FleetFinding<'a>>,
    pub(super) uses: Vec<&'a Installation>,
}

/// All that a server offers to some of the sources.
#[derive(Serialize)]
pub(super) struct FleetContract<'a> {
    pub(super) digest: Digest,
    pub(super) versions: BTreeSet<&'a str>,
    pub(super) sources: BTreeSet<&'a str>,
    /// Whether any source's lock approves it.
    pub(super) approved: bool,
    /// Whether any source has a poison finding on it.
    pub(super) poisoned: bool,
    pub(super) tools: usize,
    pub(super) capabilities: Capabilities,
    /// The contract that it is compared with: the first of its version, or else of all.
    pub(super) compared_with: Option<Digest>,
    pub(super) differences: Vec<ItemDifference<'a>>,
}

/// An item in which two contracts differ. A text is `None` where a contract lacks the item.
#[derive(Serialize)]
pub(super) struct ItemDifference<'a> {
    pub(super) r#type: ItemType,
    pub(super) name: &'a str,
    pub(super) usual: Option<&'a str>,
    pub(super) here: Option<&'a str>,
}

/// A finding, with every source that has it.
#[derive(Serialize)]
pub(super) struct FleetFinding<'a> {
    #[serde(flatten)]
    pub(super) finding: &'a ReportedFinding,
    pub(super) sources: BTreeSet<&'a str>,
}

impl<'a> FleetServer<'a> {
    pub(super) fn of(origin: &'a str, mut uses: Vec<&'a Installation>, known: &'a BTreeMap<Digest, Vec<Item>>) -> Self {
        let items = |digest: Digest| known.get(&digest).map_or(&[][..], Vec::as_slice);
        // A user's own servers are in the report of each of their projects.
        let mut seen = BTreeSet::new();
        uses.retain(|&one| seen.insert(one.facts()));
        let mut by_digest: BTreeMap<Digest, FleetContract> = BTreeMap::new();
        for (one, digest) in uses.iter().filter_map(|&one| Some((one, one.contract?))) {
            let contract = by_digest.entry(digest).or_insert_with(|| FleetContract::of(digest, items(digest)));
            contract.sources.insert(&one.source);
            contract.versions.extend(one.version.as_deref());
            contract.approved |= one.is_as_approved();
            contract.poisoned |= one.has_poison();
        }
        let mut contracts = Vec::from_iter(by_digest.into_values());
        // Most machines may be the ones that are attacked, so their number counts last.
        contracts.sort_by_key(|contract| Reverse((!contract.poisoned, contract.approved, contract.sources.len())));
        let (reference, mut of_version, mut split_version) =
            (contracts.first().map(|one| one.digest), BTreeMap::new(), false);
        for contract in &mut contracts {
            let is_other = |digest: &Digest| *digest != contract.digest;
            let usual = contract.versions.iter().map(|version| *of_version.entry(*version).or_insert(contract.digest));
            let peer = Vec::from_iter(usual).into_iter().find(is_other);
            contract.compared_with = peer.or(reference.filter(is_other));
            let usual = contract.compared_with.map(|usual| item_differences(items(usual), items(contract.digest)));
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
        Self { origin, split_version, contracts, findings: findings(&uses), uses }
    }

    pub(super) fn has_poison(&self) -> bool {
        self.findings.iter().any(|one| one.finding.is_poison())
    }
}

impl FleetContract<'_> {
    fn of(digest: Digest, items: &[Item]) -> Self {
        let tools = items.iter().filter(|item| item.r#type == ItemType::Tool);
        let (tools, capabilities) = (tools.clone().count(), tools.flat_map(|tool| tool.capabilities.clone()).collect());
        let (versions, sources, approved, poisoned, compared_with, differences) = Default::default();
        Self { digest, versions, sources, approved, poisoned, tools, capabilities, compared_with, differences }
    }
}

fn findings<'a>(uses: &[&'a Installation]) -> Vec<FleetFinding<'a>> {
    let mut sources: BTreeMap<&ReportedFinding, BTreeSet<&str>> = BTreeMap::new();
    for &one in uses {
        for finding in &one.findings {
            sources.entry(finding).or_default().insert(&one.source);
        }
    }
    let mut all = Vec::from_iter(sources.into_iter().map(|(finding, sources)| FleetFinding { finding, sources }));
    all.sort_by_key(|one| one.finding.urgency());
    all
}

fn item_differences<'a>(usual: &'a [Item], here: &'a [Item]) -> Vec<ItemDifference<'a>> {
    let mut pairs: BTreeMap<_, [Option<&Item>; 2]> = BTreeMap::new();
    for (side, items) in [usual, here].into_iter().enumerate() {
        for item in items {
            pairs.entry((item.r#type, item.name.as_str())).or_default()[side] = Some(item);
        }
    }
    pairs.retain(|_, pair| match *pair {
        [Some(usual), Some(here)] => !usual.may_be(here),
        [usual, here] => usual.or(here).is_some_and(|only| !only.optional),
    });
    let difference = |((r#type, name), pair): (_, [Option<&'a Item>; 2])| {
        let [usual, here] = pair.map(|item| item.map(|item| item.text.as_str()));
        ItemDifference { r#type, name, usual, here }
    };
    pairs.into_iter().map(difference).collect()
}
