//! `SERVER[/ITEM]` on the command line. Both halves may hold slashes, so it is matched and not split.

use rugstop_contract::{ItemId, ItemType, Lock, is_skill_folder};

pub fn is_whole_server(selector: &str, server: &str) -> bool {
    selector == server
}

/// A type before the name, as in `files/prompt:read`, tells apart items that share one.
pub fn selects(selector: &str, server: &str, id: &ItemId) -> bool {
    let item = selector.strip_prefix(server).and_then(|rest| rest.strip_prefix('/'));
    let typed = item.and_then(|item| item.strip_prefix(id.kind.as_str())?.strip_prefix(':'));
    let is_by_kind = match id.kind {
        ItemType::Launch => item == Some("launch"),
        _ => is_skill_folder(server) && selector == id.name,
    };
    is_whole_server(selector, server) || is_by_kind || item == Some(id.label()) || typed == Some(id.label())
}

pub fn is_pinned(selector: &str, lock: &Lock) -> bool {
    lock.servers.iter().any(|(server, pins)| {
        is_whole_server(selector, server) || pins.items.keys().any(|id| selects(selector, server, id))
    })
}
