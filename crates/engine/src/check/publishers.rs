//! Compares a server with the manifest that its publisher has signed.

use anyhow::Result;
use rugstop_contract::{Contract, Finding, ItemId, ItemType, Kind, Lock, ServerPins, Severity};
use rugstop_store::publisher::Rollback;
use rugstop_store::{Project, Settings};

/// Returns where the server departs from its manifest, and lowers those of `changes` that need no review.
pub(crate) fn check_manifest(
    project: &Project,
    settings: &Settings,
    server: &str,
    pins: &ServerPins,
    seen: &Contract,
    changes: &mut [Finding],
) -> Result<Vec<Finding>> {
    let finding =
        |id: &ItemId, message: String| Finding::new(Kind::Manifest, Severity::High, server, id.clone(), message);
    let publisher = match project.publisher(settings, server, pins) {
        Ok(Some(publisher)) => publisher,
        Ok(None) => return Ok(Vec::new()),
        Err(error) => return Ok(vec![finding(&ItemId::SERVER, error.downcast::<Rollback>()?.to_string())]),
    };
    let is_vouched_for = |change: &Finding| change.difference.as_ref().is_some_and(|one| publisher.vouches_for(one));
    for change in changes.iter_mut().filter(|change| is_vouched_for(change)) {
        change.severity = Severity::Info;
    }
    let (manifest, is_live) = (&publisher.manifest, settings.has_live_resources(server));
    let is_watched =
        |id: &&ItemId| !(seen.facts.unlisted.contains(&id.kind) || is_live && id.kind == ItemType::Resource);
    let version = manifest.version;
    let unsigned =
        seen.items.iter().filter(|(id, definition)| is_watched(id) && !manifest.covers(pins, id, definition, None));
    let unsigned = unsigned.map(|(id, _)| {
        let subject = if id.kind == ItemType::Server { "what it says about itself is " } else { "" };
        finding(id, format!("{subject}not as its publisher signed it, in version {version} of the manifest"))
    });
    // A server that is set up to offer less than it could is approved that way.
    let is_expected =
        |id: &&ItemId| !seen.items.contains_key(id) && pins.items.get(id).is_some_and(|pin| !pin.optional);
    let absent = manifest.items().filter(is_watched).filter(is_expected);
    let absent = absent.map(|id| finding(id, format!("in version {version} of the manifest, and not offered")));
    Ok(unsigned.chain(absent).collect())
}

/// Puts the manifest's version in the lock once the pins agree with it, so that a fresh machine refuses an older one.
pub(crate) fn record_version(project: &Project, settings: &Settings, lock: &mut Lock, server: &str) {
    let Some(pins) = lock.servers.get_mut(server) else { return };
    let Ok(Some(publisher)) = project.publisher(settings, server, pins) else { return };
    let contradicts = |id: &ItemId| pins.items.get(id).is_some_and(|pin| !publisher.manifest.lists_pin(id, pin));
    if publisher.manifest.shares_a_pin(pins) && !publisher.manifest.items().any(contradicts) {
        pins.manifest_version = Some(publisher.manifest.version);
    }
}
