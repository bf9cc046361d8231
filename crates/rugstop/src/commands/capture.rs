//! `rugstop capture`

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use rugstop_contract::json;
use rugstop_store::files::{self, Access};
use rugstop_store::{LOCK_FILE, Project};

use crate::survey::{self, Patience};
use crate::targets::Selection;
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    patience: Patience,
}

pub(super) fn run(project: &Project, args: &Args) -> Result<Exit> {
    let settings = project.settings()?;
    let is_lock =
        |path: &PathBuf| path.ends_with(LOCK_FILE) || path.canonicalize().is_ok_and(|path| path == project.lock_path);
    ensure!(!args.output.as_ref().is_some_and(is_lock), "a capture is no lock; give --output another file");
    let targets = args.selection.targets(project)?;
    let [target] = targets.as_slice() else {
        let names: Vec<_> = targets.iter().map(|target| target.name.as_str()).collect();
        bail!("a capture holds one server; choose with --name among {}", names.join(", "));
    };
    let captured = survey::side_by_side(&targets, |target| {
        let capture = args.patience.capture(target, &settings, None)?;
        let contract = capture.clone().into_contract(&settings.limits()).map_err(|error| error.to_string())?;
        Ok::<_, String>((json::pretty(capture.as_json()), contract.facts.unlisted))
    });
    for result in captured {
        let (text, unlisted) = match result {
            Ok(captured) => captured,
            Err(reason) => {
                terminal::error(&anyhow!("{}: {reason}", target.name));
                return Ok(Exit::Unchecked);
            }
        };
        for list in unlisted.iter().filter_map(|kind| kind.list()) {
            terminal::warn(&format!("{}: it advertises `{}` and does not answer it", target.name, list.method));
        }
        match &args.output {
            Some(path) => files::write(path, text.as_bytes(), Access::Usual)?,
            None => terminal::print(&text)?,
        }
    }
    Ok(Exit::Clean)
}
