//! Reads a guard's policy, and again whenever the lock or the settings change.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::Result;
use rugstop_contract::Lock;
use rugstop_guard::{Fail, Mode, Policy};
use rugstop_store::files::Stamp;
use rugstop_store::{Project, Settings};

/// An editor or git may be half-way through a file that does not parse.
const SECOND_LOOK: Duration = Duration::from_millis(100);

/// What the command line says, which wins over the settings.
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
    stamps: [Stamp; 3],
    pub(crate) settings: Current,
}

impl Watch {
    /// Without settings it is not known how to fail, so a guard that starts with broken ones fails closed.
    /// `identify` says under which name the lock has this server.
    pub(crate) fn start(project: Project, mut flags: Flags, identify: impl FnOnce(&Lock) -> String) -> (Self, Policy) {
        let (stamps, lock) = (project.stamps(), project.lock().map(Option::unwrap_or_default));
        flags.server = lock.as_ref().map_or(flags.server, identify);
        let watch = Self { stamps, project, flags, settings: Current::default() };
        let policy = match watch.read_settings() {
            Ok(()) => watch.policy(lock),
            Err(error) => Policy { fail: Fail::Closed, ..watch.policy(Err(error)) },
        };
        (watch, policy)
    }

    pub(crate) fn changed(&mut self) -> Option<Policy> {
        if self.project.stamps() == self.stamps {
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
        self.stamps = self.project.stamps();
        self.policy(self.read_settings().and_then(|()| self.project.lock()).map(Option::unwrap_or_default))
    }

    fn read_settings(&self) -> Result<()> {
        self.project.settings().map(|settings| self.settings.set(settings))
    }

    fn policy(&self, lock: Result<Lock>) -> Policy {
        let Flags { server, mode, fail } = &self.flags;
        let policy = self.settings.get().policy(server, *mode, *fail);
        match lock {
            Ok(mut lock) => Policy { pins: lock.servers.remove(server).unwrap_or_default(), ..policy },
            Err(error) => Policy { fault: Some(format!("{error:#}")), ..policy },
        }
    }
}
