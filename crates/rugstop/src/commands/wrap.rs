//! `rugstop wrap` and `rugstop unwrap`

use anyhow::{Result, anyhow, bail};
use rugstop_clients::{CLIENTS, DenyRules, Scope};
use rugstop_contract::text;

use crate::targets::{self, Configs, Group};
use crate::workspace::Workspace;
use crate::wrapping::{self, Change};
use crate::written;
use crate::{Exit, render, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only these servers
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    configs: Configs,
}

impl Args {
    fn groups(&self, workspace: &Workspace) -> Result<Vec<Group>> {
        Configs { name: [&self.configs.name[..], &self.servers].concat(), ..self.configs.clone() }.groups(workspace)
    }

    fn is_of_whole_configs(&self) -> bool {
        self.servers.is_empty() && self.configs.name.is_empty()
    }

    /// Makes the changes that can be made, and returns how many files that changed.
    fn make(
        &self,
        workspace: &Workspace,
        groups: &[Group],
        planned: Vec<Result<Change>>,
        [verb, done]: [&str; 2],
    ) -> Result<(usize, Exit)> {
        let broken = groups
            .iter()
            .flat_map(|group| &group.broken)
            .map(|(_, reason)| Err(anyhow!("{reason}; it was left as it is")));
        let is_whole = planned.iter().all(Result::is_ok);
        let mut exit = Exit::Clean;
        let mut unless_failed = |result: Result<Change>| {
            result
                .inspect_err(|error| {
                    terminal::error(error);
                    exit = Exit::Unusable;
                })
                .ok()
        };
        let (changes, records): (Vec<_>, Vec<_>) = broken
            .chain(planned)
            .filter_map(&mut unless_failed)
            .partition(|change| change.text != change.original.text);
        if !self.yes || self.dry_run {
            changes.iter().try_for_each(|change| {
                terminal::print(&render::edit(
                    &workspace.show(&change.original.path),
                    &change.original.text,
                    &change.text,
                ))
            })?;
        }
        if self.dry_run {
            terminal::say(&format!("Would change {}.", text::count(changes.len(), "file")))?;
            return Ok((0, exit));
        } else if !self.yes && !changes.is_empty() {
            if !terminal::is_interactive() {
                bail!("nothing was changed: run this in a terminal, or pass --yes to {verb} as shown");
            } else if !terminal::confirm(&format!("Change {}?", text::count(changes.len(), "file")))? {
                return Ok((0, exit));
            }
        } else if changes.is_empty() && is_whole {
            terminal::say(&format!("Nothing to {verb} in {}.", targets::examined(workspace, groups)))?;
        }
        let mut made = 0;
        for change in changes.into_iter().chain(records) {
            let applied = unless_failed(change.apply(&workspace.folders).map(|()| change));
            if let Some(change) = applied.filter(|change| change.text != change.original.text) {
                terminal::say(&format!(
                    "{done} {} in {}.",
                    change.subjects.join(", "),
                    workspace.show(&change.original.path)
                ))?;
                made += 1;
            }
        }
        Ok((made, exit))
    }
}

pub(super) fn wrap(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let groups = args.groups(workspace)?;
    if groups.iter().all(|group| group.targets.is_empty() && group.broken.is_empty()) {
        bail!(
            "nothing to wrap: no server in {}; --global takes your own configs",
            targets::examined(workspace, &groups)
        );
    }
    let mut planned = Vec::new();
    for group in &groups {
        for target in &group.targets {
            if let Some(why) = wrapping::why_not(target) {
                terminal::say(&format!("Not guarded: {}: {why}.", target.name))?;
            } else if wrapping::can_wrap(target) && !group.lock.servers.contains_key(&target.name) {
                terminal::warn(&format!(
                    "{} has no pins, so its guard shows nothing until you run `rugstop scan`",
                    target.name
                ));
            }
        }
        planned.extend(wrapping::wrap(group, group.targets.iter().filter(|target| wrapping::can_wrap(target))));
    }
    let (made, exit) = args.make(workspace, &groups, planned, ["wrap", "Wrapped"])?;
    if made > 0 {
        warn_unless_on_path(&groups);
        terminal::say("Restart the clients. `rugstop unwrap` undoes this.")?;
    }
    Ok(exit)
}

pub(super) fn warn_unless_on_path(groups: &[Group]) {
    let has_project = groups.iter().any(|group| group.scope == Scope::Project && !group.targets.is_empty());
    if has_project && !rugstop_wire::is_installed(&written::invocation_of(&["rugstop".to_owned()])) {
        terminal::warn("`rugstop` is not on PATH, where the project's configs now look for it; install it");
    }
}

pub(super) fn unwrap(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let groups = args.groups(workspace)?;
    let mut planned = Vec::new();
    for group in &groups {
        let mut own = wrapping::unwrap(group, group.targets.iter());
        own.retain(|change| {
            change.as_ref().map_or(true, |change| {
                !change.subjects.is_empty() || change.edits.backup_path(&workspace.folders).exists()
            })
        });
        if args.is_of_whole_configs() {
            own.iter_mut().flatten().for_each(|change| change.edits.wrapped.clear());
            let ids: Vec<_> = group.examined.iter().map(|config| config.client.id).collect();
            let clients = CLIENTS.iter().filter(|client| args.configs.config.is_empty() || ids.contains(&client.id));
            for rules in clients.filter_map(|client| DenyRules::of(client, &group.places, group.scope)) {
                let earlier = own
                    .iter()
                    .position(|change| change.as_ref().is_ok_and(|change| change.original.path == rules.path));
                let change =
                    earlier.map_or_else(|| Change::of(&workspace.folders, &rules.path), |index| own.remove(index));
                let is_needed = |change: &Change| {
                    earlier.is_some() || !change.edits.rules.is_empty() || !rules.found_in(&change.text).is_empty()
                };
                own.extend(
                    change.ok().filter(is_needed).map(|change| super::init::without_rules(workspace, &rules, change)),
                );
            }
        }
        planned.extend(own);
    }
    let (_, exit) = args.make(workspace, &groups, planned, ["unwrap", "Restored"])?;
    if groups.iter().all(|group| group.scope == Scope::Project) && args.configs.config.is_empty() {
        let entries = workspace.discover(Scope::User).into_iter().filter_map(|config| config.read().ok()).flatten();
        let left = entries.filter(|entry| entry.wrapper.is_some()).count();
        if left > 0 {
            terminal::say(&format!(
                "Still wrapped in your own configs: {}. `rugstop unwrap --global` restores those.",
                text::count(left, "server")
            ))?;
        }
    }
    Ok(exit)
}
