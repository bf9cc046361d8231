//! Stores secrets, and binds each to the approved launches of the servers that may have it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use rugstop_contract::{ItemId, ItemType};
use rugstop_store::Folders;
use rugstop_store::vault::{Binding, Entry, Vault};

use crate::launch;
use crate::targets::{ConfigSelection, ServerGroup};
use crate::workspace::Workspace;

/// In bytes. A shorter value would be redacted out of ordinary words.
pub const VALUE_LENGTHS: RangeInclusive<usize> = 6..=16_384;

/// Stores a secret in place of any by that name, and returns where the vault's key is kept.
/// `read_value` is called last, so that nobody types a secret in vain.
pub fn set(
    workspace: &Workspace,
    name: &str,
    receivers: &[String],
    global: bool,
    read_value: impl FnOnce() -> Result<String>,
) -> Result<String> {
    let is_valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    ensure!(is_valid, "a secret's name is made of letters, digits, `_`, `-` and `.`");
    let entry = Entry { bindings: bindings(workspace, receivers, global)?, value: read_value()? };
    let (least, most) = VALUE_LENGTHS.into_inner();
    ensure!(VALUE_LENGTHS.contains(&entry.value.len()), "nothing was stored: a value has from {least} to {most} bytes");
    let vault = Vault::new(&workspace.folders);
    let (_, key_place) = vault.update(|contents| Ok(contents.secrets.insert(name.to_owned(), entry)))?;
    Ok(key_place.to_string())
}

/// Replaces the bindings of a stored secret.
pub fn bind(workspace: &Workspace, name: &str, receivers: &[String], global: bool) -> Result<()> {
    let bindings = bindings(workspace, receivers, global)?;
    Vault::new(&workspace.folders).update(|contents| {
        contents.secrets.get_mut(name).with_context(|| absent(name))?.bindings = bindings;
        Ok(())
    })?;
    Ok(())
}

pub fn get(folders: &Folders, name: &str) -> Result<String> {
    Ok(Vault::new(folders).read()?.secrets.remove(name).with_context(|| absent(name))?.value)
}

pub fn remove(folders: &Folders, name: &str) -> Result<()> {
    Vault::new(folders).update(|contents| contents.secrets.remove(name).with_context(|| absent(name))).map(drop)
}

/// Each binding, with the name of its secret.
pub fn list(folders: &Folders) -> Result<Vec<(String, Binding)>> {
    let mut all = Vec::new();
    for (name, entry) in Vault::new(folders).read()?.secrets {
        all.extend(entry.bindings.into_iter().map(|binding| (name.clone(), binding)));
    }
    Ok(all)
}

fn absent(name: &str) -> String {
    format!("the vault has no `{name}`; `rugstop vault list` shows what it has")
}

/// Each receiver is `SERVER` or `SERVER/TOOL`. With `global`, only the user's own lock is searched.
fn bindings(workspace: &Workspace, receivers: &[String], global: bool) -> Result<Vec<Binding>> {
    let groups = ConfigSelection { all: !global, global, ..ConfigSelection::default() }.groups(workspace)?;
    let bind = |receiver: &String| {
        let found = groups.iter().find_map(|group| binding(group, receiver).transpose());
        found.with_context(|| {
            format!("no server of `{receiver}` is configured or pinned here; `rugstop list --all` shows the servers")
        })?
    };
    receivers.iter().map(bind).collect()
}

/// Binds to the approved launches. A server that needs its secret to start has none yet, so its config counts too.
fn binding(group: &ServerGroup, receiver: &str) -> Result<Option<Binding>> {
    let mut servers = group.lock.servers.keys().chain(group.targets.iter().map(|target| &target.name));
    let Some((server, tool)) = servers.find_map(|server| {
        let rest = receiver.strip_prefix(server.as_str())?;
        Some((server, if rest.is_empty() { "*" } else { rest.strip_prefix('/')? }))
    }) else {
        return Ok(None);
    };
    let pins = group.lock.servers.get(server);
    if pins.is_some_and(|pins| !tool.contains('*') && !pins.items.contains_key(&ItemId::new(ItemType::Tool, tool))) {
        bail!("{server} has no approved tool `{tool}`");
    }
    let mut launches: BTreeSet<_> =
        pins.into_iter().flat_map(|pins| pins.launches()).map(|(_, approved)| launch::identity(&approved)).collect();
    let named = group.targets.iter().filter(|target| target.name == *server);
    let own = named.filter(|target| launch::blocking_change(group, target).is_none());
    launches.extend(own.filter_map(|target| launch::observe(group, target, None)).map(|seen| launch::identity(&seen)));
    ensure!(!launches.is_empty(), "{server} has no approved launch to bind the secret to; run `rugstop scan` first");
    Ok(Some(Binding { lock: group.project.lock_path.clone(), server: server.clone(), tool: tool.to_owned(), launches }))
}
