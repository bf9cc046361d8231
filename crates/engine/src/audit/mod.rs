//! Looks for poisoning, secrets and personal data in files. It starts no server.

mod file;
mod file_kind;
mod leaks;
mod pieces;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use rugstop_clients::Scope;
use rugstop_contract::{Acceptance, Finding, ItemType, Kind, Lock, Report, Severity, Unchecked, text};
use rugstop_store::Project;
use rugstop_store::events::Action;
use walkdir::{DirEntry, WalkDir};

use crate::inspection::{self, Judge, Neighbours, RESERVED};
use crate::review::actions;
use crate::workspace::{Workspace, shown_path};
use file::Auditor;

/// What an audit fails on, and what it accepts.
pub struct AuditOptions {
    /// Findings below this severity are only advice.
    pub fail_on: Severity,
    /// The ids of findings to accept in the lock, for `reason`.
    pub accept: Vec<String>,
    pub reason: Option<String>,
    /// Report findings even if the lock accepts them.
    pub ignore_accepted: bool,
    pub judge: Judge,
}

/// Audits these files and folders. Returns the findings and a summary.
pub fn audit(workspace: &Workspace, inputs: &[PathBuf], options: &AuditOptions) -> Result<(Report, Vec<String>)> {
    options.judge.endpoint()?;
    let project = workspace.project(Scope::Project)?;
    let (settings, nothing) = (project.settings()?, Lock::default());
    let mut lock = project.lock().inspect_err(|error| log::warn!("{error:#}")).ok().flatten().unwrap_or_default();
    let neighbours = Neighbours::new(&lock, &nothing, &workspace.dirs);
    let (mut report, read) =
        read_all(&Auditor { workspace, settings: &settings, neighbours, judge: &options.judge }, inputs)?;

    let mut summary = Vec::new();
    if !options.accept.is_empty() {
        lock = accept(&project, &report, &read, options)?;
        summary.push(format!("Kept the acceptance in {}.", workspace.show(&project.lock_path)));
    }
    let accepted = if options.ignore_accepted { 0 } else { mark_accepted(&mut report, &lock) };
    let found = report.findings.iter().filter(|finding| finding.severity > Severity::Info).count();
    let stale: Vec<_> = stale(&lock, &report, &read).map(inspection::stale).collect();
    report.findings.extend(stale);
    for finding in &mut report.findings {
        finding.is_advice = finding.severity < options.fail_on;
    }
    let accepted = if accepted > 0 { format!(", and {accepted} that the lock accepts") } else { String::new() };
    summary.push(format!("{} in {}{accepted}.", text::count(found, "finding"), text::count(read.len(), "file")));
    Ok((report, summary))
}

/// Also returns the name of each file that was read.
fn read_all(auditor: &Auditor, inputs: &[PathBuf]) -> Result<(Report, BTreeSet<String>)> {
    let (mut report, mut read) = (Report::default(), BTreeSet::new());
    let is_kept =
        |entry: &DirEntry| entry.depth() == 0 || !matches!(entry.file_name().to_str(), Some(".git" | "node_modules"));
    let walk = |input| WalkDir::new(input).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_kept);
    for entry in inputs.iter().flat_map(walk) {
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
            // A bad file in a folder must not hide the findings in the others.
            Err(error) => {
                report.unchecked.push(Unchecked { server: shown_path(path), reason: format!("{error:#}") });
                report.has_bad_file = true;
            }
        }
    }
    ensure!(!read.is_empty() || report.has_bad_file, "nothing to check: there is no text file there");
    Ok((report, read))
}

fn accept(project: &Project, report: &Report, read: &BTreeSet<String>, options: &AuditOptions) -> Result<Lock> {
    let mut accepted = Vec::new();
    let lock = project.update_lock(|lock| {
        let gone: Vec<_> = stale(lock, report, read).cloned().collect();
        lock.accepted.retain(|one| !gone.contains(one));
        for id in &options.accept {
            let concerns = report.findings.iter().filter_map(|finding| Some((finding, finding.concern.as_ref()?)));
            let named: Vec<_> =
                concerns.filter(|(_, concern)| concern.has_id(id) && concern.rule() != RESERVED).collect();
            ensure!(!named.is_empty(), "no finding that can be accepted has the id {id}; nothing was changed");
            for (finding, concern) in named {
                let owner = owner(finding, lock).to_owned();
                lock.accept(&owner, concern, options.reason.as_deref());
                let approval = actions::approval(project, &owner, &concern.item(), options.reason.as_deref());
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

/// Lowers each accepted finding to `info` and adds its reason. Returns how many there are.
fn mark_accepted(report: &mut Report, lock: &Lock) -> usize {
    let mut by_id: BTreeMap<&str, Vec<&Acceptance>> = BTreeMap::new();
    for one in &lock.accepted {
        by_id.entry(&one.id).or_default().push(one);
    }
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
