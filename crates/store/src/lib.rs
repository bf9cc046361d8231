//! Everything that rugstop keeps on disk.

pub mod edits;
pub mod events;
mod expiry;
pub mod feed;
pub mod files;
mod folders;
mod health;
mod key;
mod links;
mod outbox;
pub mod program;
mod project;
pub mod publisher;
pub mod receipts;
pub mod releases;
mod retention;
mod seal;
mod settings;
pub mod shared;
pub mod signing;
pub mod traces;
mod trim;
pub mod vault;
mod versioned;
mod warning;

pub use files::Original;
pub use folders::Folders;
pub use health::{try_logging, unreadable_state};
pub use links::is_same_file;
pub use outbox::{Entry, Outbox};
pub use project::{LOCK_FILE, Project, UnreadableReview};
pub use retention::{LogSize, Retention};
pub use seal::{Seal, TRUST_VARIABLE};
pub use settings::{SETTINGS_FILE, Settings};
pub use trim::{Trimmed, trim};
pub use versioned::refuse_newer;
