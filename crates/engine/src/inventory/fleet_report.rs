//! The report on a fleet.

use std::collections::BTreeSet;

use rugstop_contract::{Digest, TextChange, text};
use rugstop_render::{Document, Line, Reportable, Section, Table};
use serde::Serialize;

use super::VERSION;
use super::findings::ReportedFinding;
use super::fleet::{Fleet, SourceUnchecked, Superseded};
use super::fleet_server::Installation;
use super::fleet_server::{FleetContract, FleetFinding, FleetServer, ItemDifference};
use super::wording::{listed, or_empty, unchecked_line};

/// A list shows this many names. JSON has them all.
const MAX_NAMES: usize = 12;

type Condition = fn(&Installation) -> bool;

/// The ways in which a server that a client starts is not held to its lock.
const UNENFORCED: [(&str, Condition); 2] =
    [("Not wrapped", |one| one.is_unguarded), ("Only observed", |one| one.is_only_observed)];

/// The reports of many machines, merged. Keys may be added, and none may go.
#[derive(Serialize)]
pub struct FleetReport<'a> {
    version: u64,
    report: &'static str,
    sources: BTreeSet<&'a str>,
    servers: Vec<FleetServer<'a>>,
    unchecked: Vec<SourceUnchecked<'a>>,
    superseded: Vec<Superseded<'a>>,
}

impl<'a> FleetReport<'a> {
    pub fn of(fleet: &'a Fleet) -> Self {
        let (sources, servers) = (fleet.sources(), fleet.servers());
        let (unchecked, superseded) = (fleet.unchecked(), fleet.superseded());
        Self { version: VERSION, report: "fleet", sources, servers, unchecked, superseded }
    }

    /// A line for each thing that could not be checked.
    pub fn unchecked_lines(&self) -> Vec<String> {
        let line = |one: &SourceUnchecked| match one.source {
            Some(source) => format!("{source}: {}", unchecked_line(one.what)),
            None => unchecked_line(one.what),
        };
        self.unchecked.iter().map(line).collect()
    }

    /// A line for each report that a newer one has replaced.
    pub fn superseded_lines(&self) -> Vec<String> {
        let line = |Superseded { source, file, time, by, differing, poisoned, .. }: &Superseded| {
            let lost = match (poisoned.is_empty(), differing.is_empty()) {
                (false, _) => format!(" It had a poison finding for {}.", some_of(poisoned)),
                (true, false) => format!(" It said something else of {}.", some_of(differing)),
                (true, true) => String::new(),
            };
            format!("{source}: {file} of {time} is superseded by {by}.{lost}")
        };
        // One with poison is never left out.
        let shown = MAX_NAMES.max(self.superseded.iter().filter(|one| !one.poisoned.is_empty()).count());
        let mut lines = Vec::from_iter(self.superseded.iter().take(shown).map(line));
        if self.superseded.len() > shown {
            lines.push(format!("--json also names the other {}.", self.superseded.len() - shown));
        }
        if !lines.is_empty() {
            lines.push("If these come from different machines, give each its own name with --machine.".to_owned());
        }
        lines
    }

    /// The counts, and then a sentence for each thing that is wrong somewhere.
    fn headline(&self) -> Vec<String> {
        let divided = self.servers.iter().filter(|server| server.contracts.len() > 1);
        let mut lines = vec![format!(
            "{} from {}: {} with more than one contract, {} of those under one version.",
            text::count(self.servers.len(), "server"),
            text::count(self.sources.len(), "source"),
            divided.clone().count(),
            divided.filter(|server| server.split_version).count(),
        )];
        let having = |condition: Condition| {
            BTreeSet::from_iter(self.servers.iter().flat_map(|server| sources(server, condition)))
        };
        let unchecked = BTreeSet::from_iter(self.unchecked.iter().map(|one| one.source.unwrap_or(&one.what.server)));
        let superseded_poison = self.superseded.iter().filter(|one| !one.poisoned.is_empty());
        let faults = [
            ("Poison", having(Installation::has_poison)),
            ("Poison in a superseded report", superseded_poison.map(|one| one.source).collect()),
            ("Not checked", unchecked),
            ("Awaiting review", having(|one| one.pending > 0)),
        ];
        let faults = faults.into_iter().chain(UNENFORCED.map(|(fault, condition)| (fault, having(condition))));
        let faults = faults.filter(|(_, sources)| !sources.is_empty());
        lines.extend(faults.map(|(fault, sources)| format!("{fault}: {}.", some_of(&sources))));
        if !self.superseded.is_empty() {
            let count = text::count(self.superseded.len(), "report");
            lines.push(format!("Superseded: {count}, since only the newest of each machine and folder counts."));
        }
        lines
    }
}

