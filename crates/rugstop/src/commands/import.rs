//! `rugstop import`

use std::path::PathBuf;

use anyhow::{Context, Result};
use rugstop_engine::import::RugSnarePins;
use rugstop_engine::workspace::Workspace;

use crate::flags::{ConfigFlags, ReportOutput, SurveyFlags};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// RugSnare's folder, or its pins.json
    #[arg(default_value = ".rugsnare")]
    path: PathBuf,
    #[command(flatten)]
    configs: ConfigFlags,
    #[command(flatten)]
    survey: SurveyFlags,
    #[command(flatten)]
    output: ReportOutput,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let pins = RugSnarePins::read(&args.path)?;
    let group = args.configs.configs().groups(workspace)?.into_iter().next().context("no config was found")?;
    terminal::require_if_set(&group.project)?;
    let (report, summary) = pins.import(group, &args.survey.options())?;
    args.output.print(&report, &summary)
}
