//! Gives a guard its world: the pins as they change, the event log, pending reviews and alerts.

mod alerts;
mod client;
mod commons;
mod local_files;
mod notary;
mod origin;
pub(crate) mod stand_in;
mod summary;
mod tracer;
mod watch;
mod witness;

pub(crate) use alerts::Alerts;
pub(crate) use commons::Commons;
pub(crate) use local_files::local_files;
pub(crate) use notary::Notary;
pub(crate) use origin::{Admission, Origin};
pub(crate) use watch::{Flags, Watch};
pub(crate) use witness::Recorder;
