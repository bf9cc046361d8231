//! Signs the heads of a process's event chains: now and then, from a thread that carries no message, and at its end.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rugstop_store::Folders;
use rugstop_store::events::Journal;
use rugstop_store::receipts::{self, Claim};

use super::Alerts;
use super::watch::Current;

#[derive(Clone)]
pub(super) struct SharedJournal(Arc<Mutex<Journal>>);

impl SharedJournal {
    pub(super) fn get(&self) -> MutexGuard<'_, Journal> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Notary {
    folders: Folders,
    settings: Current,
    alerts: Alerts,
    state: Mutex<State>,
}

struct State {
    /// Each with what was last signed of it. A proxy has one for each client.
    journals: Vec<(SharedJournal, Option<Claim>)>,
    last_round: Instant,
}

impl Notary {
    pub(crate) fn new(folders: &Folders, settings: Current, alerts: Alerts) -> Arc<Self> {
        let state = Mutex::new(State { journals: Vec::new(), last_round: Instant::now() });
        Arc::new(Self { folders: folders.clone(), settings, alerts, state })
    }

    pub(super) fn open_journal(&self) -> SharedJournal {
        let journal = SharedJournal(Arc::new(Mutex::new(Journal::new(&self.folders))));
        self.state().journals.push((journal.clone(), None));
        journal
    }

    pub(crate) fn tick(&self) {
        if self.state().last_round.elapsed() >= self.settings.get().signing_period() {
            self.sign();
        }
    }

    pub(crate) fn finish(&self) {
        self.state().journals.iter().for_each(|(journal, _)| journal.get().close());
        self.sign();
    }

    fn sign(&self) {
        let (mut state, mut claims) = (self.state(), Vec::new());
        state.last_round = Instant::now();
        state.journals.retain_mut(|(journal, signed)| {
            let mut journal = journal.get();
            let head = Claim::of(&mut journal);
            claims.extend(head.clone().filter(|_| head != *signed));
            *signed = head;
            !journal.is_closed()
        });
        drop(state);
        if let Err(error) = receipts::append(&self.folders, claims) {
            self.alerts.remark(format!("its events are not signed: {error:#}"));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
