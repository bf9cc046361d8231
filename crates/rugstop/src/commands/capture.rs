//! `rugstop capture`

use std::path::PathBuf;

use anyhow::Result;
use rugstop_contract::json;
use rugstop_engine::workspace::Workspace;
use rugstop_engine::{survey, targets};

use crate::flags::{Selection, SurveyFlags};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    survey: SurveyFlags,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let groups = args.selection.groups(workspace)?;
    let (group, target) = targets::only_server(&groups)?;
    workspace.check_output(args.output.as_deref())?;
    let Some((capture, _)) = survey::one(group, target, &args.survey.options())? else { return Ok(Exit::Unchecked) };
    terminal::write(args.output.as_deref(), &json::pretty(capture.as_json()))?;
    Ok(Exit::Clean)
}
