//! `rugstop diff`

mod base;
mod focus;
mod offline;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use base::Base;
use focus::Focus;
use rugstop_clients::Scope;
use rugstop_contract::{Finding, ItemId, ItemType, Kind, Report, Severity, Unchecked, is_skill_folder, text};
use rugstop_store::Settings;

use crate::Exit;
use crate::check::{Check, Scrutiny};
use crate::render::ReportOutput;
use crate::survey::Patience;
use crate::targets::{Group, Selection};
use crate::workspace::{Trust, Workspace};

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// Compare this capture or lock with --new, and start nothing
    #[arg(long, value_name = "FILE", requires = "new", conflicts_with_all = ["config", "command", "chameleon", "file"])]
    pub(super) old: Option<PathBuf>,
    /// The capture or lock to compare with --old
    #[arg(long, value_name = "FILE", requires = "old")]
    pub(super) new: Option<PathBuf>,
    /// A git revision: also show what the lock approves since then, and start no launch that it lacked
    #[arg(long, value_name = "REVISION", conflicts_with_all = ["old", "global", "all"])]
    pub(super) base: Option<String>,
    #[command(flatten)]
    pub(super) trust: Trust,
    #[command(flatten)]
    pub(super) focus: Focus,
    #[command(flatten)]
    pub(super) selection: Selection,
    #[command(flatten)]
    pub(super) patience: Patience,
    #[command(flatten)]
    pub(super) scrutiny: Scrutiny,
    #[command(flatten)]
    pub(super) output: ReportOutput,
}

/// The items that each checked server offers.
type Offered = BTreeMap<String, Vec<ItemId>>;

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let (mut report, mut offered, mut summary) = (Report::default(), Offered::new(), Vec::new());
    if let (Some(old), Some(new)) = (&args.old, &args.new) {
        let project = workspace.project(Scope::Project)?;
        let mut check = Check::new(&project, project.settings()?, &args.scrutiny)?;
        offered = offline::compare(&mut check, &workspace.places, old, new, &args.selection.configs.name)?;
        report = check.report;
    } else {
        let groups = args.selection.groups(workspace)?;
        if let Some(group) = groups.first().filter(|_| groups.iter().all(|group| group.lock.servers.is_empty())) {
            bail!(
                "nothing to check: {} pins no server; run `rugstop scan` first",
                workspace.show(&group.project.lock_path)
            );
        }
        // Before anything is started.
        let settings = groups.iter().map(Group::trusted_settings).collect::<Result<Vec<_>>>()?;
        for (group, settings) in groups.iter().zip(settings) {
            if group.project.trust_path()?.is_some() && !group.lock.servers.is_empty() {
                summary.push(format!("A trusted key has signed {}.", workspace.show(&group.project.lock_path)));
            }
            let base = args.base.as_ref().map(|revision| Base::read(group, revision)).transpose()?;
            if let Some(base) = &base {
                report.approved.extend(base.approvals(group)?);
                summary.extend(
                    base.has_other_settings
                        .then(|| "rugstop.toml has changed too, and can accept changes: read it.".to_owned()),
                );
            }
            report.absorb(live(group, settings, base.as_ref(), args, &mut offered)?);
        }
    }
    let left_out = args.focus.apply(&mut report, &offered);
    if left_out > 0 {
        let flag = if args.focus.schema_only { "--schema-only" } else { "--prose-only" };
        summary.push(format!("{flag} left out {}.", text::count(left_out, "other finding")));
    } else if !report.fails() && report.unchecked.is_empty() {
        let items = offered.values().flatten().filter(|id| id.kind != ItemType::Server).count();
        let servers = offered.keys().filter(|name| !is_skill_folder(name)).count();
        let checked = format!("{}, {}", text::count(servers, "server"), text::count(items, "item"));
        summary.push(format!("No changes to review ({checked})."));
    }
    if args.old.is_none()
        && report
            .findings
            .iter()
            .any(|finding| finding.fails() && (finding.difference.is_some() || finding.concern.is_some()))
    {
        summary.push("Review the changes with `rugstop approve`.".to_owned());
    }
    args.output.print(&report, &summary)
}

fn live(group: &Group, settings: Settings, base: Option<&Base>, args: &Args, offered: &mut Offered) -> Result<Report> {
    let (mut check, lock) = (Check::new(&group.project, settings, &args.scrutiny)?, &group.lock);
    let is_absent = |name: &&String| !is_skill_folder(name) && group.targets.iter().all(|target| target.name != **name);
    for name in lock.servers.keys().filter(is_absent).filter(|_| args.selection.configs.name.is_empty()) {
        let (severity, message) = if group.has_lost(name) {
            (Severity::Low, "pinned, and no longer in its config; if that is meant, `rugstop unpin` drops it")
        } else {
            (Severity::Info, "pinned, but not checked: these configs do not start it (`rugstop unpin` drops it)")
        };
        check.report.findings.push(Finding::new(Kind::Removed, severity, name, ItemId::SERVER, message));
    }
    // A pull request can add any command to a config, so one that nobody approved is not started.
    let (mut targets, unpinned): (Vec<_>, Vec<_>) = group
        .active()
        .cloned()
        .partition(|target| lock.servers.contains_key(&target.name) || target.invocation.is_err());
    for target in unpinned {
        let message = "not pinned, so it was not started; `rugstop scan` pins it";
        let finding = Finding::new(Kind::New, Severity::Medium, &target.name, ItemId::SERVER, message);
        check.report.findings.push(Finding { file: target.file(), ..finding });
    }
    for held in targets
        .extract_if(.., |target| !args.patience.start_changed && base.is_some_and(|base| base.lacks(group, target)))
    {
        let reason = "the base does not approve this launch, so it was not started; read it, and pass --start-changed";
        check.report.unchecked.push(Unchecked { server: held.name, reason: reason.to_owned() });
    }
    for listed in check.list(group, targets, &args.patience) {
        lock.servers.get(&listed.target.name).inspect(|pins| check.compare(group, &listed, pins));
        offered.extend(listed.contract.map(|contract| (listed.target.name, contract.items.into_keys().collect())));
    }
    for (name, folder) in &group.skill_folders {
        if let Some(skills) = check.read_skills(name, folder.as_ref()) {
            check.compare_contract(
                name,
                Some(name.clone()),
                &lock.servers.get(name).cloned().unwrap_or_default(),
                &skills,
            );
            offered.insert(name.clone(), skills.items.into_keys().collect());
        }
    }
    check.inspect(lock, &group.places);
    Ok(check.report)
}
