//! Everything that rugstop keeps on disk.

pub mod edits;
pub mod events;
pub mod files;
mod folders;
mod project;
mod settings;
pub mod shared;
pub mod vault;

pub use files::Original;
pub use folders::Folders;
pub use project::{LOCK_FILE, Project};
pub use settings::{SETTINGS_FILE, Settings};
