//! What a server offers, what was approved, and how the two differ. No I/O.

mod capture;
mod contract;
mod difference;
mod digest;
mod drift;
mod finding;
mod invocation;
mod item;
pub mod json;
mod limits;
mod lock;
mod mask;
mod number;
mod pending;
mod pins;
mod record;
mod revision;
mod schema;
pub mod text;

pub use capture::Capture;
pub use contract::{Contract, ContractError, Facts};
pub use difference::Difference;
pub use digest::Digest;
pub use drift::{Change, Grade, Grades, TextChange, describe, drift};
pub use finding::{Finding, Kind, Report, Severity, Unchecked};
pub use invocation::Invocation;
pub use item::{Definition, ItemId, ItemType, List};
pub use limits::Limits;
pub use lock::Lock;
pub use mask::{MaskError, Pattern};
pub use pending::Pending;
pub use pins::{Approval, Pin, ServerPins};
pub use record::FormatError;
pub use revision::{Revision, meta};
