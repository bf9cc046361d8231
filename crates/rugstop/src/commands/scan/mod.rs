//! `rugstop scan`

mod first_look;

use std::collections::BTreeSet;

use anyhow::Result;
use rugstop_clients::Scope;
use rugstop_contract::{Finding, ItemType, Launch, Lock, Report, ServerPins, text};
use rugstop_engine::check::{Check, InspectOptions, Listed};
use rugstop_engine::survey::SurveyOptions;
use rugstop_engine::targets::{Group, Target};
use rugstop_engine::workspace::Workspace;
use rugstop_engine::{launch, person, publishers};
use rugstop_store::{Settings, signing};

use crate::flags::{InspectFlags, ReportOutput, Selection, SurveyFlags};
use crate::{Exit, terminal};
use first_look::FirstLook;

#[derive(clap::Args, Default)]
pub(super) struct Args {
    #[command(flatten)]
    pub(super) selection: Selection,
    #[command(flatten)]
    pub(super) survey_options: SurveyFlags,
    #[command(flatten)]
    pub(super) inspect_options: InspectFlags,
    #[command(flatten)]
    pub(super) output: ReportOutput,
}

/// One command's pinning, which may reach two locks.
#[derive(Default)]
pub(super) struct Pinning {
    pub(super) summary: Vec<String>,
    /// The servers that it has pinned, whose collisions are accepted with them.
    together: BTreeSet<String>,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let (mut report, mut pinning) = (Report::default(), Pinning::default());
    for mut group in args.selection.groups(workspace)? {
        let before = group.project.stamps();
        report.absorb(pinning.pin(&mut group, &args.survey_options.options(), &args.inspect_options.options())?);
        if group.project.stamps() != before {
            let commit = if group.scope == Scope::Project { " and commit it" } else { "" };
            pinning.summary.push(format!("Read {}{commit}.", workspace.show(&group.project.lock_path)));
        }
    }
    if report.fails() {
        pinning.summary.push("Review what is not approved with `rugstop approve`.".to_owned());
    }
    args.output.print(&report, &pinning.summary)
}

impl Pinning {
    /// Pins what has no pin and draws no finding, and checks the rest. The group's lock is then the new one.
    pub(super) fn pin(
        &mut self,
        group: &mut Group,
        survey_options: &SurveyOptions,
        inspect_options: &InspectOptions,
    ) -> Result<Report> {
        let project = group.project.clone();
        let mut check = Check::new(&project, project.settings()?, inspect_options)?;
        let targets: Vec<_> = group.active().cloned().collect();
        // An addition would void a signature.
        let is_signed = signing::signature_path(&project.lock_path).exists();
        let first_settings = |target: &Target| Some((target.clone(), launch::with_first_settings(group, target)?));
        let completed: Vec<_> = targets.iter().filter(|_| !is_signed).filter_map(first_settings).collect();
        add_settings(&mut group.lock, &completed);
        let further: Vec<_> = targets.iter().filter_map(|target| further_config(group, target)).collect();
        add_launches(&mut group.lock, &further);
        let mut listed = check.list(group, targets, survey_options);
        let folders = group.skill_folders.iter();
        let mut skills: Vec<_> =
            folders.filter_map(|(name, path)| Some((name.clone(), check.read_skills(name, path.as_ref())?))).collect();
        let may_go_on =
            |name: &String| check.is_sure_of(name) || group.lock.servers.get(name).is_some_and(|pins| !pins.is_empty());
        listed.retain(|one| may_go_on(&one.target.name));
        skills.retain(|(name, _)| may_go_on(name));

        let mut first = FirstLook::default();
        group.lock = project.update_lock(|lock| {
            let before = (!is_first_pinning(group)).then(|| lock.clone());
            for (name, contract) in listed.iter().filter_map(|one| Some((&one.target.name, one.contract.as_ref()?))) {
                if lock.servers.get(name).is_none_or(ServerPins::is_empty) && check.is_sure_of(name) {
                    first.pin(lock, name, contract);
                    lock.servers.entry(name.clone()).or_default().facts = contract.facts.clone();
                }
            }
            let is_unbound =
                |name: &String| lock.servers.get(name).is_some_and(|pins| pins.launches().next().is_none());
            let started = listed.iter().filter(|one| is_unbound(&one.target.name) && one.target.invocation.is_ok());
            let launches: Vec<_> = started.filter_map(|one| Some((one.target.clone(), one.launch.clone()?))).collect();
            add_settings(lock, &completed);
            add_launches(lock, &[launches, further].concat());
            listed.iter().filter(|one| one.contract.is_some()).for_each(|one| add_identity(lock, one));
            for (name, contract) in
                skills.iter().filter(|(name, contract)| !contract.items.is_empty() && check.is_sure_of(name))
            {
                first.pin(lock, name, contract);
            }
            self.together.extend(first.servers().cloned());
            first.hold_back(lock, &check, group, &self.together);
            correct_capabilities(lock, check.settings());
            listed.iter().for_each(|one| publishers::note_version(&project, check.settings(), lock, &one.target.name));
            if before.is_some_and(|before| before != *lock) {
                let command = if group.scope == Scope::User { "scan --global" } else { "scan" };
                person::require(&project, "adding to pins that exist", command)?;
            }
            Ok(lock.clone())
        })?;

        let nothing = ServerPins::default();
        for one in &listed {
            group.lock.servers.get(&one.target.name).inspect(|pins| check.compare(group, one, pins));
            if first.has(&one.target.name) {
                check.report.findings.extend(first_impressions(group, one));
            }
        }
        for (name, contract) in
            skills.iter().filter(|(name, contract)| !contract.items.is_empty() || group.lock.servers.contains_key(name))
        {
            check.compare_contract(
                name,
                Some(name.clone()),
                group.lock.servers.get(name).unwrap_or(&nothing),
                contract,
            );
        }
        check.inspect(&group.lock, &group.places);
        self.summary.extend(first.report(&group.lock, &mut check.report));
        let kept = listed.iter().filter(|one| one.contract.is_some() && !first.has(&one.target.name)).count();
        self.summary.extend(
            (kept > 0).then(|| format!("Already pinned, and left as it was: {}.", text::count(kept, "server"))),
        );
        Ok(check.report)
    }
}

