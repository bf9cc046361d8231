//! `rugstop unpin`

use anyhow::{Result, bail};
use rugstop_store::Project;

use super::selector::{is_whole_server, selects};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to unpin
    #[arg(value_name = "SERVER[/ITEM]", required_unless_present = "name")]
    selectors: Vec<String>,
    #[arg(long, alias = "server", hide = true)]
    name: Vec<String>,
}

pub(super) fn run(project: &Project, args: &Args) -> Result<Exit> {
    let selectors = [&args.selectors[..], &args.name].concat();
    project.update_lock(|lock| {
        for selector in &selectors {
            if lock.servers.remove(selector).is_some() {
                continue;
            }
            let mut removed = 0;
            for (server, pins) in &mut lock.servers {
                removed += pins.items.extract_if(.., |id, _| selects(selector, server, id)).count();
            }
            if removed == 0 {
                bail!("`{selector}` is not pinned in {}; nothing was changed", terminal::path(&project.lock_path));
            }
        }
        Ok(())
    })?;
    for pending in project.pending()? {
        if selectors.iter().any(|selector| is_whole_server(selector, &pending.server)) {
            project.update_pending(&pending.server, |pending| {
                pending.forget(|_| true);
                pending.facts = None;
            })?;
        }
    }
    selectors.iter().try_for_each(|selector| terminal::say(&format!("Unpinned {selector}.")))?;
    Ok(Exit::Clean)
}
