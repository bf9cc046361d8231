//! Binds an approval to what runs: the command as written, its local scripts, and its package.

mod advice;
mod installed;
mod scripts;
mod secrets;

use rugstop_clients::split_command;
use rugstop_contract::{Difference, Launch, Package, ServerPins, Severity};

pub(crate) use advice::{advise, exact_argument};
pub(crate) use installed::{normal_name, python_package};
pub(crate) use secrets::{fill_variables, identity, unfilled_advice};

use crate::remote;
use crate::targets::{Group, Target};

/// The target's launch with what the disk says of it. `package` is one that only starting the server has shown.
pub(crate) fn observe(group: &Group, target: &Target, package: Option<Package>) -> Option<Launch> {
    let written = target.launch.clone()?;
    let Ok(invocation) = &target.invocation else { return Some(written) };
    if invocation.remote.is_some() {
        return Some(Launch { identity: remote::pin_of(group, target).filter(|pin| pin.sum.is_some()), ..written });
    }
    let scripts =
        scripts::of(group, target).into_iter().filter_map(|(name, path)| Some((name, scripts::digest(&path)?)));
    let package = package.or_else(|| installed::npm_package(&split_command(invocation.clone()), &group.places));
    Some(Launch { scripts: scripts.collect(), package, ..written })
}

/// How a launch differs from the approved one. A lock that holds none for the server has nothing to say.
pub(crate) fn difference(group: &Group, pins: &ServerPins, target: &Target, seen: &Launch) -> Option<Difference> {
    let mut difference = pins.difference(&target.launch_id(), Some(&seen.definition()))?;
    difference.approved.as_ref()?;
    // Such an edit shows in a pull request, as the lock's own do.
    for change in difference.changes.iter_mut().filter(|change| change.field == "scripts") {
        let mut scripts = scripts::of(group, target).into_iter();
        let script = scripts.find(|(name, _)| change.summary == Launch::edit_of(name));
        if script.is_some_and(|(_, path)| scripts::is_tracked(group.project.root(), &path)) {
            change.ungraded = Severity::Info;
        }
    }
    Some(difference)
}

/// The difference that keeps a server from being started, if there is one.
pub(crate) fn obstacle(group: &Group, target: &Target) -> Option<Difference> {
    let pins = group.lock.servers.get(&target.name)?;
    difference(group, pins, target, &observe(group, target, None)?).filter(|found| found.severity() > Severity::Info)
}
