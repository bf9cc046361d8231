//! `rugstop audit`: reads files, and starts nothing.

mod file;
mod form;
mod leaks;
mod pieces;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use rugstop_clients::Scope;
use rugstop_contract::{Acceptance, Finding, ItemType, Kind, Lock, Report, Severity, Unchecked, text};
use rugstop_engine::inspection::{self, Inspector, RESERVED};
use rugstop_engine::review::actions;
use rugstop_engine::workspace::{Workspace, shown_path};
use rugstop_store::Project;
use rugstop_store::events::Action;
use walkdir::{DirEntry, WalkDir};

use crate::flags::{JudgeFlags, ReportOutput};
use crate::{Exit, terminal};
use file::Auditor;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A capture, lock, skill, client config, chat export or other text, or a folder of them
    #[arg(long, short, value_name = "PATH", required = true)]
    input: Vec<PathBuf>,
    /// The least severity that fails
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "medium", ignore_case = true)]
    fail_on: FailOn,
    /// Refuse whatever would write a file or open a connection
    #[arg(long, conflicts_with_all = ["judge", "accept"])]
    airgap: bool,
    /// Accept the finding with this id, in the lock
    #[arg(long, value_name = "ID", requires = "reason")]
    accept: Vec<String>,
    /// Why it is harmless
    #[arg(long, value_name = "TEXT", requires = "accept", value_parser = rugstop_engine::review::reason)]
    reason: Option<String>,
    /// Also fail on what the lock accepts, as in a repository that is not yours
    #[arg(long, conflicts_with = "accept")]
    ignore_accepted: bool,
    #[command(flatten)]
    judge: JudgeFlags,
    #[command(flatten)]
    output: ReportOutput,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum FailOn {
    Low,
    Medium,
    High,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    args.judge.judge().endpoint()?;
    let project = workspace.project(Scope::Project)?;
    let (settings, nothing) = (project.settings()?, Lock::default());
    let mut lock =
        project.lock().inspect_err(|error| terminal::warn(&format!("{error:#}"))).ok().flatten().unwrap_or_default();
    let inspector = Inspector::new(&settings, &lock, &nothing, &workspace.places);
    let (mut report, read) =
        read_all(&Auditor { workspace, settings: &settings, inspector, judge: &args.judge.judge() }, &args.input)?;

    let mut summary = Vec::new();
    if !args.accept.is_empty() {
        terminal::require_if_set(&project)?;
        lock = accept(&project, &report, &read, args)?;
        summary.push(format!("Kept the acceptance in {}.", workspace.show(&project.lock_path)));
    }
    let accepted = if args.ignore_accepted { 0 } else { mark_accepted(&mut report, &lock) };
    let found = report.findings.iter().filter(|finding| finding.severity > Severity::Info).count();
    let stale: Vec<_> = stale(&lock, &report, &read).map(inspection::stale).collect();
    report.findings.extend(stale);
    let least = match args.fail_on {
        FailOn::Low => Severity::Low,
        FailOn::Medium => Severity::Medium,
        FailOn::High => Severity::High,
    };
    report.findings.iter_mut().for_each(|finding| finding.is_advice = finding.severity < least);
    let accepted = if accepted > 0 { format!(", and {accepted} that the lock accepts") } else { String::new() };
    summary.push(format!("{} in {}{accepted}.", text::count(found, "finding"), text::count(read.len(), "file")));
    args.output.print(&report, &summary)
}

