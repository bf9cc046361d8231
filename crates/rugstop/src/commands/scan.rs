//! `rugstop scan`

use anyhow::Result;
use rugstop_contract::{Contract, List, ServerPins, text};
use rugstop_store::Project;

use crate::check::Check;
use crate::render::Output;
use crate::survey::Patience;
use crate::targets::Selection;
use crate::{Exit, terminal};

#[derive(clap::Args, Default)]
pub(super) struct Args {
    #[command(flatten)]
    pub(super) selection: Selection,
    #[command(flatten)]
    pub(super) patience: Patience,
    #[command(flatten)]
    pub(super) output: Output,
}

pub(super) fn run(project: &Project, args: &Args) -> Result<Exit> {
    let mut check = Check::new(project)?;
    let before = project.lock()?.unwrap_or_default();
    let listed = check.list(args.selection.targets(project)?, &before, &args.patience);

    let mut summary = Vec::new();
    let lock = project.update_lock(|lock| {
        for (target, contract) in &listed {
            lock.servers.entry(target.name.clone()).or_insert_with(|| {
                summary.push(format!("Pinned {}: {}.", target.name, inventory(contract)));
                ServerPins::of(contract.clone())
            });
        }
        Ok(lock.clone())
    })?;
    let newly_pinned = summary.len();
    for (target, contract) in &listed {
        lock.servers.get(&target.name).inspect(|pins| check.compare(target, pins, contract));
        if !before.servers.contains_key(&target.name) {
            unusual_schemas(contract).for_each(|warning| terminal::warn(&format!("{}: {warning}", target.name)));
        }
    }
    if listed.len() > newly_pinned {
        summary.push(format!(
            "Already pinned, and left as it was: {}.",
            text::count(listed.len() - newly_pinned, "server")
        ));
    }
    if newly_pinned > 0 {
        summary.push(format!("Read {} and commit it.", terminal::path(&project.lock_path)));
    }
    if check.report.fails() {
        summary.push("Review the changes with `rugstop approve`.".to_owned());
    }
    args.output.print(&check.report, &summary)
}

fn inventory(contract: &Contract) -> String {
    let count = |list: &List| contract.items.keys().filter(|id| id.kind == list.kind).count();
    let present = List::ALL.iter().filter(|list| count(list) > 0);
    let parts: Vec<_> = present.map(|list| text::count(count(list), list.kind.as_str())).collect();
    if parts.is_empty() { "it offers nothing".to_owned() } else { parts.join(", ") }
}

/// One such schema makes some clients reject every tool, and users then suspect the guard.
fn unusual_schemas(contract: &Contract) -> impl Iterator<Item = String> {
    let oddities = contract.items.iter().filter_map(|(id, definition)| Some((id, definition.oddity(id.kind)?)));
    oddities.take(5).map(|(id, oddity)| {
        format!(
            "tool `{}` is pinned as it is, but some clients reject its schema: {oddity}",
            text::shorten(&id.name, 80)
        )
    })
}
