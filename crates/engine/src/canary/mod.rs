//! Canary tests: calls that a guard has recorded are made again, to see whether an upgrade breaks them.

mod plan;
mod replay;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use rugstop_store::Project;

pub use plan::CallFilter;
pub use replay::{Replay, ReplayOptions, replay};

/// A server's recorded calls as the lines of a corpus file, each call once.
pub fn corpus(project: &Project, server: &str) -> Result<Vec<String>> {
    let (traces, mut seen) = (project.traces(server)?, HashSet::new());
    ensure!(!traces.is_empty(), "no call of {server} is recorded; `rugstop canary record` does that");
    // Of equal lines the latest is kept, since a replay goes by the latest.
    let mut lines = Vec::from_iter(traces.iter().rev().map(|trace| trace.to_corpus_line()));
    lines.retain(|line| seen.insert(line.clone()));
    lines.reverse();
    Ok(lines)
}
