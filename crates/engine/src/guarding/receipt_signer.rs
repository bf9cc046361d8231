//! Signs the heads of a process's event chains: now and then, from a thread that carries no message, and at its end.
//! It also has the log trimmed to its bounds.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rugstop_store::events::EventWriter;
use rugstop_store::receipts::{self, ReceiptBody};
use rugstop_store::{Folders, Retention};

use super::alerts::Alerts;
use super::current_settings::CurrentSettings;

const TRIM_PERIOD: Duration = Duration::from_secs(300);
/// A trim can be cut off at any point, but guards that all end quickly would then never finish one.
const TRIM_GRACE: Duration = Duration::from_secs(2);

pub(super) type SharedJournal = Arc<Mutex<EventWriter>>;

/// Signs the event logs of this process's guards.
pub(super) struct ReceiptSigner {
    folders: Folders,
    settings: CurrentSettings,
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
    pub(super) fn new(folders: &Folders, settings: CurrentSettings, alerts: Alerts) -> Self {
        let state = Mutex::new(State { journals: Vec::new(), last_round: Instant::now(), last_trim: None });
        Self { folders: folders.clone(), settings, alerts, state }
    }

    pub(super) fn open_journal(&self) -> SharedJournal {
        let journal = Arc::new(Mutex::new(EventWriter::new(&self.folders)));
        self.state.lock().journals.push((journal.clone(), None));
        journal
    }

    /// Signs and trims, if either is due.
    pub(super) fn tick(&self) {
        if self.state.lock().last_round.elapsed() >= self.settings.get().signing_period() {
            self.sign();
        }
        let mut state = self.state.lock();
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
                alerts.log_line(format!("the event log is past its bounds, and was not trimmed: {error:#}"));
            }
            drop(running);
        }));
        end
    }

    pub(super) fn finish(&self) {
        for (journal, _) in &self.state.lock().journals {
            journal.lock().close();
        }
        self.sign();
        let trim = self.state.lock().last_trim.take();
        _ = trim.map_or_else(|| self.start_trim(), |(_, end)| end).recv_timeout(TRIM_GRACE);
    }

    fn sign(&self) {
        let (mut state, mut claims) = (self.state.lock(), Vec::new());
        state.last_round = Instant::now();
        state.journals.retain_mut(|(journal, signed)| {
            let journal = journal.lock();
            let head = ReceiptBody::of(&journal);
            claims.extend(head.clone().filter(|_| head != *signed));
            *signed = head;
            !journal.is_closed()
        });
        drop(state);
        if let Err(error) = receipts::append(&self.folders, claims) {
            self.alerts.log_line(format!("its events are not signed: {error:#}"));
        }
    }
}
