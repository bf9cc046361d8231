//! `rugstop disable` and `rugstop enable`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rugstop_clients::Entry;
use rugstop_engine::review::actions;
use rugstop_engine::review::selector::is_pinned;
use rugstop_engine::targets::{Configs, Group};
use rugstop_engine::workspace::Workspace;
use rugstop_engine::written;
use rugstop_store::events::ActionKind;
use rugstop_store::shared::switch::{ALL, Switch};

use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A server, or one of its tools, in every project
    #[arg(value_name = "SERVER[/TOOL]", required_unless_present = "all")]
    names: Vec<String>,
    /// Everything
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

impl Args {
    fn names(&self) -> Vec<String> {
        if self.all { vec![ALL.to_owned()] } else { self.names.clone() }
    }
}

pub(super) fn disable(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let names = args.names();
    switch_off(workspace, &names)?;
    let what = if args.all { "every server".to_owned() } else { names.join(", ") };
    terminal::say(&format!(
        "Disabled {what} in every project. Each guard refuses the next call; `rugstop enable` undoes this."
    ))?;
    let groups = groups(workspace);
    for error in groups.iter().filter_map(|group| group.as_ref().err()) {
        terminal::warn(&format!("the switch holds, but a lock cannot be read to check the names: {error:#}"));
    }
    // It may be another project's, so it is disabled all the same.
    let is_known = |name: &str| {
        let name = Switch::canonical(name);
        let has = |group: &Group| {
            is_pinned(name, &group.lock)
                || group.lock.servers.keys().any(|server| name == written::family_of(server))
                || group.targets.iter().any(|target| target.is_named(name))
        };
        groups.iter().any(|group| group.as_ref().map_or(true, has))
    };
    for name in args.names.iter().filter(|name| !is_known(name)) {
        terminal::warn(&format!("`{name}` is not pinned here; check its spelling with `rugstop list --all`"));
    }
    unstoppable(&groups, &names).iter().for_each(|warning| terminal::warn(warning));
    Ok(Exit::Clean)
}

pub(super) fn switch_off(workspace: &Workspace, names: &[String]) -> Result<()> {
    Switch::new(&workspace.folders).disable(names)?;
    log(workspace, ActionKind::Disable, names);
    Ok(())
}

pub(super) fn log(workspace: &Workspace, kind: ActionKind, names: &[String]) {
    let each = names.iter().map(|name| actions::on(kind, Switch::canonical(name)));
    actions::log(&workspace.folders, &Vec::from_iter(each));
}

/// The project's servers and the user's. Either lock may be unreadable.
pub(super) fn groups(workspace: &Workspace) -> Vec<Result<Group>> {
    Configs { all: true, ..Configs::default() }.each_group(workspace)
}

/// A warning for each of these names' servers that a client starts without a guard, since only guards obey the switch.
pub(super) fn unstoppable(groups: &[Result<Group>], names: &[String]) -> Vec<String> {
    let mut clients = BTreeMap::<&str, BTreeSet<&str>>::new();
    for target in groups.iter().flatten().flat_map(Group::active) {
        let covers = |name: &String| {
            let is_of =
                |server: &str| name.strip_prefix(server).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            name == ALL || is_of(&target.name) || is_of(written::family_of(&target.name))
        };
        let is_open = |entry: &&Entry| entry.wrapper.is_none() && target.launch.is_some() && names.iter().any(covers);
        if let Some(entry) = target.entry.as_ref().filter(is_open) {
            clients.entry(&target.name).or_default().insert(entry.config.client.name);
        }
    }
    let warning = |(server, clients): (&str, BTreeSet<&str>)| {
        let clients = Vec::from_iter(clients).join(", ");
        format!(
            "{server} cannot be stopped in {clients}, where it has no guard, so its calls still pass. Turn it off there, or run `rugstop wrap` and restart the client."
        )
    };
    clients.into_iter().map(warning).collect()
}

pub(super) fn enable(workspace: &Workspace, args: &Args) -> Result<Exit> {
    terminal::require("enabling")?;
    let left = Switch::new(&workspace.folders).enable((!args.all).then_some(&args.names))?;
    log(workspace, ActionKind::Enable, &args.names());
    terminal::say(&if left.is_empty() {
        "Nothing is disabled now.".to_owned()
    } else {
        format!("Enabled. Still disabled: {}.", left.join(", "))
    })?;
    Ok(Exit::Clean)
}
