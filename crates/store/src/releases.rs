//! What one release of a package served, as `history` caches it and a feed remembers it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rugstop_contract::json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::{Access, hashed_name};
use crate::versioned;

/// The definitions that one release of a server gave.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReleaseCapture {
    /// Empty for a URL.
    pub release: String,
    /// Every package that was installed with it, since one release can serve different contracts.
    pub dependencies: BTreeMap<String, String>,
    pub capture: Value,
}

/// The cache file for `key`, which must hold everything that the capture depends on.
pub fn path_in(folder: &Path, key: &Value) -> PathBuf {
    folder.join(format!("{}.json", hashed_name(&json::compact(key))))
}

impl ReleaseCapture {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        versioned::read(path)
    }

    pub fn write(&self, path: &Path, access: Access) -> Result<()> {
        versioned::write_as(path, self, access)
    }
}