/// Also returns the name of each file that was read.
fn read_all(auditor: &Auditor, inputs: &[PathBuf]) -> Result<(Report, BTreeSet<String>)> {
    let (mut report, mut read) = (Report::default(), BTreeSet::new());
    let is_kept =
        |entry: &DirEntry| entry.depth() == 0 || !matches!(entry.file_name().to_str(), Some(".git" | "node_modules"));
    for entry in inputs
        .iter()
        .flat_map(|input| WalkDir::new(input).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_kept))
    {
        let (path, was_named) = match &entry {
            Ok(entry) => (entry.path().to_owned(), entry.depth() == 0),
            Err(error) => (error.path().map(PathBuf::from).unwrap_or_default(), error.depth() == 0),
        };
        let path = path.strip_prefix(".").unwrap_or(&path);
        let audited = match entry {
            Ok(_) if was_named && path.is_file() && path.metadata()?.len() == 0 => {
                bail!("nothing to check: {} is empty", path.display())
            }
            Ok(_) if !path.is_file() || read.contains(&shown_path(path)) => continue,
            Err(error) if !was_named && (error.loop_ancestor().is_some() || !path.exists()) => continue,
            Ok(_) => auditor.audit(path, was_named),
            Err(error) => Err(error.into()),
        };
        match audited {
            Ok(Some(own)) => {
                report.absorb(own);
                read.insert(shown_path(path));
            }
            Ok(None) if was_named => bail!("{}: not text; unpack or export it first", path.display()),
            Ok(None) => {}
            Err(error) if was_named => return Err(error),
            // One bad file in a folder hides no other's findings.
            Err(error) => {
                report.unchecked.push(Unchecked { server: shown_path(path), reason: format!("{error:#}") });
                report.has_bad_file = true;
            }
        }
    }
    ensure!(!read.is_empty() || report.has_bad_file, "nothing to check: there is no text file there");
    Ok((report, read))
}

fn accept(project: &Project, report: &Report, read: &BTreeSet<String>, args: &Args) -> Result<Lock> {
    let mut accepted = Vec::new();
    let lock = project.update_lock(|lock| {
        let gone: Vec<_> = stale(lock, report, read).cloned().collect();
        lock.accepted.retain(|one| !gone.contains(one));
        for id in &args.accept {
            let concerns = report.findings.iter().filter_map(|finding| Some((finding, finding.concern.as_ref()?)));
            let named: Vec<_> =
                concerns.filter(|(_, concern)| concern.has_id(id) && concern.rule() != RESERVED).collect();
            ensure!(!named.is_empty(), "no finding that can be accepted has the id {id}; nothing was changed");
            for (finding, concern) in named {
                let owner = owner(finding, lock).to_owned();
                lock.accept(&owner, concern, args.reason.as_deref());
                let approval = actions::approval(project, &owner, &concern.item(), args.reason.as_deref());
                accepted.push(Action { findings: vec![concern.kind], ..approval });
            }
        }
        Ok(lock.clone())
    })?;
    actions::log(&project.folders, &accepted);
    Ok(lock)
}

/// The pinned server that a finding is about, or else its file.
fn owner<'a>(finding: &'a Finding, lock: &Lock) -> &'a str {
    let is_pinned = finding.kind != Kind::Secret && lock.servers.contains_key(&finding.server);
    finding.file.as_deref().filter(|_| !is_pinned).unwrap_or(&finding.server)
}

/// An accepted finding stays in sight, with its reason. Returns how many there are.
fn mark_accepted(report: &mut Report, lock: &Lock) -> usize {
    let mut by_id: BTreeMap<&str, Vec<&Acceptance>> = BTreeMap::new();
    lock.accepted.iter().for_each(|one| by_id.entry(&one.id).or_default().push(one));
    let mut count = 0;
    for finding in &mut report.findings {
        let Some(concern) = finding.concern.as_ref().filter(|concern| concern.rule() != RESERVED) else { continue };
        // A capture or a skill's file does not say which server it is of.
        let fits = |one: &&&Acceptance| {
            one.server == owner(finding, lock)
                || (one.r#type != ItemType::Server && lock.servers.contains_key(&one.server))
        };
        if let Some(one) = by_id.get(concern.id.as_str()).and_then(|all| all.iter().find(fits)) {
            let why = format!("{} (accepted: {})", concern.why, one.reason.as_deref().unwrap_or("no reason was given"));
            let concern = rugstop_contract::Concern { severity: Severity::Info, why, ..concern.clone() };
            *finding = Finding { file: finding.file.take(), ..Finding::of_concern(&finding.server, concern) };
            count += 1;
        }
    }
    count
}

/// The acceptances for files that were read and no longer draw that finding.
fn stale<'a>(lock: &'a Lock, report: &Report, read: &BTreeSet<String>) -> impl Iterator<Item = &'a Acceptance> {
    let found: BTreeSet<_> =
        report.findings.iter().filter_map(|one| Some((one.file.as_ref()?, &one.concern.as_ref()?.id))).collect();
    lock.accepted.iter().filter(move |one| {
        read.contains(&one.server) && one.rule != "judge" && !found.contains(&(&one.server, &one.id))
    })
}
