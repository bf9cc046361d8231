//! What a person has agreed to outside the lock: the projects that they trust, and the settings that they set by command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rugstop_contract::Digest;
use serde::{Deserialize, Serialize};

use crate::files::RealPath;
use crate::{Folders, Project, files, shared, versioned};

/// A guard looks twice a second, so it needs only the last few.
const KEPT_CHANGES: usize = 64;

/// How well this user knows a project.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProjectTrust {
    /// Whatever is there came from someone else.
    #[default]
    Unknown,
    /// Something was pinned here, but no person has agreed to what loosens the defaults.
    Pinned,
    Trusted,
}

#[derive(Serialize, Deserialize)]
struct Known {
    trust_level: ProjectTrust,
}

impl Project {
    pub fn trust_level(&self) -> ProjectTrust {
        if self.is_users() { ProjectTrust::Trusted } else { self.recorded_trust_level() }
    }

    pub fn was_pinned_before(&self) -> bool {
        self.recorded_trust_level() > ProjectTrust::Unknown
    }

    fn recorded_trust_level(&self) -> ProjectTrust {
        // Before there was a record, pinning and approving left only this file.
        if self.state().join("turn").exists() {
            return ProjectTrust::Trusted;
        }
        let known = versioned::read::<Known>(&self.trust_level_path());
        known.ok().flatten().map(|known| known.trust_level).unwrap_or_default()
    }

    /// It never goes down.
    pub fn raise_trust_level(&self, trust_level: ProjectTrust) -> Result<()> {
        let _turn = self.turn()?;
        if self.trust_level() < trust_level {
            versioned::write(&self.trust_level_path(), &Known { trust_level })?;
        }
        Ok(())
    }

    pub fn trust_level_path(&self) -> PathBuf {
        self.state().join("project.known")
    }

    fn is_users(&self) -> bool {
        self.root() == self.folders.config || self.folders.config.real().is_ok_and(|config| config == self.root())
    }
}

/// One `rugstop config set` or `unset` by a person.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SettingChange {
    id: String,
    pub file: PathBuf,
    pub key: String,
    /// Of the file's text afterwards.
    digest: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Changes {
    changes: Vec<SettingChange>,
}

impl SettingChange {
    pub fn path(folders: &Folders) -> PathBuf {
        folders.state.join("setting-changes.json")
    }

    /// Call it before the file gets `text`, so that no guard meets the edit unannounced.
    pub fn announce(folders: &Folders, file: &Path, key: &str, text: &str) -> Result<()> {
        let _turn = files::edit_turn(folders)?;
        let mut changes = versioned::read::<Changes>(&Self::path(folders))?.unwrap_or_default().changes;
        let id = shared::nonce().context("the system has no random numbers")?;
        changes.push(Self { id, file: file.to_owned(), key: key.to_owned(), digest: digest_of(text) });
        changes.drain(..changes.len().saturating_sub(KEPT_CHANGES));
        versioned::write(&Self::path(folders), &Changes { changes })
    }

    /// The oldest first. A record that cannot be read vouches for nothing.
    pub fn recent(folders: &Folders) -> Vec<Self> {
        versioned::read::<Changes>(&Self::path(folders)).ok().flatten().unwrap_or_default().changes
    }

    pub(crate) fn gave(&self, text: &str) -> bool {
        self.digest == digest_of(text)
    }
}

/// Signed settings are read with other line ends than they are stored with.
fn digest_of(text: &str) -> String {
    Digest::of_bytes(crate::signing::as_signed(text).as_bytes()).to_string()
}
