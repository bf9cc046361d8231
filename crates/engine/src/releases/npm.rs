//! Releases on npm, through the user's `npm`.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use rugstop_contract::{Limits, json};
use rugstop_store::files;
use serde_json::Value;

use super::{Installed, Release, choose_command, manager};

/// A dependency from git is built even with `--ignore-scripts`, so npm gets no git.
const INSTALL: [&str; 8] =
    ["npm", "install", "--prefix=.", "--ignore-scripts", "--git=false", "--package-lock", "--no-audit", "--no-fund"];

pub(super) fn releases(name: &str, folder: &Path) -> Result<Vec<Release>> {
    let listed = json::parse(manager(&["npm", "view", "--json", name, "time", "versions"], folder)?.as_bytes(), 8)?;
    // npm 12 puts the answer in an array.
    let listed = listed.get(0).unwrap_or(&listed);
    let versions = listed["versions"].as_array().map_or(std::slice::from_ref(&listed["versions"]), Vec::as_slice);
    let release = |version: &str| {
        let published = listed["time"][version].as_str()?.parse().ok()?;
        Some(Release { version: version.to_owned(), published, is_prerelease: version.contains('-') })
    };
    Ok(versions.iter().filter_map(Value::as_str).filter_map(release).collect())
}

pub(super) fn install(
    name: &str,
    version: &str,
    until: Option<Timestamp>,
    bin: Option<&str>,
    folder: &Path,
) -> Result<Installed> {
    let (spec, before) = (format!("{name}@{version}"), until.map(|until| format!("--before={until}")));
    manager(&[&INSTALL[..], &[&spec], before.as_deref().as_slice()].concat(), folder)?;
    let lock = json::parse(files::read_text(&folder.join("package-lock.json"))?.as_bytes(), Limits::MAX_NESTING)?;
    let commands = lock["packages"][format!("node_modules/{name}")]["bin"].as_object().into_iter().flatten();
    let command = choose_command(&Vec::from_iter(commands.map(|(command, _)| command.as_str())), bin, name)?;
    let installed = |(place, package): (&String, &Value)| {
        let place = place.strip_prefix("node_modules/").filter(|place| *place != name)?;
        Some((place.replace("/node_modules/", " > "), package["version"].as_str()?.to_owned()))
    };
    Ok(Installed {
        program: folder.join("node_modules/.bin").join(command),
        runtime: manager(&["node", "--print", "process.execPath"], folder)?.trim().into(),
        dependencies: lock["packages"].as_object().into_iter().flatten().filter_map(installed).collect(),
    })
}
