//! `rugstop unpin`

use anyhow::{Result, bail};
use rugstop_contract::ItemId;
use rugstop_engine::review::actions;
use rugstop_engine::review::selector::{is_pinned, is_whole_server, selects};
use rugstop_engine::workspace::{Workspace, shown_path};
use rugstop_store::events::{Action, ActionKind};

use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to unpin
    #[arg(value_name = "SERVER[/ITEM]", required_unless_present = "name")]
    selectors: Vec<String>,
    #[arg(long, alias = "server", hide = true)]
    name: Vec<String>,
    /// From your own lock [default: the project's, or else your own]
    #[arg(long, short)]
    global: bool,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let selectors = [&args.selectors[..], &args.name].concat();
    let projects = workspace.projects(args.global)?;
    let mut project = &projects[0];
    for candidate in &projects {
        if candidate.lock()?.is_some_and(|lock| selectors.iter().any(|selector| is_pinned(selector, &lock))) {
            project = candidate;
            break;
        }
    }
    terminal::require_if_set(project)?;
    // Before the lock changes, since running guards look at once.
    let lock = project.lock()?.unwrap_or_default();
    for (server, pins) in lock.servers.iter().filter(|_| selectors.iter().all(|selector| is_pinned(selector, &lock))) {
        let is_named =
            |id: &&ItemId| selectors.iter().any(|one| !is_whole_server(one, server) && selects(one, server, id));
        let named = Vec::from_iter(pins.items.keys().filter(is_named));
        project.update_pending(server, |pending| named.iter().for_each(|id| pending.note_unpinned(id)))?;
    }
    project.update_lock(|lock| {
        for selector in &selectors {
            lock.accepted.retain(|one| !selects(selector, &one.server, &one.item()));
            if lock.servers.remove(selector).is_some() {
                continue;
            }
            let mut removed = 0;
            for (server, pins) in &mut lock.servers {
                removed += pins.items.extract_if(.., |id, _| selects(selector, server, id)).count();
            }
            if removed == 0 {
                bail!("`{selector}` is not pinned in {}; nothing was changed", shown_path(&project.lock_path));
            }
        }
        Ok(())
    })?;
    let action =
        |selector: &String| Action { project: Some(project.label()), ..actions::on(ActionKind::Unpin, selector) };
    actions::log(&project.folders, &Vec::from_iter(selectors.iter().map(action)));
    selectors.iter().try_for_each(|selector| project.forget_manifests(selector))?;
    for pending in project.pending()? {
        if selectors.iter().any(|selector| is_whole_server(selector, &pending.server)) {
            project.update_pending(&pending.server, |pending| {
                pending.forget(|_| true);
                pending.noted.clear();
                pending.facts = None;
            })?;
        }
    }
    selectors.iter().try_for_each(|selector| {
        terminal::say(&format!("Unpinned {selector} in {}.", workspace.show(&project.lock_path)))
    })?;
    Ok(Exit::Clean)
}
