//! `rugstop report`. It describes and does not judge, so it never exits 1.

mod many;
mod one;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rugstop_contract::{Finding, Unchecked, json};
use rugstop_store::events::Reader;
use rugstop_store::files::{self, Access};
use serde::Serialize;

use crate::check::{Live, Offered};
use crate::inventory::Inventory;
use crate::inventory::fleet::Fleet;
use crate::render::{self, Document, Section, Table};
use crate::survey::Patience;
use crate::targets::Configs;
use crate::workspace::{Trust, Workspace};
use crate::{Exit, machine, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Merge these JSON reports and locks, or those in these folders, in place of reporting on this machine
    #[arg(value_name = "PATH", conflicts_with_all = ["live", "config", "global", "all", "name", "machine"])]
    inputs: Vec<PathBuf>,
    /// Also start the pinned servers and check them, as `diff` does
    #[arg(long)]
    live: bool,
    /// This machine's name in the report [default: USER@HOST]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    #[command(flatten)]
    pub(super) trust: Trust,
    #[command(flatten)]
    configs: Configs,
    #[command(flatten)]
    patience: Patience,
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Output")]
    format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with = "format", help_heading = "Output")]
    json: bool,
    /// Write it to this file
    #[arg(long, short, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq)]
enum Format {
    #[default]
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Csv,
    Html,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    if args.format != Format::Text || args.output.is_some() {
        console::set_colors_enabled(false);
    }
    if args.inputs.is_empty() {
        let (inventory, exit) = take_inventory(workspace, args)?;
        args.write(&inventory, || one::document(&inventory), || one::sheet(&inventory), &inventory.unchecked)?;
        return Ok(exit);
    }
    let fleet = Fleet::read(&args.inputs);
    ensure!(
        !fleet.sources().is_empty() || !fleet.unreadable.is_empty(),
        "nothing to merge: no .json report and no lock was found"
    );
    let merged = many::Merged::of(&fleet);
    args.write(&merged, || merged.document(), || merged.sheet(), &fleet.unreadable)?;
    Ok(if fleet.unreadable.is_empty() { Exit::Clean } else { Exit::Unusable })
}

fn take_inventory(workspace: &Workspace, args: &Args) -> Result<(Inventory, Exit)> {
    let own_name = || machine::user().map(|user| user + "@").unwrap_or_default() + &machine::host();
    let mut inventory = Inventory::new(workspace, args.machine.clone().unwrap_or_else(own_name));
    let configs = Configs { all: !args.configs.global && args.configs.config.is_empty(), ..args.configs.clone() };
    let (groups, mut last_seen) = (configs.groups(workspace)?, BTreeMap::new());
    Reader::new(&workspace.folders).read(|event, _| {
        last_seen.extend(event["server"].as_str().map(str::to_owned).zip(render::events::time_of(event)));
        Ok(true)
    })?;
    let (mut has_bad_file, mut unchecked) = (false, Vec::new());
    for group in &groups {
        let mut checked: BTreeMap<String, Vec<Finding>> = BTreeMap::new();
        if args.live {
            let live = Live { patience: args.patience.clone(), is_partial: true, ..Live::default() };
            let mut offered = Offered::new();
            let report = live.check(group, group.trusted_settings()?, &mut offered)?;
            last_seen.extend(offered.keys().map(|name| (name.clone(), Timestamp::now())));
            checked.extend(offered.into_keys().map(|name| (name, Vec::new())));
            for finding in report.findings {
                checked.get_mut(&finding.server).into_iter().for_each(|own| own.push(finding.clone()));
            }
            unchecked.extend(report.unchecked.into_iter().skip(group.broken.len()));
        }
        inventory.add(workspace, group, checked)?;
        has_bad_file |= !group.broken.is_empty();
    }
    let is_named = |name: &str| groups.iter().flat_map(|group| &group.targets).any(|target| target.name == name);
    inventory.servers.retain(|server| configs.name.is_empty() || is_named(&server.name));
    inventory.note_sightings(&last_seen);
    let exit = if unchecked.is_empty() { Exit::Clean } else { Exit::Unchecked };
    inventory.unchecked.append(&mut unchecked);
    Ok((inventory, if has_bad_file { Exit::Unusable } else { exit }))
}

impl Args {
    fn write(
        &self,
        data: &impl Serialize,
        document: impl Fn() -> Document,
        sheet: impl Fn() -> Table,
        unchecked: &[Unchecked],
    ) -> Result<()> {
        let gaps = Vec::from_iter(unchecked.iter().map(|Unchecked { server, reason }| {
            if reason.starts_with(server) { reason.clone() } else { format!("{server}: {reason}") }
        }));
        let document = || {
            let mut document = document();
            document.sections.insert(0, ("Not checked".to_owned(), Section::Lines(gaps.clone())));
            document
        };
        let format = if self.json { Format::Json } else { self.format };
        let text = match format {
            Format::Text => document().text(),
            Format::Json => json::pretty(data),
            Format::Markdown => document().markdown(),
            Format::Csv => sheet().csv()?,
            Format::Html => document().html(),
        };
        if format != Format::Text || self.output.is_some() {
            gaps.iter().for_each(|gap| terminal::warn(gap));
        }
        match &self.output {
            Some(path) => files::write(path, text.as_bytes(), Access::Usual),
            None => terminal::print(&text),
        }
    }
}

fn listed(words: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(words.into_iter().map(|word| word.to_string())).join(", ")
}

fn or_empty(value: &Option<impl ToString>) -> String {
    listed(value.iter().map(ToString::to_string))
}