impl Reportable for FleetReport<'_> {
    fn document(&self) -> Document {
        let mut sections = vec![
            ("Not checked".to_owned(), Section::lines(self.unchecked_lines())),
            ("Servers".to_owned(), Section::Table(overview(&self.servers))),
        ];
        for server in &self.servers {
            let findings = server.findings.iter().flat_map(|finding| finding_lines(server, finding));
            sections.push((format!("{}: findings", server.origin), Section::Lines(findings.collect())));
            if server.contracts.len() > 1 {
                let how = if server.split_version { " under one version" } else { "" };
                let lines = server.contracts.iter().flat_map(contract_lines).collect();
                sections.push((format!("{}: different contracts{how}", server.origin), Section::Lines(lines)));
            }
        }
        let users = |condition: Condition| {
            let all = self.servers.iter().map(|server| (server.origin, sources(server, condition)));
            let all = all.filter(|(_, sources)| !sources.is_empty());
            Section::lines(all.map(|(origin, sources)| format!("{origin}: {}", some_of(&sources))))
        };
        sections.extend(UNENFORCED.map(|(heading, condition)| (heading.to_owned(), users(condition))));
        sections.push(("Superseded".to_owned(), Section::lines(self.superseded_lines())));
        sections.push(("Who runs what".to_owned(), users(|_| true)));
        Document { title: "MCP servers of the fleet".to_owned(), summary: self.headline(), sections }
    }

    fn sheet(&self) -> Table {
        let uses = self.servers.iter().flat_map(|server| server.uses.iter().map(move |&one| (server, one)));
        Table::of::<(&FleetServer, &Installation)>(
            &Vec::from_iter(uses),
            &[
                ("origin", &|(server, _)| server.origin.to_owned()),
                ("source", &|(_, one)| one.source.clone()),
                ("server", &|(_, one)| one.name.clone()),
                ("version", &|(_, one)| or_empty(&one.version)),
                ("owner", &|(_, one)| or_empty(&one.owner)),
                ("clients", &|(_, one)| listed(&one.clients)),
                ("wrapped", &|(_, one)| or_empty(&one.wrapped)),
                ("mode", &|(_, one)| or_empty(&one.mode)),
                ("state", &|(_, one)| one.state.clone()),
                ("last_seen", &|(_, one)| or_empty(&one.last_seen)),
                ("pending", &|(_, one)| one.pending.to_string()),
                ("contract", &|(_, one)| or_empty(&one.contract)),
                ("contracts", &|(server, _)| server.contracts.len().to_string()),
                ("split_version", &|(server, _)| server.split_version.to_string()),
                ("poisoned", &|(_, one)| one.has_poison().to_string()),
            ],
        )
    }
}

fn sources<'a>(server: &FleetServer<'a>, condition: Condition) -> BTreeSet<&'a str> {
    server.uses.iter().filter(|one| condition(one)).map(|one| one.source.as_str()).collect()
}

fn overview(servers: &[FleetServer]) -> Table {
    let count = |server: &FleetServer, condition: Condition| sources(server, condition).len().to_string();
    Table::of::<FleetServer>(
        servers,
        &[
            ("Server", &|server| server.origin.to_owned()),
            ("Sources", &|server| count(server, |_| true)),
            ("Versions", &|server| some_of(&server.uses.iter().filter_map(|one| one.version.as_deref()).collect())),
            ("Contracts", &|server| server.contracts.len().to_string()),
            ("Not wrapped", &|server| count(server, |one| one.is_unguarded)),
            ("Observed", &|server| count(server, |one| one.is_only_observed)),
            ("Pending", &|server| count(server, |one| one.pending > 0)),
            ("Not pinned", &|server| count(server, |one| one.state == "unpinned")),
        ],
    )
}

fn finding_lines(server: &FleetServer, FleetFinding { finding, sources }: &FleetFinding) -> Vec<Line> {
    let ReportedFinding { kind, r#type, name, message, quote, changes, .. } = finding;
    let quote = quote.as_deref().filter(|quote| !message.contains(quote));
    let quote = quote.map(|quote| format!(": \"{quote}\"")).unwrap_or_default();
    let words = format!("{kind} for {}: {type} {name} {message}{quote}", some_of(sources));
    let is_compared = |TextChange { new, .. }: &&TextChange| {
        let mut item_differences = server.contracts.iter().flat_map(|contract| &contract.differences);
        item_differences.any(|one| one.name == name && one.here.is_some_and(|here| here.contains(new.as_str())))
    };
    // The comparison of the contracts shows those already.
    let mut changes = changes.iter().filter(|edit| !is_compared(edit)).cloned();
    let first = Line { words, change: changes.next() };
    [first].into_iter().chain(changes.map(|one| Line { words: format!("also in {name}"), change: Some(one) })).collect()
}

fn contract_lines(contract: &FleetContract) -> Vec<Line> {
    let short = |digest: Digest| digest.hex()[..12].to_owned();
    let version = if contract.versions.is_empty() { "unknown".to_owned() } else { some_of(&contract.versions) };
    let (digest, tools) = (short(contract.digest), text::count(contract.tools, "tool"));
    let state = match contract {
        FleetContract { poisoned: true, .. } => "looks poisoned",
        FleetContract { approved: true, .. } => "approved",
        _ => "not approved",
    };
    let head = format!("{digest}, version {version}, {tools}, {state}, for {}", some_of(&contract.sources));
    let difference = |ItemDifference { r#type, name, usual, here }: &ItemDifference| {
        let (what, change) = match (usual, here) {
            (_, None) => ("is missing", None),
            (None, Some(here)) => ("is only here", Some(change("", here))),
            (Some(usual), Some(here)) if usual == here => ("differs in a field that reports do not hold", None),
            (Some(usual), Some(here)) => ("differs", Some(change(usual, here))),
        };
        let other = or_empty(&contract.compared_with.map(short));
        Line { words: format!("{digest} against {other}: {type} {name} {what}"), change }
    };
    [head.into()].into_iter().chain(contract.differences.iter().map(difference)).collect()
}

fn change(old: &str, new: &str) -> TextChange {
    TextChange { old: old.to_owned(), new: new.to_owned() }
}

fn some_of(names: &BTreeSet<&str>) -> String {
    let rest = names.len().saturating_sub(MAX_NAMES);
    listed(names.iter().take(MAX_NAMES)) + &if rest > 0 { format!(" and {rest} more") } else { String::new() }
}