/// People ask agents to set things up. But an agent that deletes the lock must not get to make a new one.
fn is_first_pinning(group: &Group) -> bool {
    let is_guarded = |target: &Target| target.entry.as_ref().is_some_and(|entry| entry.wrapper.is_some());
    !group.project.lock_path.exists() && !group.project.was_pinned_before() && !group.targets.iter().any(is_guarded)
}

fn correct_capabilities(lock: &mut Lock, settings: &Settings) {
    for (server, pins) in &mut lock.servers {
        for (id, pin) in pins.items.iter_mut().filter(|(id, _)| id.kind == ItemType::Tool) {
            settings.capabilities(server, &id.name).into_iter().for_each(|corrected| pin.capabilities = corrected);
        }
    }
}

/// One more config that starts a pinned server just as another does.
fn further_config(group: &Group, target: &Target) -> Option<(Target, Launch)> {
    let pins = group.lock.servers.get(&target.name).filter(|pins| !pins.items.contains_key(&target.launch_id()))?;
    let seen = launch::observe(group, target, None)?;
    let (_, twin) = pins.launches().find(|(_, pinned)| pinned.is_same_server(&seen))?;
    let settings = |launch: &Launch| launch.runner_settings.clone().unwrap_or_default();
    let has_same_files = twin.scripts.values().eq(seen.scripts.values()) && settings(&twin) == settings(&seen);
    has_same_files.then(|| (target.clone(), Launch { package: twin.package, ..seen }))
}

fn add_launches(lock: &mut Lock, launches: &[(Target, Launch)]) {
    for (target, launch) in launches {
        if let Some(pins) = lock.servers.get_mut(&target.name) {
            pins.add(target.launch_id(), launch.definition());
        }
    }
}

/// A runner's first settings only tighten an approved launch.
fn add_settings(lock: &mut Lock, launches: &[(Target, Launch)]) {
    for (target, launch) in launches {
        let Some(pins) = lock.servers.get_mut(&target.name) else { continue };
        let bare = Launch { runner_settings: None, ..launch.clone() };
        if pins.digests(&target.launch_id()) == [bare.definition().digest()] {
            pins.items.remove(&target.launch_id());
            pins.add(target.launch_id(), launch.definition());
        }
    }
}

/// A first pin only tightens an approved launch.
fn add_identity(lock: &mut Lock, Listed { target, launch, .. }: &Listed) {
    let (Some(pins), Some(seen)) = (lock.servers.get_mut(&target.name), launch) else { return };
    let is_bare = |(source, pinned): (&str, Launch)| {
        source == target.source && pinned == Launch { identity: None, ..seen.clone() }
    };
    if seen.identity.is_some() && pins.launches().any(is_bare) {
        pins.items.remove(&target.launch_id());
        pins.add(target.launch_id(), seen.definition());
    }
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
