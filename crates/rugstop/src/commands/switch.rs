//! `rugstop disable` and `rugstop enable`

use anyhow::Result;
use rugstop_engine::kill_switch;
use rugstop_engine::workspace::Workspace;
use rugstop_store::shared::switch::ALL;

use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A server, or one of its tools, in every project
    #[arg(value_name = "SERVER[/TOOL]", required_unless_present = "all")]
    names: Vec<String>,
    /// Every server
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

pub(super) fn disable(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let names = if args.all { vec![ALL.to_owned()] } else { args.names.clone() };
    kill_switch::disable(&workspace.folders, &names)?;
    let what = if args.all { "every server".to_owned() } else { names.join(", ") };
    let undo = if args.all { "--all".to_owned() } else { names.join(" ") };
    terminal::say(&format!(
        "Disabled {what} in every project. Each guard refuses the next call; `rugstop enable {undo}` undoes this."
    ))?;
    for warning in kill_switch::warnings(workspace, &names) {
        terminal::warn(&warning);
    }
    Ok(Exit::Clean)
}

pub(super) fn enable(workspace: &Workspace, args: &Args) -> Result<Exit> {
    terminal::require("enabling")?;
    let left = kill_switch::enable(&workspace.folders, (!args.all).then_some(&args.names))?;
    terminal::say(&if left.is_empty() {
        "Nothing is disabled now.".to_owned()
    } else {
        format!("Enabled. Still disabled: {}.", left.join(", "))
    })?;
    Ok(Exit::Clean)
}
