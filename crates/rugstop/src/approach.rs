//! The way to a target: with what a person must type, the vault's secrets and a sign-in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rugstop_clients::split_command;
use rugstop_contract::{Capture, Invocation};
use rugstop_guard::Vault;
use rugstop_store::Settings;
use rugstop_wire::Way;

use crate::remote::{self, Keeper};
use crate::targets::{Group, Target};
use crate::{launch, terminal};

/// The target with the values that only a person can give. `answers` are those given so far.
pub(crate) fn completed(
    group: &Group,
    target: &Target,
    answers: &mut BTreeMap<(PathBuf, String), Option<String>>,
) -> Target {
    let mut completed = target.clone();
    if let Some((entry, written)) = target.entry.as_ref().and_then(|entry| Some((entry, entry.written()?))) {
        let resolved = entry.resolve(written, &mut |input| {
            let question = format!("{}: {}:", target.name, input.description.as_ref().unwrap_or(&input.id));
            let key = (entry.config.path.clone(), input.id.clone());
            answers.entry(key).or_insert_with(|| terminal::ask_for_value(&question, input.is_password)).clone()
        });
        resolved.warnings.iter().for_each(|warning| terminal::warn(&format!("{}: {warning}", target.name)));
        completed.invocation = Ok(resolved.invocation);
    }
    if let Err(reason) = remote::confirm_pin(group, &mut completed) {
        completed.invocation = Err(reason);
    }
    completed
}

pub(crate) fn scrubbed(capture: Capture, vault: &Vault) -> Result<Capture, String> {
    if !vault.scrubs() {
        return Ok(capture);
    }
    let mut listed = capture.as_json().clone().into();
    vault.scrub_value(&mut listed);
    Capture::from_json(listed).map_err(|error| error.to_string())
}

/// Also returns the secrets that went into it, to scrub what comes back.
pub(crate) fn way_to(
    group: &Group,
    target: &Target,
    settings: &Settings,
    is_signed_in: bool,
) -> Result<(Way, Vault), String> {
    way_with(group, target, settings, is_signed_in, |invocation| vault_for(group, target, invocation))
}

/// `fill` puts secrets into the server's variables.
pub(crate) fn way_with<T>(
    group: &Group,
    target: &Target,
    settings: &Settings,
    is_signed_in: bool,
    fill: impl FnOnce(&mut Invocation) -> T,
) -> Result<(Way, T), String> {
    let mut invocation =
        Invocation { remote: remote::complete(group, target, settings), ..split_command(target.invocation.clone()?) };
    let filled = fill(&mut invocation);
    let keeper =
        invocation.remote.as_ref().filter(|_| is_signed_in).map(|remote| Keeper::new(&group.project.folders, remote));
    Ok((remote::way_to(invocation, settings.limits(), keeper)?, filled))
}

/// Fills in the server's variables. The vault is opened only for a server that has a placeholder in one.
fn vault_for(group: &Group, target: &Target, invocation: &mut Invocation) -> Vault {
    let mut vault = Vault::default();
    if launch::fill_variables(invocation, &vault).is_empty() {
        return vault;
    }
    let seen = launch::observe(group, target, None).map(|seen| launch::identity(&seen));
    match rugstop_store::vault::Vault::new(&group.project.folders).read() {
        Ok(contents) => vault.load(contents.for_server(&group.project.lock_path, &target.name, seen.as_deref())),
        Err(error) => terminal::warn(&format!("{error:#}")),
    }
    let unfilled = launch::fill_variables(invocation, &vault);
    if !unfilled.is_empty() {
        terminal::warn(&format!("{}: {}", target.name, launch::unfilled_advice(&target.name, &unfilled)));
    }
    vault
}
