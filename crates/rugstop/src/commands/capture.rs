//! `rugstop capture`

use std::path::PathBuf;

use anyhow::Result;
use rugstop_contract::json;
use rugstop_engine::workspace::Workspace;
use rugstop_engine::{survey, targets};
use rugstop_store::files::{self, Access};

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
    let text = json::pretty(capture.as_json());
    match &args.output {
        Some(path) => files::write(path, text.as_bytes(), Access::Usual)?,
        None => terminal::print(&text)?,
    }
    Ok(Exit::Clean)
}
