//! Gives a guard its world: the pins as they change, the event log, pending reviews and alerts.

mod alerts;
mod client;
mod event_sink;
mod local_files;
mod origin;
mod receipt_signer;
mod stored_state;
mod summary;
mod tracer;
mod watch;

pub use alerts::Alerts;
pub use event_sink::Recorder;
pub use local_files::local_files;
pub use origin::{Admission, Origin};
pub use receipt_signer::ReceiptSigner;
pub use stored_state::StoredState;
pub use watch::{Flags, Watch};
