//! The present state of the project and of the user's own servers, for a front end to show.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result};
use rugstop_clients::Scope;
use rugstop_contract::{Report, is_skill_folder};
use rugstop_render::calls::CallsOverview;
use rugstop_store::shared::switch::Switch;
use rugstop_store::shared::tickets::Tickets;
use rugstop_store::shared::{history, sessions};
use rugstop_store::{Folders, UnreadableReview, files};

use crate::check::{LiveCheck, Offered};
use crate::kill_switch;
use crate::unconfirmed::Unconfirmed;
use crate::workspace::Workspace;

/// Reads the tickets, the flagged results and the kill switch. A file that cannot be read hides no other.
pub fn calls(folders: &Folders) -> CallsOverview {
    let (tickets, mut errors) = Tickets::new(folders).read();
    let flags = history::flags(folders).unwrap_or_else(|error| {
        errors.push(error);
        Vec::new()
    });
    let disabled = Switch::new(folders).list().context("the kill switch cannot be read, so every call is refused");
    let disabled = disabled.unwrap_or_else(|error| {
        errors.push(error);
        Default::default()
    });
    CallsOverview { tickets, flags, disabled, errors }
}

/// A number that changes whenever a lock, the settings, a config, a pending review or a running session does.
/// It reads only small files.
pub fn revision(workspace: &Workspace) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    for project in workspace.projects(false)? {
        (project.stamps(), project.pending_stamp()).hash(&mut hasher);
        for session in sessions::running(&project) {
            (session.server, session.mode.to_string()).hash(&mut hasher);
        }
    }
    for config in [Scope::Project, Scope::User].into_iter().flat_map(|scope| workspace.discover(scope)) {
        files::stamp(&config.path).hash(&mut hasher);
    }
    Ok(hasher.finish())
}

/// A sentence for each problem that a list of servers or of reviews would not show by itself.
pub fn alarms(workspace: &Workspace) -> Result<Vec<String>> {
    let disabled = Vec::from_iter(Switch::new(&workspace.folders).list().unwrap_or_default());
    let groups = workspace.all_groups();
    let mut alarms = kill_switch::unguarded_warnings(&groups, &disabled);
    for (path, reason) in groups.iter().flatten().flat_map(|group| &group.broken) {
        alarms.push(format!("The servers in {} are not checked: {reason}", workspace.show(path)));
    }
    for project in workspace.projects(false)? {
        for UnreadableReview { server, error } in project.unreadable_reviews() {
            let server = server.as_deref().unwrap_or("one server");
            alarms.push(format!("It is not known what waits for review in {server}: {error:#}"));
        }
        if let Some(waiting) = Unconfirmed::of(&project).ok().filter(|waiting| !waiting.is_empty()) {
            let (label, summary) = (project.label(), waiting.summary());
            alarms.push(format!("In {label}, {summary}. Review that with `rugstop approve` in a terminal."));
        }
    }
    Ok(alarms)
}

/// The result of checking the project's servers and the user's.
#[derive(Default)]
pub struct FullCheck {
    pub report: Report,
    /// One for each lock whose servers could not be checked at all.
    pub errors: Vec<anyhow::Error>,
    pub servers: usize,
    pub skill_folders: usize,
}

/// Checks as `diff --all` does, so no changed launch and no unpinned server is started.
pub fn check_all(workspace: &Workspace) -> FullCheck {
    let (mut result, mut offered) = (FullCheck::default(), Offered::new());
    for group in workspace.all_groups() {
        match group.and_then(|group| LiveCheck::default().check(&group, group.trusted_settings()?, &mut offered)) {
            Ok(report) => result.report.absorb(report),
            Err(error) => result.errors.push(error),
        }
    }
    result.skill_folders = offered.keys().filter(|name| is_skill_folder(name)).count();
    result.servers = offered.len() - result.skill_folders;
    result
}
