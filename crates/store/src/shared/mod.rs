//! What guards share with each other and with the user's commands, in the state folder.

mod budgets;
pub mod history;
pub mod switch;
pub mod tickets;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use budgets::spend;
use rugstop_contract::json;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files::{self, Access};

const VERSION: u64 = 1;

/// Seconds since 1970.
pub fn now() -> u64 {
    jiff::Timestamp::now().as_second().unsigned_abs()
}

pub fn nonce() -> Option<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).ok()?;
    Some(rugstop_contract::Digest::of_sum(&bytes).hex()[..32].to_owned())
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = files::read_if_present(path)? else { return Ok(None) };
    let damaged =
        || format!("{}: the file is damaged, and was left as it is; delete it to start afresh", path.display());
    let value: Value = json::parse(&bytes, rugstop_contract::Limits::MAX_NESTING + 8).with_context(damaged)?;
    ensure!(
        value["version"].as_u64().is_none_or(|found| found <= VERSION),
        "{}: written by a newer rugstop; upgrade this one",
        path.display()
    );
    serde_json::from_value(value).with_context(damaged)
}

pub(crate) fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let mut value = serde_json::to_value(content)?;
    value["version"] = VERSION.into();
    files::write(path, json::pretty(&value).as_bytes(), Access::Private)
}
