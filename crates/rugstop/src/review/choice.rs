//! Which of the things that wait a review is about. By default, all.

use rugstop_contract::{Difference, ItemId};

use super::selector::selects;
use crate::inspection::Judge;

#[derive(clap::Args, Default)]
pub(crate) struct Choice {
    /// Review only this server or item; `SERVER/instructions` is the server's own text
    #[arg(value_name = "SERVER[/ITEM]")]
    selectors: Vec<String>,
    #[arg(long, alias = "server", hide = true)]
    name: Vec<String>,
    /// Keep this reason in the lock, beside what it approves; a `poison` finding needs one
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    pub(crate) reason: Option<String>,
    /// Accept only the finding with this id, and pin nothing
    #[arg(long, value_name = "ID", conflicts_with_all = ["digest", "allowance"])]
    pub(crate) finding: Vec<String>,
    /// Only the definition with this digest, as `diff --json` showed it
    #[arg(long)]
    pub(crate) digest: Vec<String>,
    #[command(flatten)]
    pub(crate) judge: Judge,
}

pub(crate) fn reason(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("a reason cannot be empty")
}

pub(super) fn has_digest(difference: &Difference, digest: &str) -> bool {
    let wanted = digest.strip_prefix("sha256:").unwrap_or(digest);
    wanted.len() >= 12 && difference.seen.as_ref().is_some_and(|seen| seen.digest().hex().starts_with(wanted))
}

impl Choice {
    pub(crate) fn selectors(&self) -> impl Iterator<Item = &String> {
        self.selectors.iter().chain(&self.name)
    }

    pub(crate) fn covers(&self, server: &str, id: &ItemId) -> bool {
        self.selectors().next().is_none() || self.selectors().any(|selector| selects(selector, server, id))
    }

    pub(super) fn chooses(&self, server: &str, difference: &Difference) -> bool {
        self.finding.is_empty()
            && self.covers(server, &difference.id)
            && (self.digest.is_empty() || self.digest.iter().any(|digest| has_digest(difference, digest)))
    }
}
