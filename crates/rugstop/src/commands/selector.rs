//! `SERVER[/ITEM]` on the command line. Both halves may hold slashes, so it is matched and not split.

use rugstop_contract::ItemId;

pub(super) fn is_whole_server(selector: &str, server: &str) -> bool {
    selector == server
}

/// A type before the name, as in `files/prompt:read`, tells apart items that share one.
pub(super) fn selects(selector: &str, server: &str, id: &ItemId) -> bool {
    let item = selector.strip_prefix(server).and_then(|rest| rest.strip_prefix('/'));
    let typed = item.and_then(|item| item.strip_prefix(id.kind.as_str())?.strip_prefix(':'));
    is_whole_server(selector, server) || item == Some(id.label()) || typed == Some(id.label())
}
