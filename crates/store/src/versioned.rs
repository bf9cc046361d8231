//! Whole JSON files that only rugstop writes, each with its format's version.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rugstop_contract::json;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files::{self, Access};

const VERSION: u64 = 1;

/// A file that could be opened, but does not hold what rugstop wrote.
#[derive(Debug, thiserror::Error)]
#[error("{}: the file is damaged, and was left as it is; delete it to start afresh", .0.display())]
pub(crate) struct Damaged(pub(crate) PathBuf);

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let damaged = || Damaged(path.to_owned());
    let text = match files::read_text_if_present(path) {
        Err(error) if !error.is::<io::Error>() => return Err(error.context(damaged())),
        text => text?,
    };
    let Some(text) = text else { return Ok(None) };
    let value: Value = json::parse(text.as_bytes(), rugstop_contract::Limits::MAX_NESTING + 8).with_context(damaged)?;
    refuse_newer(&value, VERSION).with_context(|| path.display().to_string())?;
    serde_json::from_value(value).map(Some).with_context(damaged)
}

/// As [`read`], but a damaged file is set aside. One that a newer release wrote stays in place.
pub(crate) fn read_or_set_aside<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match read(path) {
        Err(error) if error.is::<Damaged>() => files::set_aside(path).map(|()| None),
        stored => stored,
    }
}

/// Fails if the `version` of a stored document or line is above `known`.
pub fn refuse_newer(stored: &Value, known: u64) -> Result<()> {
    ensure!(stored["version"].as_u64() <= Some(known), "a newer rugstop wrote this; upgrade this one");
    Ok(())
}

pub(crate) fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    write_as(path, content, Access::Private)
}

pub(crate) fn write_as(path: &Path, content: &impl Serialize, access: Access) -> Result<()> {
    let mut value = serde_json::to_value(content)?;
    value["version"] = VERSION.into();
    files::write(path, json::pretty(&value).as_bytes(), access)
}
