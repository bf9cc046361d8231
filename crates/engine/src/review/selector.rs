//! `SERVER[/ITEM]` on the command line. Both halves may hold slashes, so it is matched and not split.

use anyhow::{Context, Result};
use rugstop_contract::{ItemId, ItemType, Lock, is_skill_folder};
use rugstop_store::Project;

/// A type before the name, as in `files/prompt:read`, tells apart items that share one.
pub fn selects(selector: &str, server: &str, id: &ItemId) -> bool {
    let item = selector.strip_prefix(server).and_then(|rest| rest.strip_prefix('/'));
    let typed = item.and_then(|item| item.strip_prefix(id.kind.as_str())?.strip_prefix(':'));
    let is_by_kind = match id.kind {
        ItemType::Launch => item == Some("launch"),
        _ => is_skill_folder(server) && selector == id.name,
    };
    selector == server || is_by_kind || item == Some(id.label()) || typed == Some(id.label())
}

pub fn is_pinned(selector: &str, lock: &Lock) -> bool {
    let mut servers = lock.servers.iter();
    servers.any(|(server, pins)| selector == server || pins.items.keys().any(|id| selects(selector, server, id)))
}

/// The first of the projects whose lock pins something that is selected, or else the first of all.
pub fn project_that_pins<'a>(projects: &'a [Project], selectors: &[String]) -> Result<&'a Project> {
    for project in projects {
        if project.lock()?.is_some_and(|lock| selectors.iter().any(|selector| is_pinned(selector, &lock))) {
            return Ok(project);
        }
    }
    projects.first().context("there is no lock")
}
