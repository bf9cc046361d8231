//! `rugstop disable` and `rugstop enable`

use anyhow::Result;
use rugstop_store::shared::switch::{ALL, Switch};

use crate::review::selector::is_pinned;
use crate::workspace::Workspace;
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A server, or one of its tools, in every project
    #[arg(value_name = "SERVER[/TOOL]", required_unless_present = "all")]
    names: Vec<String>,
    /// Everything
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

pub(super) fn disable(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let names = if args.all { vec![ALL.to_owned()] } else { args.names.clone() };
    Switch::new(&workspace.folders).disable(&names)?;
    // It may be another project's, so it is disabled all the same.
    let locks: Vec<_> =
        workspace.projects(false).into_iter().flatten().filter_map(|project| project.lock().ok()?).collect();
    for name in args.names.iter().filter(|name| !locks.iter().any(|lock| is_pinned(name, lock))) {
        terminal::warn(&format!("`{name}` is not pinned here; check its spelling with `rugstop list --all`"));
    }
    let what = if args.all { "every server".to_owned() } else { names.join(", ") };
    terminal::say(&format!("Disabled {what}. Each guard refuses the next call; `rugstop enable` undoes this."))?;
    Ok(Exit::Clean)
}

pub(super) fn enable(workspace: &Workspace, args: &Args) -> Result<Exit> {
    terminal::require("enabling")?;
    let left = Switch::new(&workspace.folders).enable((!args.all).then_some(&args.names))?;
    terminal::say(&if left.is_empty() {
        "Nothing is disabled now.".to_owned()
    } else {
        format!("Enabled. Still disabled: {}.", left.join(", "))
    })?;
    Ok(Exit::Clean)
}
