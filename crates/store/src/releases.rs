//! What one release of a package served, as `history` caches it and a feed remembers it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rugstop_contract::{Limits, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::{self, Access};
use crate::project::short_name;

const VERSION: u64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Served {
    /// Empty for a URL.
    pub release: String,
    /// Every package that was installed with it, since one release can serve different contracts.
    pub dependencies: BTreeMap<String, String>,
    pub capture: Value,
}

/// `key` has all that the capture depends on.
pub fn path_in(folder: &Path, key: &Value) -> PathBuf {
    folder.join(format!("{}.json", short_name(&json::compact(key))))
}

impl Served {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(text) = files::read_text_if_present(path)? else { return Ok(None) };
        let damaged = || format!("{}: the file is damaged; delete it", path.display());
        let value = json::parse(text.as_bytes(), Limits::MAX_NESTING + 4).with_context(damaged)?;
        ensure!(value["version"].as_u64() <= Some(VERSION), "{}: a newer rugstop wrote this; upgrade", path.display());
        serde_json::from_value(value).with_context(damaged)
    }

    pub fn write(&self, path: &Path, access: Access) -> Result<()> {
        let mut value = serde_json::to_value(self)?;
        value["version"] = VERSION.into();
        files::write(path, json::pretty(&value).as_bytes(), access)
    }
}
