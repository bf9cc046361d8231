//! The kill switch: one file for all projects, which each guard looks at before each call.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::files::{self, Stamp};
use crate::{Folders, versioned};

/// The name that stands for every server.
pub const ALL: &str = "*";

/// Each is `SERVER`, `SERVER/TOOL` or [`ALL`].
#[derive(Default, Serialize, Deserialize)]
struct Disabled {
    disabled: BTreeSet<String>,
}

/// The list of the servers and tools whose calls `rugstop disable` has stopped.
pub struct Switch {
    path: PathBuf,
    cached: Option<(Stamp, BTreeSet<String>)>,
}

impl Switch {
    pub fn new(folders: &Folders) -> Self {
        Self { path: folders.state.join("switch").join("disabled.json"), cached: None }
    }

    pub fn list(&self) -> Result<BTreeSet<String>> {
        Ok(versioned::read::<Disabled>(&self.path)?.unwrap_or_default().disabled)
    }

    /// `SERVER/*` and `SERVER/` mean `SERVER`.
    pub fn canonical(name: &str) -> &str {
        name.trim_end_matches("/*").trim_end_matches('/')
    }

    /// Disabling everything replaces a damaged file, since nothing that was in it could stop more.
    pub fn disable(&self, names: &[String]) -> Result<()> {
        if names.iter().any(|name| name == ALL) {
            let _lock = files::lock_folder_of(&self.path)?;
            if self.list().is_err_and(|error| error.is::<versioned::Damaged>()) {
                files::set_aside(&self.path)?;
                return versioned::write(&self.path, &Disabled { disabled: [ALL.to_owned()].into() });
            }
        }
        self.update(|disabled| {
            disabled.extend(names.iter().map(|name| Self::canonical(name).to_owned()));
            Ok(())
        })
    }

    /// A server's name covers its tools, and `None` everything. Returns what is still disabled.
    pub fn enable(&self, names: Option<&[String]>) -> Result<Vec<String>> {
        self.update(|disabled| {
            for name in names.unwrap_or_default() {
                let is_covered =
                    |one: &String| one.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
                let removed = disabled.extract_if(.., is_covered).count();
                let all = Vec::from_iter(disabled.iter().map(|one| if one == ALL { "--all" } else { one })).join(", ");
                ensure!(
                    removed > 0,
                    "`{name}` was not disabled by that name, so nothing was changed (disabled: {all})"
                );
            }
            if names.is_none() {
                disabled.clear();
            }
            Ok(Vec::from_iter(disabled.clone()))
        })
    }

    /// Leaves what was disabled by another name, such as one of a server's tools.
    pub fn enable_only(&self, name: &str) -> Result<()> {
        self.update(|disabled| Ok(disabled.remove(name))).map(drop)
    }

    fn update<T>(&self, edit: impl FnOnce(&mut BTreeSet<String>) -> Result<T>) -> Result<T> {
        let _lock = files::lock_folder_of(&self.path)?;
        let mut disabled = self.list()?;
        let result = edit(&mut disabled)?;
        versioned::write(&self.path, &Disabled { disabled }).map(|()| result)
    }

    /// Whether calls to this tool are stopped. `servers` are the names that its server goes by.
    pub fn is_off(&mut self, servers: &[&str], tool: Option<&str>) -> Result<bool> {
        let stamp = files::stamp(&self.path);
        if self.cached.as_ref().is_none_or(|(known, _)| *known != stamp) {
            let list = if self.path.exists() { self.list()? } else { BTreeSet::new() };
            self.cached = Some((stamp, list));
        }
        let covers = |name: &String, server: &str| {
            name.strip_prefix(server)
                .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('/').is_some_and(|rest| Some(rest) == tool))
        };
        let mut names = self.cached.iter().flat_map(|(_, all)| all);
        Ok(names.any(|name| name == ALL || servers.iter().any(|server| covers(name, server))))
    }
}
