//! Merges many machines' inventories and repositories' locks. Each distinct contract is held once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rugstop_contract::{Capabilities, Digest, ItemType, Limits, Unchecked, json};
use rugstop_guard::Mode;
use rugstop_store::{LOCK_FILE, Project, files};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Inventory, Item, KIND, Server, VERSION};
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

/// An item in which two contracts differ. A description is `None` where a contract lacks the item.
#[derive(Serialize)]
pub(crate) struct Departure<'a> {
    pub(crate) r#type: ItemType,
    pub(crate) name: &'a str,
    pub(crate) usual: Option<&'a str>,
    pub(crate) here: Option<&'a str>,
}

impl Fleet {
    pub(crate) fn read(inputs: &[PathBuf]) -> Self {
        let mut fleet = Self::default();
        for found in inputs.iter().flat_map(|input| files_in(input)) {
            let (path, read) = match found {
                Ok(path) => (path.clone(), read(&path)),
                Err(error) => {
                    (error.path().unwrap_or(Path::new("")).to_owned(), Err(std::io::Error::from(error).into()))
                }
            };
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
        for mut server in servers {
            server.version = server.release.take().or(server.version);
            let (pending, is_unguarded) = (server.pending_count(), server.is_unguarded());
            let Server {
                name,
                origin,
                version,
                owner,
                clients,
                wrapped,
                mode,
                state,
                last_seen,
                tools,
                other_items,
                ..
            } = server;
            let items = Vec::from_iter(tools.into_iter().chain(other_items));
            // Not the report's own digest, or one machine could speak for the others.
            let contract = Item::digest_of_all(&items);
            if let Some(digest) = contract {
                self.contracts.entry(digest).or_insert(items);
            }
            let source = machine.clone();
            uses.push(Use {
                source,
                name,
                origin,
                version,
                owner,
                clients,
                wrapped,
                is_unguarded,
                mode,
                state,
                last_seen,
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
            split_version |= peer.is_some();
            contract.compared_with = peer.or(most_common.filter(is_other));
            let usual = contract.compared_with.map(|usual| departures(self.items(usual), self.items(contract.digest)));
            contract.differences = usual.unwrap_or_default();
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
    pairs.retain(|_, [usual, here]| usual.map(|item| item.digest) != here.map(|item| item.digest));
    let departure = |((r#type, name), pair): (_, [Option<&'a Item>; 2])| {
        let [usual, here] = pair.map(|item| item.map(|item| item.description.as_str()));
        Departure { r#type, name, usual, here }
    };
    pairs.into_iter().map(departure).collect()
}

/// In a folder, each `.json` and `.lock` file. In a repository below it, where most are something else, only the locks.
fn files_in(input: &Path) -> impl Iterator<Item = walkdir::Result<PathBuf>> {
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
    };
    let mut repository: Option<PathBuf> = None;
    let mut is_input = move |entry: &walkdir::DirEntry| {
        let path = entry.path();
        repository.take_if(|root| !path.starts_with(root));
        if path.is_dir() {
            // The folder that was named may be a repository of reports.
            let is_repository = path.join(LOCK_FILE).exists() || (entry.depth() > 0 && path.join(".git").exists());
            repository = repository.take().or(is_repository.then(|| path.to_owned()));
            return false;
        }
        let has_ending = path
            .extension()
            .is_some_and(|ending| ["json", "lock"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
        entry.depth() == 0
            || (path.is_file() && (entry.file_name() == LOCK_FILE || (has_ending && repository.is_none())))
    };
    let entries = WalkDir::new(input).sort_by_file_name().into_iter().filter_entry(is_searched);
    entries
        .filter(move |entry| entry.as_ref().map_or(true, &mut is_input))
        .map(|entry| entry.map(walkdir::DirEntry::into_path))
}

fn read(path: &Path) -> Result<Inventory> {
    let text = files::read_text(path)?;
    let value = json::parse(text.as_bytes(), Limits::MAX_NESTING + 16);
    if path.extension().is_some_and(|ending| ending == "lock")
        || value.as_ref().is_ok_and(|value| value["servers"].is_object())
    {
        return of_lock(path, &text);
    }
    let value = value?;
    match value["report"].as_str() {
        Some(KIND) => {
            ensure!(value["version"].as_u64() <= Some(VERSION), "a newer rugstop wrote this; upgrade this one")
        }
        Some(_) => bail!("this is a merged report; give the reports that it was made from"),
        None => bail!("neither a lock nor the output of `rugstop report --format json`"),
    }
    Inventory::deserialize(value).context("the report is damaged")
}

/// A repository goes by its folder.
fn of_lock(path: &Path, text: &str) -> Result<Inventory> {
    let folder = path.parent().filter(|folder| path.ends_with(LOCK_FILE) && folder.file_name().is_some());
    let lock = Project::parse_lock(path, text)?;
    let server =
        |(name, pins): (&String, _)| Server { state: "approved".to_owned(), ..Server::of(name, Some(pins), None, &[]) };
    let servers = lock.servers.iter().map(server).collect();
    Ok(Inventory { machine: terminal::path(folder.unwrap_or(path)), servers, ..Inventory::default() })
}
