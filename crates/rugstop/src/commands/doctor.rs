//! `rugstop doctor`

use anyhow::Result;
use rugstop_engine::doctor::{self, Checkup};
use rugstop_engine::workspace::Workspace;
use rugstop_render::{self as render, Diagnosis, Level};
use serde_json::json;

use crate::flags::{Output, Trust};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Examine only your own configs and lock
    #[arg(long, short)]
    global: bool,
    /// Examine only this config
    #[arg(long, value_name = "FILE")]
    config: Vec<std::path::PathBuf>,
    #[command(flatten)]
    pub(super) trust: Trust,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let Checkup { diagnoses, examined, pinned_servers } = doctor::examine(workspace, &args.config, args.global);
    let worst = diagnoses.first().map_or(Level::Note, |one| one.level);
    if args.output.is_json() {
        terminal::print_json(json!({ "diagnoses": diagnoses }))?;
    } else {
        terminal::print(&render::paragraph(&format!("Examined {examined}.")))?;
        terminal::print(&String::from_iter(diagnoses.iter().map(Diagnosis::text)))?;
        if worst == Level::Note {
            terminal::say(&format!("No problems: {pinned_servers} pinned, and nothing to review."))?;
        }
    }
    Ok(match worst {
        Level::Error => Exit::Unusable,
        Level::Problem => Exit::Findings,
        Level::Note => Exit::Clean,
    })
}
