//! Reads the servers that an MCP client's config names.

mod document;
mod entry;
mod variables;

pub use entry::{Entry, Transport, read_config};
