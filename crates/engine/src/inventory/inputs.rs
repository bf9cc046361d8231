//! Finds and reads the reports and locks that are to be merged.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rugstop_contract::{Limits, json};
use rugstop_store::files::RealPath;
use rugstop_store::{LOCK_FILE, Project, files};
use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

use super::server::accepted_poison;
use super::{Inventory, KIND, Server, VERSION};
use crate::workspace::shown_path;

/// Each file once, with what it holds.
pub(super) fn read_all(inputs: &[PathBuf]) -> impl Iterator<Item = (PathBuf, Result<Inventory>)> {
    let mut seen = BTreeSet::new();
    inputs.iter().flat_map(|input| candidates(input)).filter_map(move |entry| match entry {
        Ok(entry) => {
            seen.insert(entry.path().real().unwrap_or_else(|_| entry.path().to_owned())).then_some(())?;
            let is_certain = entry.depth() == 0 || entry.file_name() == LOCK_FILE;
            Some((entry.path().to_owned(), read(entry.path(), is_certain).transpose()?))
        }
        Err(error) if error.loop_ancestor().is_some() => None,
        Err(error) => Some((error.path()?.to_owned(), Err(error.into_io_error()?.into()))),
    })
}

/// In a folder, each `.json` and `.lock` file. In a repository, where most are something else, only the locks.
fn candidates(input: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let is_searched = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
    };
    let mut repository: Option<PathBuf> = None;
    let is_candidate = move |entry: &walkdir::Result<DirEntry>| {
        let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(input), DirEntry::path);
        repository.take_if(|root| !path.starts_with(root));
        // The folder that was named may be a repository of reports.
        if path.is_dir() && path != input && repository.is_none() && path.join(".git").exists() {
            repository = Some(path.to_owned());
        }
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        let has_name = path.ends_with(LOCK_FILE) || (repository.is_none() && (ending == "json" || ending == "lock"));
        if path.is_dir() { entry.is_err() } else { path == input || (has_name && (entry.is_err() || path.is_file())) }
    };
    let walk = WalkDir::new(input).follow_links(true).sort_by_file_name();
    walk.into_iter().filter_entry(is_searched).filter(is_candidate)
}

/// `None` for another tool's file or a merged report, unless the file `is_certain` to be meant.
fn read(path: &Path, is_certain: bool) -> Result<Option<Inventory>> {
    let text = files::read_text(path)?;
    let is_named_lock = path.extension().is_some_and(|ending| ending == "lock");
    let value = match json::parse(text.as_bytes(), Limits::MAX_NESTING + 16) {
        Err(_) if is_named_lock && is_certain => return of_lock(path, &text).map(Some),
        // A job that failed leaves half a report, or none.
        Err(_) if !is_certain && !text.contains("\"report\"") && (is_named_lock || text.len() > 32) => return Ok(None),
        value => value?,
    };
    match value["report"].as_str() {
        Some(KIND) => rugstop_store::refuse_newer(&value, VERSION)?,
        None if value["servers"].is_object() && value["version"].is_u64() => return of_lock(path, &text).map(Some),
        _ if !is_certain => return Ok(None),
        Some(_) => bail!("this is a merged report; give the reports that it was made from"),
        None => bail!("neither a lock nor the output of `rugstop report --format json`"),
    }
    Inventory::deserialize(value).context("the report is damaged").map(Some)
}

/// A repository goes by its folder.
fn of_lock(path: &Path, text: &str) -> Result<Inventory> {
    let (lock, whole) = (Project::parse_lock(path, text)?, std::path::absolute(path)?);
    let source = whole.parent().filter(|_| path.ends_with(LOCK_FILE)).unwrap_or(&whole);
    let machine = Some(shown_path(source)).filter(|name| !name.is_empty());
    let machine = machine.unwrap_or_else(|| source.file_name().unwrap_or_default().display().to_string());
    let server = |(name, pins): (&String, _)| Server {
        state: "approved".to_owned(),
        accepted: accepted_poison(&lock, name),
        ..Server::of(name, Some(pins), None, &[])
    };
    Ok(Inventory { machine, servers: lock.servers.iter().map(server).collect(), ..Inventory::default() })
}
