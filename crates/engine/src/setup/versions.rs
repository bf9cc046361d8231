//! Writes the package versions that were just pinned into the configs that name no exact version.

use std::path::PathBuf;

use anyhow::Result;
use rugstop_clients::{Edit, Entry};
use rugstop_contract::Launch;
use rugstop_store::is_same_file;

use crate::launch;
use crate::setup::editing::Plan;
use crate::setup::wrapping;
use crate::targets::{ServerGroup, TargetServer};

/// A server whose config names its package without an exact version.
pub struct UnversionedServer<'a> {
    group: &'a ServerGroup,
    pub target: &'a TargetServer,
    /// The pinned launch, with the exact version in the argument at `index`.
    exact: Launch,
    index: usize,
}

/// Those whose version is pinned, and whose config rugstop may edit.
pub fn floating(groups: &[ServerGroup]) -> Vec<UnversionedServer<'_>> {
    let targets = groups.iter().flat_map(|group| group.active().map(move |target| (group, target)));
    targets
        .filter(|(group, target)| {
            target.entry.as_ref().is_some_and(|entry| !entry.config.is_managed())
                && launch::blocking_change(group, target).is_none()
        })
        .filter_map(|(group, target)| {
            let (_, mut exact) =
                group.lock.servers.get(&target.name)?.launches().find(|(source, _)| *source == target.source)?;
            let (index, word) = launch::exact_argument(target, &exact, &group.dirs)?;
            exact.args[index] = word;
            Some(UnversionedServer { group, target, exact, index })
        })
        .collect()
}

/// Plans the edits that put the exact versions into the configs.
pub fn write(plan: &mut Plan, floating: &[UnversionedServer]) {
    let of = |target: &TargetServer| floating.iter().find(|one| std::ptr::eq(one.target, target));
    wrapping::by_config(plan, floating.iter().map(|one| one.target), |change, config, targets| {
        let words: Vec<_> =
            targets.iter().filter_map(|(target, entry)| of(target).map(|one| (entry.label(), one))).collect();
        let text = config.edit(&change.text, |entry| {
            let (_, one) = words.iter().find(|(label, _)| *label == entry.label())?;
            Some(Edit::Argument(one.index, one.exact.args[one.index].clone()))
        })?;
        if text != change.text {
            change.subjects.extend(words.iter().map(|(_, one)| one.exact.args[one.index].clone()));
            change.text = text;
        }
        Ok(())
    });
}

/// Approves the exact launch in place of the floating one, for each server whose config is among the `edited` files.
pub fn update_pins(floating: &[UnversionedServer], edited: &[PathBuf]) -> Result<()> {
    let is_edited = |entry: &Entry| edited.iter().any(|path| is_same_file(path, &entry.config.path));
    for one in floating.iter().filter(|one| one.target.entry.as_ref().is_some_and(is_edited)) {
        one.group.project.update_lock(|lock| {
            if let Some(pins) = lock.servers.get_mut(&one.target.name) {
                pins.items.remove(&one.target.launch_id());
                pins.add(one.target.launch_id(), one.exact.definition());
            }
            Ok(())
        })?;
    }
    Ok(())
}
