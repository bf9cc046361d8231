//! The administrator's settings, which stand above the user's and the project's.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rugstop_guard::{Fail, Mode};

use super::{Author, File, Settings};
use crate::files;

/// No variable has a part in this path, since the user could change it.
const SYSTEM_FILE: &str = cfg_select! {
    windows => r"C:\ProgramData\rugstop\rugstop.toml",
    target_os = "macos" => "/Library/Application Support/rugstop/rugstop.toml",
    _ => "/etc/rugstop/rugstop.toml",
};
/// For trying a file out. It counts only on a machine that has none.
const TRIAL_VARIABLE: &str = "RUGSTOP_SYSTEM_SETTINGS";

fn path() -> PathBuf {
    let is_absent = |_: &PathBuf| Path::new(SYSTEM_FILE).try_exists().is_ok_and(|exists| !exists);
    std::env::var_os(TRIAL_VARIABLE).map(PathBuf::from).filter(is_absent).unwrap_or_else(|| SYSTEM_FILE.into())
}

pub(super) fn read() -> Result<File> {
    let path = path();
    let Some(text) = files::read_text_if_present(&path)? else { return Ok(File::default()) };
    let mut file = File::parse(&std::path::absolute(path)?, &text, Author::Administrator)?;
    // Observing, or failing open, would lift every rule in it.
    if *file.mode.get_or_insert(Mode::Enforce) == Mode::Enforce {
        file.fail.get_or_insert(Fail::Closed);
    }
    Ok(file)
}

impl Settings {
    /// Where the administrator's settings are, or would be.
    pub fn system_path() -> PathBuf {
        path()
    }

    pub(crate) fn administrators_keys(home: &Path) -> Result<Option<PathBuf>> {
        Ok(Self { admin: read()?, home: home.to_owned(), ..Self::default() }.trusted_keys())
    }

    pub fn is_administered(&self) -> bool {
        self.admin.mode.is_some()
    }

    /// Takes out of the lower files what would lead around the administrator's. `users_is_signed` says that the
    /// user's file is the one beside the lock.
    pub(super) fn subordinate(&mut self, users_is_signed: bool) {
        // A tool that is relabelled `read` escapes the rules on what it can do.
        if self.admin.profile.is_some() || !self.admin.rules.is_empty() {
            let servers = self.user.servers.values_mut().chain(self.project.servers.values_mut());
            servers.for_each(|server| server.capabilities.clear());
        }
        // A file that no trusted key has signed must not approve anything.
        if self.admin.signing.trust.is_some() && !users_is_signed {
            self.user.accept.take_if(|_| self.admin.accept.is_none() && self.project.accept.is_none());
            for server in self.user.servers.values_mut() {
                server.live_resources.take_if(|is_on| *is_on);
                server.accept_tightening.take_if(|is_on| *is_on);
            }
        }
    }
}
