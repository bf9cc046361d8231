//! Reads a guard's policy, and again whenever the lock or the settings change.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::Result;
use rugstop_contract::Lock;
use rugstop_guard::{Fail, Mode, Policy};
use rugstop_store::files::{self, Stamp};
use rugstop_store::{Project, Settings, signing};

/// An editor or git may be half-way through a file that does not parse.
const SECOND_LOOK: Duration = Duration::from_millis(100);

/// What the command line says, which wins over all settings but the administrator's.
#[derive(Clone)]
pub(crate) struct Flags {
    pub(crate) server: String,
    pub(crate) mode: Option<Mode>,
    pub(crate) fail: Option<Fail>,
}

/// The last settings that could be read.
#[derive(Clone, Default)]
pub(crate) struct Current(Arc<RwLock<Arc<Settings>>>);

impl Current {
    pub(crate) fn get(&self) -> Arc<Settings> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn set(&self, settings: Settings) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(settings);
    }
}

pub(crate) struct Watch {
    project: Project,
    flags: Flags,
    /// Every file that the policy rests on, as it was before it was last read.
    watched: Vec<(PathBuf, Stamp)>,
    pub(crate) settings: Current,
}

impl Watch {
    /// Without settings it is not known how to fail, so a guard that starts with broken ones fails closed.
    /// With a lock that is not trusted, it does not start. `identify` says under which name the lock has this server.
    pub(crate) fn start(
        project: Project,
        flags: Flags,
        identify: impl FnOnce(&Lock, &Settings) -> String,
    ) -> Result<(Self, Policy)> {
        let mut watch = Self { project, flags, watched: Vec::new(), settings: Current::default() };
        let (lock, has_settings) = watch.read_files();
        let lock = if watch.is_sealed() { Ok(lock?) } else { lock };
        if let Ok(lock) = &lock {
            watch.flags.server = identify(lock, &watch.settings.get());
        }
        let policy = watch.policy(lock);
        Ok((watch, if has_settings { policy } else { Policy { fail: Fail::Closed, ..policy } }))
    }

    pub(crate) fn changed(&mut self) -> Option<Policy> {
        if self.watched.iter().all(|(path, stamp)| files::stamp(path) == *stamp) {
            return None;
        }
        let policy = self.read();
        if policy.fault.is_none() {
            return Some(policy);
        }
        std::thread::sleep(SECOND_LOOK);
        Some(self.read())
    }

    fn read(&mut self) -> Policy {
        let (lock, _) = self.read_files();
        self.policy(lock)
    }

    fn is_sealed(&self) -> bool {
        self.project.needs_signature().unwrap_or(false)
    }

    fn watch(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.watched.extend(paths.into_iter().map(|path| (path.clone(), files::stamp(&path))));
    }

    /// The lock, and whether the settings could be read. Those that could not leave the last ones in force.
    fn read_files(&mut self) -> (Result<Lock>, bool) {
        self.watched.clear();
        self.watch(
            self.project.settings_paths().into_iter().chain([self.project.lock_path.clone(), Settings::system_path()]),
        );
        let read = match self.project.trust_paths() {
            Ok(keys) if !keys.is_empty() => {
                self.watch(keys.into_iter().chain([signing::signature_path(&self.project.lock_path)]));
                self.project.trusted().map(|(lock, settings)| (Ok(lock), settings))
            }
            _ => self.project.settings().map(|settings| (self.project.lock().map(Option::unwrap_or_default), settings)),
        };
        match read {
            Ok((lock, settings)) => {
                self.settings.set(settings);
                (lock, true)
            }
            Err(error) => (Err(error), false),
        }
    }

    fn policy(&mut self, lock: Result<Lock>) -> Policy {
        let (settings, Flags { server, mode, fail }) = (self.settings.get(), self.flags.clone());
        let policy = settings.policy(&server, mode, fail);
        // Failing open is for rugstop's own errors. If it covered a bad signature, breaking one would lift every pin.
        let strictly = if policy.mode == Mode::Enforce { Fail::Closed } else { policy.fail };
        let pins = match lock {
            Ok(mut lock) => lock.servers.remove(&server).unwrap_or_default(),
            Err(error) => {
                let fail = if self.is_sealed() { strictly } else { policy.fail };
                return Policy { fault: Some(format!("{error:#}")), fail, ..policy };
            }
        };
        self.watch(settings.publisher_files(&server));
        match self.project.publisher(&settings, &server, &pins) {
            Ok(publisher) => Policy { pins, publisher, ..policy },
            Err(error) => Policy { fault: Some(format!("{error:#}")), fail: strictly, ..policy },
        }
    }
}
