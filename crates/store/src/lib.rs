//! Everything that rugstop keeps on disk.

pub mod edits;
pub mod events;
pub mod feed;
pub mod files;
mod folders;
mod project;
pub mod publisher;
pub mod receipts;
pub mod releases;
mod seal;
mod settings;
pub mod shared;
pub mod signing;
pub mod traces;
pub mod vault;

pub use files::Original;
pub use folders::Folders;
pub use project::{LOCK_FILE, Project};
pub use seal::{Seal, TRUST_VARIABLE};
pub use settings::{SETTINGS_FILE, Settings};
