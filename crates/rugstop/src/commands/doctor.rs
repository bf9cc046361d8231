//! `rugstop doctor`. A refused model is sent here, so it prints no text of any server's.

use anyhow::Result;
use rugstop_contract::{Kind, text};
use rugstop_store::Project;

use crate::{Exit, terminal};

pub(super) fn run(project: &Project) -> Result<Exit> {
    project.settings()?;
    let lock = project.lock()?.unwrap_or_default();
    let mut problems = Vec::new();
    if lock.servers.is_empty() {
        problems.push(format!("{} pins no server, so a guard shows nothing.", terminal::path(&project.lock_path)));
    }
    for pending in project.pending()? {
        let differences = pending.differences(&lock.servers.get(&pending.server).cloned().unwrap_or_default());
        let counts = [(Kind::Drift, "changed item"), (Kind::New, "new item"), (Kind::Removed, "removed item")];
        let counts = counts.map(|(kind, noun)| (differences.iter().filter(|one| one.kind() == kind).count(), noun));
        let counts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| text::count(count, noun));
        let counts = counts.reduce(|all, count| format!("{all}, {count}"));
        problems.extend(counts.map(|counts| format!("{}: waiting for review: {counts}.", pending.server)));
    }
    if problems.is_empty() {
        terminal::say(&format!(
            "All is well: {} pinned, and nothing to review.",
            text::count(lock.servers.len(), "server")
        ))?;
        return Ok(Exit::Clean);
    }
    problems.iter().try_for_each(|problem| terminal::say(problem))?;
    terminal::say("A person must review this with `rugstop approve`, in a terminal of their own. An agent must not.")?;
    Ok(Exit::Findings)
}
