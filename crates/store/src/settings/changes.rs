//! The record of the settings that a person has changed by command, so that running guards may adopt them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rugstop_contract::Digest;
use serde::{Deserialize, Serialize};

use crate::{Folders, files, random, versioned};

/// A guard looks twice a second, so it needs only the last few.
const KEPT_CHANGES: usize = 64;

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

    /// Records a change. Call it before `text` is written, so that no guard sees the edit without its record.
    pub fn announce(folders: &Folders, file: &Path, key: &str, text: &str) -> Result<()> {
        let _lock = files::lock_user_files(folders)?;
        let mut changes = versioned::read::<Changes>(&Self::path(folders))?.unwrap_or_default().changes;
        let id = random::id()?;
        changes.push(Self { id, file: file.to_owned(), key: key.to_owned(), digest: digest_of(text) });
        changes.drain(..changes.len().saturating_sub(KEPT_CHANGES));
        versioned::write(&Self::path(folders), &Changes { changes })
    }

    /// The oldest first. If the record cannot be read, there are none.
    pub fn recent(folders: &Folders) -> Vec<Self> {
        versioned::read::<Changes>(&Self::path(folders)).ok().flatten().unwrap_or_default().changes
    }

    /// Whether `text` is what the file held right after this change.
    pub(crate) fn resulted_in(&self, text: &str) -> bool {
        self.digest == digest_of(text)
    }
}

/// Signed settings are read with other line ends than they are stored with.
fn digest_of(text: &str) -> String {
    Digest::of_bytes(crate::signing::as_signed(text).as_bytes()).to_string()
}
