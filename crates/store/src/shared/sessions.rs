//! The running guards whose server differs from its pins, so that a review can say what each does meanwhile.
//!
//! A guard keeps a file locked beside its note. However the guard ends, the lock ends with it, and the note is void.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rugstop_guard::Mode;
use serde::{Deserialize, Serialize};

use crate::{Project, files, versioned};

/// One client's connection to one server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub server: String,
    pub client: Option<String>,
    pub mode: Mode,
    /// Its server still shows what it showed before the pins changed.
    pub outdated: bool,
}

/// A running guard's note of its session. Dropping it removes the note.
pub struct SessionNote {
    path: PathBuf,
    _lock: File,
}

impl SessionNote {
    /// Also removes the notes of guards that were killed.
    pub fn create(project: &Project) -> Result<Self> {
        let folder = folder(project);
        let _lock = files::lock_folder(&folder)?;
        for stale in files::json_files(&folder).filter(|path| !is_running(path)) {
            remove(&stale);
        }
        let path = folder.join(crate::random::id()? + ".json");
        let lock = File::create(lock_of(&path)).and_then(|file| file.lock().map(|()| file));
        Ok(Self { _lock: lock.with_context(|| format!("cannot write in {}", folder.display()))?, path })
    }

    pub fn write(&self, session: &Session) -> Result<()> {
        versioned::write(&self.path, session)
    }
}

impl Drop for SessionNote {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// In order of their servers. A note is only a hint, so one that cannot be read is left out.
pub fn running(project: &Project) -> Vec<Session> {
    let notes = files::json_files(&folder(project)).filter(|path| is_running(path));
    let mut all: Vec<Session> = notes.filter_map(|path| versioned::read(&path).ok()?).collect();
    all.sort_by_key(|one| (one.server.clone(), one.client.clone(), one.mode, one.outdated));
    all.dedup();
    all
}

fn folder(project: &Project) -> PathBuf {
    let lock = files::hashed_name(project.lock_path.as_os_str().as_encoded_bytes());
    project.folders.state.join("sessions").join(lock)
}

fn lock_of(note: &Path) -> PathBuf {
    note.with_extension("lock")
}

fn is_running(note: &Path) -> bool {
    File::open(lock_of(note)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn remove(note: &Path) {
    drop(files::remove_if_present(&lock_of(note)));
    drop(files::remove_if_present(note));
}
