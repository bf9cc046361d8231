//! One server across a fleet: its contracts, how they differ, and what was found in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rugstop_contract::{Capabilities, Digest, ItemType};
use serde::Serialize;

use super::Item;
use super::fleet::Use;
use super::notices::Notice;

/// One server, wherever it runs.
#[derive(Serialize)]
pub struct Spread<'a> {
    pub origin: &'a str,
    /// Two contracts claim one version, which no upgrade explains.
    pub split_version: bool,
    /// The one that the others are compared with comes first.
    pub contracts: Vec<Contract<'a>>,
    /// The most urgent first.
    pub findings: Vec<Finding<'a>>,
    pub uses: Vec<&'a Use>,
}

/// All that a server offers to some of the sources.
#[derive(Serialize)]
pub struct Contract<'a> {
    pub digest: Digest,
    pub versions: BTreeSet<&'a str>,
    pub sources: BTreeSet<&'a str>,
    /// Whether any source's lock approves it.
    pub approved: bool,
    /// Whether any source has a poison finding on it.
    pub poisoned: bool,
    pub tools: usize,
    pub capabilities: Capabilities,
    /// The contract that it is compared with: the first of its version, or else of all.
    pub compared_with: Option<Digest>,
    pub differences: Vec<Departure<'a>>,
}

/// An item in which two contracts differ. A text is `None` where a contract lacks the item.
#[derive(Serialize)]
pub struct Departure<'a> {
    pub r#type: ItemType,
    pub name: &'a str,
    pub usual: Option<&'a str>,
    pub here: Option<&'a str>,
}

/// A finding, with every source that has it.
#[derive(Serialize)]
pub struct Finding<'a> {
    #[serde(flatten)]
    pub notice: &'a Notice,
    pub sources: BTreeSet<&'a str>,
}

impl<'a> Spread<'a> {
    pub(super) fn of(origin: &'a str, mut uses: Vec<&'a Use>, known: &'a BTreeMap<Digest, Vec<Item>>) -> Self {
        let items = |digest: Digest| known.get(&digest).map_or(&[][..], Vec::as_slice);
        // A user's own servers are in the report of each of their projects.
        let mut seen = BTreeSet::new();
        uses.retain(|&one| seen.insert(one.facts()));
        let mut by_digest: BTreeMap<Digest, Contract> = BTreeMap::new();
        for (one, digest) in uses.iter().filter_map(|&one| Some((one, one.contract?))) {
            let contract = by_digest.entry(digest).or_insert_with(|| Contract::of(digest, items(digest)));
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
            let usual = contract.compared_with.map(|usual| departures(items(usual), items(contract.digest)));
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

    pub fn has_poison(&self) -> bool {
        self.findings.iter().any(|finding| finding.notice.is_poison())
    }
}

impl Contract<'_> {
    fn of(digest: Digest, items: &[Item]) -> Self {
        let tools = items.iter().filter(|item| item.r#type == ItemType::Tool);
        let (tools, capabilities) = (tools.clone().count(), tools.flat_map(|tool| tool.capabilities.clone()).collect());
        let (versions, sources, approved, poisoned, compared_with, differences) = Default::default();
        Self { digest, versions, sources, approved, poisoned, tools, capabilities, compared_with, differences }
    }
}

fn findings<'a>(uses: &[&'a Use]) -> Vec<Finding<'a>> {
    let mut sources: BTreeMap<&Notice, BTreeSet<&str>> = BTreeMap::new();
    for &one in uses {
        for notice in &one.notices {
            sources.entry(notice).or_default().insert(&one.source);
        }
    }
    let mut all = Vec::from_iter(sources.into_iter().map(|(notice, sources)| Finding { notice, sources }));
    all.sort_by_key(|finding| finding.notice.urgency());
    all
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
