//! The report on a fleet.

use std::collections::BTreeSet;

use rugstop_contract::{Digest, Unchecked, text};
use serde::Serialize;

use super::{listed, or_empty};
use crate::inventory::VERSION;
use crate::inventory::fleet::{Contract, Departure, Fleet, Spread, Use};
use crate::render::{self, Document, Section, Table};

/// JSON and CSV name them all.
const NAMED: usize = 12;

/// Keys may be added, and none may go.
#[derive(Serialize)]
pub(super) struct Merged<'a> {
    version: u64,
    report: &'static str,
    sources: BTreeSet<&'a str>,
    servers: Vec<Spread<'a>>,
    unchecked: &'a [Unchecked],
}

impl<'a> Merged<'a> {
    pub(super) fn of(fleet: &'a Fleet) -> Self {
        let (sources, servers) = (fleet.sources(), fleet.servers());
        Self { version: VERSION, report: "fleet", sources, servers, unchecked: &fleet.unreadable }
    }

    pub(super) fn document(&self) -> Document {
        let divided = Vec::from_iter(self.servers.iter().filter(|server| server.contracts.len() > 1));
        let summary = format!(
            "{} from {}: {} with more than one contract, {} of those under one version.",
            text::count(self.servers.len(), "server"),
            text::count(self.sources.len(), "source"),
            divided.len(),
            divided.iter().filter(|server| server.split_version).count(),
        );
        let columns = &["Server", "Sources", "Versions", "Contracts", "Not wrapped", "Pending", "Not pinned"];
        let mut sections = vec![(
            "Servers".to_owned(),
            Section::Table(Table { columns, rows: self.servers.iter().map(overview).collect() }),
        )];
        for server in divided {
            let how =
                if server.split_version { "different contracts under one version" } else { "different contracts" };
            let lines = server.contracts.iter().flat_map(contract_lines).collect();
            sections.push((format!("{}: {how}", server.origin), Section::Lines(lines)));
        }
        let users = |server: &Spread| format!("{}: {}", server.origin, some_of(&sources(server, |_| true)));
        sections.push(("Who runs what".to_owned(), Section::Lines(self.servers.iter().map(users).collect())));
        Document { title: "MCP servers of the fleet".to_owned(), summary: vec![summary], sections }
    }

    pub(super) fn sheet(&self) -> Table {
        let row = |server: &Spread, one: &Use| {
            vec![
                server.origin.to_owned(),
                one.source.clone(),
                one.name.clone(),
                or_empty(&one.version),
                or_empty(&one.owner),
                listed(&one.clients),
                or_empty(&one.wrapped),
                or_empty(&one.mode),
                one.state.clone(),
                or_empty(&one.last_seen),
                one.pending.to_string(),
                or_empty(&one.contract),
                server.contracts.len().to_string(),
                server.split_version.to_string(),
            ]
        };
        let columns = &[
            "origin",
            "source",
            "server",
            "version",
            "owner",
            "clients",
            "wrapped",
            "mode",
            "state",
            "last_seen",
            "pending",
            "contract",
            "contracts",
            "split_version",
        ];
        let rows = self.servers.iter().flat_map(|server| server.uses.iter().map(|one| row(server, one)));
        Table { columns, rows: rows.collect() }
    }
}

fn sources<'a>(server: &Spread<'a>, holds: fn(&Use) -> bool) -> BTreeSet<&'a str> {
    server.uses.iter().filter(|one| holds(one)).map(|one| one.source.as_str()).collect()
}

fn overview(server: &Spread) -> Vec<String> {
    let count = |holds| sources(server, holds).len().to_string();
    vec![
        server.origin.to_owned(),
        count(|_| true),
        some_of(&server.uses.iter().filter_map(|one| one.version.as_deref()).collect()),
        server.contracts.len().to_string(),
        count(|one| one.is_unguarded),
        count(|one| one.pending > 0),
        count(|one| one.state == "unpinned"),
    ]
}

fn contract_lines(contract: &Contract) -> Vec<String> {
    let short = |digest: Digest| digest.hex()[..12].to_owned();
    let version = if contract.versions.is_empty() { "unknown".to_owned() } else { some_of(&contract.versions) };
    let (digest, tools) = (short(contract.digest), text::count(contract.tools, "tool"));
    let head = format!("{digest}, version {version}, {tools}, for {}", some_of(&contract.sources));
    let departure = |Departure { r#type, name, usual, here }: &Departure| {
        let what = match (usual, here) {
            (_, None) => "is missing".to_owned(),
            (None, Some(here)) => format!("is only here: {}", render::word_diff("", here)),
            (Some(usual), Some(here)) if usual == here => "differs in a field that reports do not hold".to_owned(),
            (Some(usual), Some(here)) => format!("differs: {}", render::word_diff(usual, here)),
        };
        format!("{digest} against {}: {type} {name} {what}", or_empty(&contract.compared_with.map(short)))
    };
    [head].into_iter().chain(contract.differences.iter().map(departure)).collect()
}

fn some_of(names: &BTreeSet<&str>) -> String {
    let rest = names.len().saturating_sub(NAMED);
    listed(names.iter().take(NAMED)) + &if rest > 0 { format!(" and {rest} more") } else { String::new() }
}
