//! Reaching a remote server: its flags and settings, its pin, and its credentials.

mod tokens;
pub(crate) mod webhook;

use anyhow::{Result, anyhow, ensure};
use rugstop_contract::{Identity, Invocation, Remote};
use rugstop_store::Settings;
use rugstop_wire::Upstream;
pub(crate) use tokens::VaultTokens;

use crate::frontend::Frontend;
use crate::targets::{ServerGroup, TargetServer};

/// The certificate pin that `--pin` or the settings give.
pub(crate) fn given_pin(group: &ServerGroup, target: &TargetServer) -> Option<Identity> {
    group.project.settings().unwrap_or_default().trust(&target.name, target.remote()?.trust.clone()).pin
}

/// The given certificate pin, or else the lock's. The lock's stays when the URL changes, so that no edit drops it.
pub(crate) fn pin_of(group: &ServerGroup, target: &TargetServer) -> Option<Identity> {
    let given = target.remote().map(|_| given_pin(group, target))?;
    let launches = group.lock.servers.get(&target.name).into_iter().flat_map(|pins| pins.launches());
    let pinned = launches
        .filter_map(|(source, launch)| Some((source == target.source, launch.identity?)))
        .max_by_key(|(is_own, _)| *is_own);
    match (given, pinned.map(|(_, pinned)| pinned)) {
        (Some(given), Some(pinned)) if given.sum.is_none() && given.is_ca == pinned.is_ca => Some(pinned),
        (given, pinned) => given.or(pinned),
    }
}

/// The target's remote server, with what the settings and the lock add to it.
pub(crate) fn complete(group: &ServerGroup, target: &TargetServer, settings: &Settings) -> Option<Remote> {
    let mut remote = target.remote()?.clone();
    remote.trust = settings.trust(&target.name, remote.trust);
    remote.trust.pin = pin_of(group, target);
    Some(remote)
}

/// Has a person confirm a pin at its first use.
pub(crate) fn confirm_pin(group: &ServerGroup, target: &mut TargetServer, frontend: &dyn Frontend) -> Result<()> {
    let settings = group.project.settings()?;
    let is_open = |remote: &Remote| remote.trust.pin.as_ref().is_some_and(|pin| pin.sum.is_none());
    let Some(remote) = complete(group, target, &settings).filter(is_open) else { return Ok(()) };
    let seen = Upstream::new(&remote, settings.limits(), None).and_then(|upstream| upstream.identify());
    let seen = seen.map_err(|error| anyhow!("{error}"))?;
    let (identity, vouched) =
        (seen.identity, if seen.is_vouched_for { "a trusted CA vouches" } else { "no trusted CA vouches" });
    let found = format!("it shows {identity}, for which {vouched}");
    let question = format!("{}: {found}. Is that its owner's?", target.name);
    ensure!(
        frontend.confirm(&question),
        "its pin is not confirmed: {found}; confirm that in a terminal, or give it in full to --pin or `pin`"
    );
    if let Ok(Invocation { remote: Some(remote), .. }) = &mut target.invocation {
        remote.trust.pin = Some(identity);
    }
    Ok(())
}
