//! Gives a guard its world: the pins as they change, the event log, pending reviews and alerts.

mod alerts;
mod client;
mod event_sink;
mod local_files;
mod origin;
mod receipt_signer;
pub(crate) mod stand_in;
mod stored_state;
mod summary;
mod tracer;
mod watch;

pub(crate) use alerts::Alerts;
pub(crate) use event_sink::Recorder;
pub(crate) use local_files::local_files;
pub(crate) use origin::{Admission, Origin};
pub(crate) use receipt_signer::ReceiptSigner;
pub(crate) use stored_state::StoredState;
pub(crate) use watch::{Flags, Watch};
