//! Installs a package's releases and captures each. That runs strangers' code.

pub mod feed;
pub mod history;
mod npm;
mod pypi;

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use rugstop_contract::{Capture, Finding, Invocation, Kind, Limits, Lock, ServerPins};
use rugstop_store::Settings;
use rugstop_store::files::RealPath;
use rugstop_store::releases::ReleaseCapture;
use rugstop_wire::ListingOptions;
use serde_json::Value;

use crate::check::{Check, InspectOptions};
use crate::launch::{Installed, Isolation, ReleaseOptions, start};
use crate::survey::SurveyOptions;
use crate::workspace::Workspace;
use crate::{launch, launch_text};

/// How many releases are worked on at once. It is low, because starting a server keeps a core busy.
const AT_ONCE: usize = 3;
const INSTALLING: Duration = Duration::from_secs(600);

/// A package in a registry.
#[derive(Clone)]
pub enum Package {
    Npm(String),
    PyPi(String),
}

/// One published version of a package.
#[derive(Clone)]
pub struct Release {
    pub version: String,
    pub published: Timestamp,
    pub is_prerelease: bool,
}

/// How one package is installed and started.
#[derive(Default)]
pub struct InstallOptions {
    pub bin: Option<String>,
    pub arguments: Vec<String>,
    /// Take the dependencies as they were when it was published.
    pub as_released: bool,
}

/// Whether a package manager cannot mistake the word for a flag, a path or a URL.
fn is_plain(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+!".contains(&byte))
}

impl FromStr for Package {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (registry, name) = text.trim().split_once(':').unwrap_or_default();
        let scoped = name.strip_prefix('@').and_then(|rest| rest.split_once('/'));
        let is_scoped = scoped.is_some_and(|(scope, own)| is_plain(scope) && is_plain(own));
        match registry.to_ascii_lowercase().as_str() {
            "npm" if is_scoped || is_plain(name) => Ok(Self::Npm(name.to_owned())),
            "pypi" if is_plain(name) => Ok(Self::PyPi(launch::normal_name(name))),
            _ => Err("expected npm:PACKAGE or pypi:PACKAGE, without a version"),
        }
    }
}

impl fmt::Display for Package {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Npm(name) => write!(out, "npm:{name}"),
            Self::PyPi(name) => write!(out, "pypi:{name}"),
        }
    }
}

impl Package {
    /// All its releases, oldest first.
    pub fn releases(&self) -> Result<Vec<Release>> {
        let scratch = tempfile::tempdir()?;
        let mut all = match self {
            Self::Npm(name) => npm::releases(name, scratch.path())?,
            Self::PyPi(name) => pypi::releases(name, scratch.path())?,
        };
        all.retain(|release| is_plain(&release.version));
        ensure!(!all.is_empty(), "its registry gives no release with a date");
        all.sort_by_key(|release| release.published);
        Ok(all)
    }

    /// Installs the release in a scratch folder, and lists it there.
    fn capture(
        &self,
        release: &Release,
        install_options: &InstallOptions,
        release_options: &ReleaseOptions,
        isolation: Isolation,
    ) -> Result<ReleaseCapture> {
        let scratch = tempfile::Builder::new().prefix("rugstop-release-").tempdir()?;
        let folder = scratch.path().real()?;
        // Packages that are released together can be published minutes apart.
        let hour_later = || release.published.saturating_add(jiff::SignedDuration::from_hours(1));
        let until = install_options.as_released.then(hour_later).transpose()?;
        let installed = match self {
            Self::Npm(name) => npm::install(name, &release.version, until, install_options.bin.as_deref(), &folder),
            Self::PyPi(name) => pypi::install(name, &release.version, until, install_options.bin.as_deref(), &folder),
        };
        let installed = installed.context("it could not be installed")?;
        let confined = isolation.confine(&installed, &install_options.arguments, release_options, &folder)?;
        let endpoint = start::endpoint_of_release(confined)?;
        // A server may quote its folder, which is another for each release.
        let anywhere = |text: String| text.replace(&*folder.to_string_lossy(), "/scratch");
        let capture = rugstop_wire::capture(&endpoint, &listing_options(release_options));
        let capture = capture.map_err(|error| anyhow!(anywhere(error.to_string())))?;
        let listed = anywhere(Value::from(capture.as_json().clone()).to_string());
        let capture = rugstop_contract::json::parse(listed.as_bytes(), Limits::MAX_NESTING)?;
        let served = ReleaseCapture { release: release.version.clone(), dependencies: installed.dependencies, capture };
        pins_of(&served).map(|_| served)
    }
}

/// No settings and no pins apply to a release, or to a URL in a feed.
fn listing_options(release_options: &ReleaseOptions) -> ListingOptions {
    let survey = SurveyOptions { timeout: release_options.timeout, ..SurveyOptions::default() };
    survey.options(&Settings::default(), "", None)
}

/// Runs the user's own package manager, with their variables, away from any project's settings.
fn manager(words: &[&str], folder: &Path) -> Result<String> {
    let invocation = Invocation { cwd: Some(folder.to_owned()), ..launch_text::invocation_of(words) };
    Ok(launch::run_tool(&invocation, INSTALLING)?)
}

/// The one that was asked for, the only one, or the one with the package's name.
fn choose_command<'a>(commands: &[&'a str], wanted: Option<&str>, package: &str) -> Result<&'a str> {
    let own = package.rsplit('/').next().unwrap_or(package);
    let is_chosen = |command: &&&str| {
        is_plain(command) && wanted.map_or(commands.len() == 1 || **command == own, |wanted| **command == wanted)
    };
    ensure!(!commands.is_empty(), "it has no command");
    commands.iter().find(is_chosen).copied().with_context(|| format!("choose with --bin among {}", commands.join(", ")))
}

fn pins_of(served: &ReleaseCapture) -> Result<ServerPins> {
    Ok(ServerPins::of(Capture::from_json(served.capture.clone())?.into_contract(&Limits::default())?))
}

/// What changed from one to the other, reported under `label`. No settings accept any of it.
fn changes(workspace: &Workspace, label: &str, old: &ReleaseCapture, new: &ReleaseCapture) -> Result<Vec<Finding>> {
    let (project, old) = (workspace.project(rugstop_clients::Scope::Project)?, pins_of(old)?);
    let mut check = Check::new(&project, Settings::default(), &InspectOptions::default())?;
    check.compare_offline(label, label.to_owned(), &old, &pins_of(new)?);
    check.inspect_changes(&Lock { servers: [(label.to_owned(), old)].into(), ..Lock::default() }, &workspace.dirs);
    // No client loads it beside the user's own servers, so names cannot collide with theirs.
    check.report.findings.retain(|finding| !matches!(finding.kind, Kind::Shadow | Kind::Lookalike));
    Ok(check.report.findings.into_iter().map(|finding| Finding { file: None, ..finding }).collect())
}
