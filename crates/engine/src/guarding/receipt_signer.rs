//! Signs the heads of a process's event chains: now and then, from a thread that carries no message, and at its end.
//! It also has the log trimmed to its bounds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use rugstop_store::events::EventWriter;
use rugstop_store::receipts::{self, ReceiptBody};
use rugstop_store::{Folders, Retention};

use super::Alerts;
use super::watch::Current;

const TRIM_PERIOD: Duration = Duration::from_secs(300);
/// A trim can be cut off at any point, but guards that all end quickly would then never finish one.
const TRIM_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct SharedJournal(Arc<Mutex<EventWriter>>);

impl SharedJournal {
    pub(super) fn get(&self) -> MutexGuard<'_, EventWriter> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct ReceiptSigner {
    folders: Folders,
    settings: Current,
    alerts: Alerts,
    state: Mutex<State>,
}

struct State {
    /// Each with what was last signed of it. A proxy has one for each client.
    journals: Vec<(SharedJournal, Option<ReceiptBody>)>,
    last_round: Instant,
    /// When the last trim began, and a channel that closes at its end.
    last_trim: Option<(Instant, mpsc::Receiver<()>)>,
}

impl ReceiptSigner {
    pub fn new(folders: &Folders, settings: Current, alerts: Alerts) -> Arc<Self> {
        let state = Mutex::new(State { journals: Vec::new(), last_round: Instant::now(), last_trim: None });
        Arc::new(Self { folders: folders.clone(), settings, alerts, state })
    }

    pub(super) fn open_journal(&self) -> SharedJournal {
        let journal = SharedJournal(Arc::new(Mutex::new(EventWriter::new(&self.folders))));
        self.state().journals.push((journal.clone(), None));
        journal
    }

    pub fn tick(&self) {
        if self.state().last_round.elapsed() >= self.settings.get().signing_period() {
            self.sign();
        }
        let mut state = self.state();
        if state.last_trim.as_ref().is_none_or(|(start, _)| start.elapsed() >= TRIM_PERIOD) {
            state.last_trim = Some((Instant::now(), self.start_trim()));
        }
    }

    fn start_trim(&self) -> mpsc::Receiver<()> {
        let (running, end) = mpsc::channel();
        let (folders, alerts, retention) =
            (self.folders.clone(), self.alerts.clone(), Retention::of(&self.settings.get()));
        drop(std::thread::Builder::new().spawn(move || {
            if let Err(error) = retention.enforce(&folders) {
                alerts.remark(format!("the event log is past its bounds, and was not trimmed: {error:#}"));
            }
            drop(running);
        }));
        end
    }

    pub fn finish(&self) {
        self.state().journals.iter().for_each(|(journal, _)| journal.get().close());
        self.sign();
        let trim = self.state().last_trim.take();
        _ = trim.map_or_else(|| self.start_trim(), |(_, end)| end).recv_timeout(TRIM_GRACE);
    }

    fn sign(&self) {
        let (mut state, mut claims) = (self.state(), Vec::new());
        state.last_round = Instant::now();
        state.journals.retain_mut(|(journal, signed)| {
            let journal = journal.get();
            let head = ReceiptBody::of(&journal);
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
