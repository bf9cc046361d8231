//! Turns a report into output. Every command shares these renderers, and they escape all server text.

mod cards;
mod concerns;
mod document;
pub mod events;
mod groups;
mod html;
pub mod json;
pub mod markdown;
pub mod receipts;
mod renames;
pub mod sarif;
mod subject;
mod table;
mod text;
mod words;

pub use cards::{Card, Warning, cards};
pub use document::{Document, Line, Section, Table};
pub use html::STYLE;
pub use subject::Subject;
pub use table::{edit, table};
pub use text::{capabilities, item, label, paragraph, review, unchecked, width};

pub const APPROVED: &str = "What this lock approves, and its base does not";
