//! `rugstop report`. It describes and does not judge, so it never exits 1.

mod many;
mod one;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rugstop_contract::{Unchecked, json};
use rugstop_engine::check::{Live, Offered};
use rugstop_engine::inventory::fleet::Fleet;
use rugstop_engine::inventory::{Checked, Inventory};
use rugstop_engine::machine;
use rugstop_engine::targets::Group;
use rugstop_engine::workspace::Workspace;
use rugstop_render::{Document, Section, Table};
use rugstop_store::FailedCheck;
use rugstop_store::events::{EventKind, Reader};
use rugstop_store::files::{self, Access};
use serde::Serialize;

use crate::flags::{ConfigFlags, SurveyFlags, Trust};
use crate::{Exit, terminal};

#[derive(clap::Args)]
#[command(mut_arg("config", ConfigFlags::help_for_both))]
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
    configs: ConfigFlags,
    #[command(flatten)]
    survey_options: SurveyFlags,
    /// How to print the result [default: by the ending of --output, or text]
    #[arg(long, value_enum, ignore_case = true, help_heading = "Output")]
    format: Option<Format>,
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
    workspace.check_output(args.output.as_deref())?;
    if args.is_unseen() {
        console::set_colors_enabled(false);
    }
    if args.inputs.is_empty() {
        let (inventory, exit) = take_inventory(workspace, args)?;
        let gaps = Vec::from_iter(inventory.unchecked.iter().map(gap_in_words));
        args.write(&inventory, || one::document(&inventory), || one::sheet(&inventory), &gaps)?;
        return Ok(exit);
    }
    let fleet = Fleet::read(&args.inputs);
    ensure!(
        !fleet.sources().is_empty() || !fleet.unreadable.is_empty(),
        "nothing to merge: no .json report and no lock was found"
    );
    let merged = many::Merged::of(&fleet);
    args.write(&merged, || merged.document(), || merged.sheet(), &merged.gaps())?;
    if args.is_unseen() {
        merged.superseded_lines().iter().for_each(|line| terminal::warn(line));
    }
    Ok(match (fleet.unreadable.is_empty(), merged.gaps().is_empty()) {
        (false, _) => Exit::Unusable,
        (true, false) => Exit::Unchecked,
        (true, true) => Exit::Clean,
    })
}

fn gap_in_words(Unchecked { server, reason }: &Unchecked) -> String {
    let reason = reason.replace('\n', " ");
    if reason.starts_with(&format!("{server}:")) { reason } else { format!("{server}: {reason}") }
}

fn take_inventory(workspace: &Workspace, args: &Args) -> Result<(Inventory, Exit)> {
    let own_name = || machine::user().map(|user| user + "@").unwrap_or_default() + &machine::host();
    let mut inventory = Inventory::new(workspace, args.machine.clone().unwrap_or_else(own_name));
    let configs = args.configs.configs().both_by_default();
    let (groups, mut last_seen, mut unreached) = (configs.each_group(workspace), BTreeMap::new(), Vec::new());
    let read = Reader::new(&workspace.folders).read(|event, _| {
        // A person's approval is no sign of the server itself.
        let server = event.server.clone().filter(|_| !event.kind.is(EventKind::Action));
        last_seen.extend(server.zip(event.timestamp()));
        Ok(true)
    });
    inventory
        .unchecked
        .extend(read.err().map(|error| Unchecked { server: "events".to_owned(), reason: format!("{error:#}") }));
    let targets = groups.iter().flatten().flat_map(|group| &group.targets);
    let named = BTreeSet::from_iter(targets.map(|target| target.name.clone()));
    for group in groups {
        let mut checked = Checked::new();
        // A lock that cannot be trusted starts nothing, and `add` says why.
        if let Some((group, Ok(settings))) = group.iter().find(|_| args.live).map(|one| (one, one.trusted_settings())) {
            let live = Live { survey_options: args.survey_options.options(), is_partial: true, ..Live::default() };
            let mut offered = Offered::new();
            let report = live.check(group, settings, &mut offered)?;
            last_seen.extend(offered.keys().map(|name| (name.clone(), Timestamp::now())));
            checked.extend(offered.into_keys().map(|name| (name, Vec::new())));
            for finding in report.findings {
                checked.get_mut(&finding.server).into_iter().for_each(|own| own.push(finding.clone()));
            }
            unreached.extend(report.unchecked.into_iter().skip(group.broken.len()));
        } else if let Ok(group) = &group {
            match failed_checks(group) {
                Ok(failed) => unreached.extend(failed),
                Err(error) => inventory.add(workspace, Err(error), Checked::new()),
            }
        }
        inventory.add(workspace, group, checked);
    }
    inventory.servers.retain(|server| configs.name.is_empty() || named.contains(&server.name));
    inventory.note_observations(&last_seen);
    let exit = match (inventory.unchecked.is_empty(), unreached.is_empty()) {
        (false, _) => Exit::Unusable,
        (true, false) => Exit::Unchecked,
        (true, true) => Exit::Clean,
    };
    inventory.unchecked.append(&mut unreached);
    Ok((inventory, exit))
}

/// The pinned servers in use whose last check failed.
fn failed_checks(group: &Group) -> Result<Vec<Unchecked>> {
    let mut failed = group.project.failed_checks()?;
    failed.retain(|name, _| {
        let is_in_use = group.active().any(|target| target.name == *name) || group.skill_folders.contains_key(name);
        is_in_use && group.lock.servers.contains_key(name)
    });
    let unchecked = |(server, FailedCheck { time, reason })| Unchecked {
        server,
        reason: format!("its last check failed at {time}, and `rugstop diff` tries again: {reason}"),
    };
    Ok(failed.into_iter().map(unchecked).collect())
}

impl Args {
    fn format(&self) -> Format {
        let by_ending =
            || <Format as clap::ValueEnum>::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok();
        self.json.then_some(Format::Json).or(self.format).or_else(by_ending).unwrap_or_default()
    }

    /// Whether the report goes to a file or a program, so that its gaps must be said on stderr too.
    fn is_unseen(&self) -> bool {
        self.format() != Format::Text || self.output.is_some()
    }

    fn write(
        &self,
        data: &impl Serialize,
        document: impl Fn() -> Document,
        sheet: impl Fn() -> Table,
        gaps: &[String],
    ) -> Result<()> {
        let document = || {
            let mut document = document();
            document.sections.insert(0, ("Not checked".to_owned(), Section::lines(gaps.to_vec())));
            document
        };
        let text = match self.format() {
            Format::Text => document().text(),
            Format::Json => json::pretty(data),
            Format::Markdown => document().markdown(),
            Format::Csv => sheet().csv()?,
            Format::Html => document().html(),
        };
        if self.is_unseen() {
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
