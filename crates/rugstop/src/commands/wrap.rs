//! `rugstop wrap` and `rugstop unwrap`

use anyhow::{Result, anyhow, bail};
use rugstop_clients::Scope;
use rugstop_contract::text;
use rugstop_engine::setup::editing::{self, Change, Plan};
use rugstop_engine::setup::{deny_rules, wrapping};
use rugstop_engine::targets::{self, ConfigSelection, ServerGroup};
use rugstop_engine::workspace::Workspace;
use rugstop_render as render;

use crate::flags::ConfigFlags;
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The servers to change [default: all in the configs]
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
    /// Show the changes without making them
    #[arg(long)]
    dry_run: bool,
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    configs: ConfigFlags,
}

impl Args {
    fn groups(&self, workspace: &Workspace) -> Result<Vec<ServerGroup>> {
        ConfigSelection { name: [&self.configs.name[..], &self.servers].concat(), ..self.configs.configs() }
            .groups(workspace)
    }

    /// Makes the changes that can be made, and returns how many files that changed.
    fn make(
        &self,
        workspace: &Workspace,
        groups: &[ServerGroup],
        [verb, done]: [&str; 2],
        fill: impl FnOnce(&mut Plan),
    ) -> Result<(usize, Exit)> {
        let broken = Vec::from_iter(groups.iter().flat_map(|group| &group.broken));
        for (_, reason) in &broken {
            terminal::error(&anyhow!("{reason}; it was left as it is"));
        }
        let shows = !self.yes || self.dry_run;
        let outcome = editing::carry_out(&workspace.folders, shows, fill, |changes| {
            if shows { self.ask(workspace, changes, verb) } else { Ok(true) }
        })?;
        if !self.dry_run && !outcome.had_changes && !outcome.has_failed {
            terminal::say(&format!("Nothing to {verb} in {}.", targets::examined(workspace, groups)))?;
        }
        for Change { subjects, original, .. } in &outcome.made {
            terminal::say(&format!("{done} {} in {}.", subjects.join(", "), workspace.show(&original.path)))?;
        }
        Ok((outcome.made.len(), if outcome.has_failed || !broken.is_empty() { Exit::Unusable } else { Exit::Clean }))
    }

    /// Shows the changes, and returns whether to make them.
    fn ask(&self, workspace: &Workspace, changes: &[Change], verb: &str) -> Result<bool> {
        for Change { original, text, .. } in changes {
            terminal::print(&render::edit(&workspace.show(&original.path), &original.text, text))?;
        }
        let files = text::count(changes.len(), "file");
        if self.dry_run {
            terminal::say(&format!("Would change {files}."))?;
            return Ok(false);
        } else if !changes.is_empty() && !terminal::is_interactive() {
            bail!("nothing was changed: run this in a terminal, or pass --yes to {verb} as shown");
        }
        Ok(changes.is_empty() || terminal::confirm(&format!("Change {files}?"))?)
    }
}

pub(super) fn wrap(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let groups = args.groups(workspace)?;
    if groups.iter().all(|group| group.targets.is_empty() && group.broken.is_empty()) {
        let examined = targets::examined(workspace, &groups);
        bail!("nothing to wrap: no server in {examined}; --global takes your own configs");
    }
    for group in &groups {
        for target in &group.targets {
            let name = &target.name;
            if let Some(why) = wrapping::why_not(target) {
                terminal::say(&format!("Not guarded: {name}: {why}."))?;
            } else if wrapping::can_wrap(target) && !group.lock.servers.contains_key(name) {
                terminal::warn(&format!("{name} has no pins, so its guard shows nothing until you run `rugstop scan`"));
            }
        }
    }
    let (made, exit) = args.make(workspace, &groups, ["wrap", "Wrapped"], |plan| {
        for group in &groups {
            wrapping::wrap(plan, group, group.targets.iter().filter(|target| wrapping::can_wrap(target)));
        }
    })?;
    if made > 0 {
        wrapping::warn_unless_on_path(&groups);
        terminal::say("Restart the clients. `rugstop unwrap` undoes this.")?;
    }
    Ok(exit)
}

pub(super) fn unwrap(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let groups = args.groups(workspace)?;
    let names_no_server = args.servers.is_empty() && args.configs.name.is_empty();
    let (_, exit) = args.make(workspace, &groups, ["unwrap", "Removed"], |plan| {
        for group in &groups {
            wrapping::unwrap(plan, group, names_no_server);
        }
        if names_no_server {
            deny_rules::remove(plan, &groups, !args.configs.config.is_empty());
        }
    })?;
    if groups.iter().all(|group| group.scope == Scope::Project) && args.configs.config.is_empty() {
        let left = wrapping::count_users_guards(workspace);
        if left > 0 {
            terminal::say(&format!(
                "Still wrapped in your own configs: {}. `rugstop unwrap --global` restores those.",
                text::count(left, "server")
            ))?;
        }
    }
    Ok(exit)
}
