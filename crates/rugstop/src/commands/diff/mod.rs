//! `rugstop diff`

mod base;
mod focus;
mod offline;

use std::path::PathBuf;

use anyhow::{Result, bail};
use rugstop_clients::Scope;
use rugstop_contract::{ItemType, Report, is_skill_folder, text};
use rugstop_engine::check::{Check, Live, Offered};
use rugstop_engine::targets::{Group, Target};
use rugstop_engine::workspace::Workspace;

use crate::Exit;
use crate::flags::{InspectFlags, ReportOutput, Selection, SurveyFlags, Trust};
use base::Base;
use focus::Focus;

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
    pub(super) survey_options: SurveyFlags,
    #[command(flatten)]
    pub(super) inspect_options: InspectFlags,
    #[command(flatten)]
    pub(super) output: ReportOutput,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let (mut report, mut offered, mut summary) = (Report::default(), Offered::new(), Vec::new());
    if let (Some(old), Some(new)) = (&args.old, &args.new) {
        let project = workspace.project(Scope::Project)?;
        let mut check = Check::new(&project, project.settings()?, &args.inspect_options.options())?;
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
            if group.project.needs_signature()? && !group.lock.servers.is_empty() {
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
            let base_lacks = |target: &Target| base.as_ref().is_some_and(|base| base.lacks(group, target));
            let live = Live {
                survey_options: args.survey_options.options(),
                inspect_options: args.inspect_options.options(),
                is_partial: !args.selection.configs.name.is_empty(),
                base_lacks: Some(&base_lacks),
            };
            report.absorb(live.check(group, settings, &mut offered)?);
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
