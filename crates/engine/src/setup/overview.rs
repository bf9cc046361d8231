//! What `init` tells the user before it starts anything, and when it is done.

use std::collections::BTreeSet;
use std::path::Path;

use rugstop_clients::Scope;
use rugstop_inspect::secrets;
use rugstop_store::files;

use crate::setup::wrapping;
use crate::targets::ServerGroup;

/// A line for each server that would be started, and for each folder of skills that would be read.
pub fn to_be_pinned(group: &ServerGroup) -> Vec<String> {
    let startable: Vec<_> = group.active().filter(|target| target.invocation.is_ok()).collect();
    let mut lines = Vec::new();
    for same in startable.chunk_by(|one, other| one.name == other.name && one.launch == other.launch) {
        let clients: BTreeSet<_> =
            same.iter().filter_map(|target| Some(target.entry.as_ref()?.config.client.name)).collect();
        let launch = same[0].launch.as_ref().map(ToString::to_string).unwrap_or_default().replace('\n', ", ");
        lines.push(format!("{} ({}): {launch}", same[0].name, Vec::from_iter(clients).join(", ")));
    }
    lines.extend(group.skill_folders.keys().map(|name| format!("the skills in {name} (read, not run)")));
    lines
}

/// A line for each unreadable config, each server that cannot get a guard, and each client's own tools.
pub fn not_guarded(groups: &[ServerGroup]) -> Vec<String> {
    let targets = || groups.iter().flat_map(|group| &group.targets);
    let broken = groups.iter().flat_map(|group| &group.broken).map(|(_, reason)| reason.clone());
    let servers = targets().filter_map(|target| Some(format!("{}: {}", target.name, wrapping::why_not(target)?)));
    let clients = targets().filter_map(|target| Some(target.entry.as_ref()?.config.client)).map(|client| {
        let hosted = client.hosted.map(|hosted| format!(", and {hosted}")).unwrap_or_default();
        format!("{}: its built-in tools{hosted}", client.name)
    });
    broken.chain(servers).chain(BTreeSet::from_iter(clients)).collect()
}

/// Whether an edited file belongs in the project's repository: it is not the user's own, and holds no credential.
pub fn is_for_commit(path: &Path, project: &ServerGroup, groups: &[ServerGroup]) -> bool {
    let mut users = groups.iter().filter(|group| group.scope == Scope::User).flat_map(|group| &group.examined);
    path.starts_with(&project.dirs.root)
        && !project.dirs.home.starts_with(&project.dirs.root)
        && users.all(|config| config.path != path)
        && files::read_text(path).is_ok_and(|text| secrets::find(&text).is_empty())
}
