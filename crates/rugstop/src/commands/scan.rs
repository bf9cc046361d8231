//! `rugstop scan`

use std::collections::BTreeSet;

use anyhow::Result;
use rugstop_contract::{Contract, Finding, Launch, List, Lock, Report, ServerPins, text};

use crate::check::{Check, Listed};
use crate::render::Output;
use crate::survey::Patience;
use crate::targets::{Group, Selection, Target};
use crate::workspace::Workspace;
use crate::{Exit, launch, terminal};

#[derive(clap::Args, Default)]
pub(super) struct Args {
    #[command(flatten)]
    pub(super) selection: Selection,
    #[command(flatten)]
    pub(super) patience: Patience,
    #[command(flatten)]
    pub(super) output: Output,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let (mut report, mut summary) = (Report::default(), Vec::new());
    for mut group in args.selection.groups(workspace)? {
        let before = group.project.stamps();
        report.absorb(pin(&mut group, &args.patience, &mut summary)?);
        if group.project.stamps() != before {
            let commit = if group.scope == rugstop_clients::Scope::Project { " and commit it" } else { "" };
            summary.push(format!("Read {}{commit}.", workspace.show(&group.project.lock_path)));
        }
    }
    if report.fails() {
        summary.push("Review the changes with `rugstop approve`.".to_owned());
    }
    args.output.print(&report, &summary)
}

/// Pins what has no pin, and checks the rest. The group's lock is then the new one.
pub(super) fn pin(group: &mut Group, patience: &Patience, summary: &mut Vec<String>) -> Result<Report> {
    let project = group.project.clone();
    let mut check = Check::new(&project)?;
    let targets: Vec<_> = group.active().cloned().collect();
    let further: Vec<_> = targets.iter().filter_map(|target| further_config(group, target)).collect();
    add_launches(&mut group.lock, &further);
    let listed = check.list(group, targets, patience);
    let folders = group.skill_folders.iter();
    let skills: Vec<_> =
        folders.filter_map(|(name, path)| Some((name.clone(), check.read_skills(name, path.as_ref())?))).collect();

    let mut new = BTreeSet::new();
    group.lock = project.update_lock(|lock| {
        for (name, contract) in listed.iter().filter_map(|one| Some((&one.target.name, one.contract.as_ref()?))) {
            let pins = lock.servers.entry(name.clone()).or_default();
            if pins.is_empty() {
                summary.push(format!("Pinned {name}: {}.", inventory(contract)));
                let launches = std::mem::replace(pins, ServerPins::of(contract.clone())).items;
                pins.items.extend(launches);
                new.insert(name.clone());
            }
        }
        let is_unbound = |name: &String| lock.servers.get(name).is_some_and(|pins| pins.launches().next().is_none());
        let started = listed.iter().filter(|one| is_unbound(&one.target.name) && one.target.invocation.is_ok());
        let first: Vec<_> = started.filter_map(|one| Some((one.target.clone(), one.launch.clone()?))).collect();
        add_launches(lock, &[first, further].concat());
        for (name, contract) in skills.iter().filter(|(_, contract)| !contract.items.is_empty()) {
            let pins = lock.servers.entry(name.clone()).or_default();
            let before = pins.items.len();
            contract.items.iter().for_each(|(id, skill)| pins.add(id.clone(), skill.clone()));
            let added = pins.items.len() - before;
            summary.extend((added > 0).then(|| format!("Pinned {name}: {}.", text::count(added, "skill"))));
        }
        Ok(lock.clone())
    })?;

    for one in &listed {
        group.lock.servers.get(&one.target.name).inspect(|pins| check.compare(group, one, pins));
        if new.contains(&one.target.name) {
            check.report.findings.extend(first_impressions(group, one));
        }
    }
    for (name, contract) in &skills {
        group.lock.servers.get(name).inspect(|pins| check.compare_contract(name, Some(name.clone()), pins, contract));
    }
    let kept = listed.iter().filter(|one| one.contract.is_some() && !new.contains(&one.target.name)).count();
    summary.extend((kept > 0).then(|| format!("Already pinned, and left as it was: {}.", text::count(kept, "server"))));
    Ok(check.report)
}

/// One more config that starts a pinned server just as another does.
fn further_config(group: &Group, target: &Target) -> Option<(Target, Launch)> {
    let pins = group.lock.servers.get(&target.name).filter(|pins| !pins.items.contains_key(&target.launch_id()))?;
    let seen = launch::observe(group, target, None)?;
    let (_, twin) = pins.launches().find(|(_, pinned)| pinned.is_same_server(&seen))?;
    twin.scripts.values().eq(seen.scripts.values()).then(|| (target.clone(), Launch { package: twin.package, ..seen }))
}

fn add_launches(lock: &mut Lock, launches: &[(Target, Launch)]) {
    for (target, launch) in launches {
        if let Some(pins) = lock.servers.get_mut(&target.name) {
            pins.add(target.launch_id(), launch.definition());
        }
    }
}

fn inventory(contract: &Contract) -> String {
    let count = |list: &List| contract.items.keys().filter(|id| id.kind == list.kind).count();
    let present = List::ALL.iter().filter(|list| count(list) > 0);
    let parts: Vec<_> = present.map(|list| text::count(count(list), list.kind.as_str())).collect();
    if parts.is_empty() { "it offers nothing".to_owned() } else { parts.join(", ") }
}

fn first_impressions(group: &Group, Listed { target, launch, contract }: &Listed) -> Vec<Finding> {
    let Some((contract, launch)) = contract.as_ref().zip(launch.as_ref()) else { return Vec::new() };
    // One such schema makes some clients reject every tool, and users then suspect the guard.
    let oddities = contract.items.iter().filter_map(|(id, definition)| Some((id, definition.oddity(id.kind)?)));
    for (id, oddity) in oddities.take(5) {
        let (server, tool) = (&target.name, text::shorten(&id.name, 80));
        terminal::warn(&format!(
            "{server}: tool `{tool}` is pinned as it is, but some clients reject its schema: {oddity}"
        ));
    }
    launch::advise(target, launch, &group.places)
        .into_iter()
        .map(|advice| Finding { is_advice: true, ..advice })
        .collect()
}
