//! Offers to write the package versions that were just pinned into the configs.

use anyhow::Result;
use rugstop_clients::{Edit, Entry};
use rugstop_contract::Launch;
use rugstop_engine::editing::Plan;
use rugstop_engine::targets::{Group, Target};
use rugstop_engine::{launch, wrapping};
use rugstop_store::is_same_file;

use super::Steps;

pub(super) struct Floating<'a> {
    group: &'a Group,
    pub(super) target: &'a Target,
    /// The pinned launch, with the exact version in the argument at `index`.
    exact: Launch,
    index: usize,
}

pub(super) fn floating(groups: &[Group]) -> Vec<Floating<'_>> {
    let targets = groups.iter().flat_map(|group| group.active().map(move |target| (group, target)));
    targets
        .filter(|(group, target)| {
            target.entry.as_ref().is_some_and(|entry| !entry.config.is_managed())
                && launch::obstacle(group, target).is_none()
        })
        .filter_map(|(group, target)| {
            let (_, mut exact) =
                group.lock.servers.get(&target.name)?.launches().find(|(source, _)| *source == target.source)?;
            let (index, word) = launch::exact_argument(target, &exact, &group.places)?;
            exact.args[index] = word;
            Some(Floating { group, target, exact, index })
        })
        .collect()
}

pub(super) fn offer(steps: &mut Steps, floating: &[Floating]) -> Result<()> {
    let of = |target: &Target| floating.iter().find(|one| std::ptr::eq(one.target, target));
    let fill = |plan: &mut Plan| {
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
    };
    let about =
        "Without an exact version, a package can be other code at any start. These are the versions just pinned";
    let made = steps.offer(about, "Write them into the configs?", fill)?;
    let is_made = |entry: &Entry| made.iter().any(|path| is_same_file(path, &entry.config.path));
    for one in floating.iter().filter(|one| one.target.entry.as_ref().is_some_and(is_made)) {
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
