//! `rugstop audit`

use std::path::PathBuf;

use anyhow::Result;
use rugstop_clients::Scope;
use rugstop_contract::Severity;
use rugstop_engine::audit::{AuditOptions, audit};
use rugstop_engine::workspace::Workspace;

use crate::flags::{JudgeFlags, ReportOutput};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A capture, lock, skill, client config, chat export or other text, or a folder of them
    #[arg(long, short, value_name = "PATH", required = true)]
    input: Vec<PathBuf>,
    /// Fail on findings of this severity or higher
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "medium", ignore_case = true)]
    fail_on: FailOn,
    /// Refuse the flags that write a file or open a connection
    #[arg(long, conflicts_with_all = ["judge", "accept"])]
    airgap: bool,
    /// Accept the finding with this id, and record that in the lock
    #[arg(long, value_name = "ID", requires = "reason")]
    accept: Vec<String>,
    /// Why the accepted finding is harmless
    #[arg(long, value_name = "TEXT", requires = "accept", value_parser = rugstop_engine::review::reason)]
    reason: Option<String>,
    /// Also fail on findings that the lock accepts; use this in a repository that is not yours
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
    if !args.accept.is_empty() {
        terminal::require_if_set(&workspace.project(Scope::Project)?)?;
    }
    let options = AuditOptions {
        fail_on: match args.fail_on {
            FailOn::Low => Severity::Low,
            FailOn::Medium => Severity::Medium,
            FailOn::High => Severity::High,
        },
        accept: args.accept.clone(),
        reason: args.reason.clone(),
        ignore_accepted: args.ignore_accepted,
        judge: args.judge.judge(),
    };
    let (report, summary) = audit(workspace, &args.input, &options)?;
    args.output.print(&report, &summary)
}
