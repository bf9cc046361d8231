//! The findings in a machine's report, in a form that is equal wherever the same thing was found.

use std::cmp::Reverse;

use rugstop_contract::{Severity, TextChange};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Server;
use super::server::Accepted;

const POISON: &str = "poison";

/// One finding. Its kind and type stay text, since a newer release may have written the report.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct ReportedFinding {
    pub(super) kind: String,
    pub(super) severity: Severity,
    pub(super) r#type: String,
    pub(super) name: String,
    pub(super) message: String,
    pub(super) quote: Option<String>,
    pub(super) changes: Vec<TextChange>,
    /// A person has approved it, so the model gets this text.
    pub(super) accepted: bool,
}

impl ReportedFinding {
    pub(super) fn all_of(server: &Server) -> impl Iterator<Item = Self> {
        let pending = server.pending.as_array().into_iter().flatten().map(Self::pending);
        pending.chain(server.accepted.iter().map(Self::accepted))
    }

    fn pending(row: &Value) -> Self {
        let text = |key: &str| row[key].as_str().unwrap_or_default().to_owned();
        let changes = row["changes"].as_array().into_iter().flatten();
        Self {
            kind: text("kind"),
            severity: Severity::deserialize(&row["severity"]).unwrap_or(Severity::High),
            r#type: text("type"),
            name: text("name"),
            message: text("message"),
            quote: Some(text("quote")).filter(|quote| !quote.is_empty()),
            changes: changes.filter_map(|change| TextChange::deserialize(change).ok()).collect(),
            accepted: false,
        }
    }

    fn accepted(finding: &Accepted) -> Self {
        Self {
            kind: POISON.to_owned(),
            severity: Severity::High,
            r#type: finding.r#type.to_string(),
            name: finding.name.clone(),
            message: format!("was approved although it looks poisoned ({})", finding.rule),
            quote: Some(finding.quote.clone()).filter(|quote| !quote.is_empty()),
            changes: Vec::new(),
            accepted: true,
        }
    }

    pub(super) fn is_poison(&self) -> bool {
        self.kind == POISON
    }

    /// Whether the server's items are not those that its lock approves.
    pub(super) fn is_drift(&self) -> bool {
        matches!(self.kind.as_str(), "drift" | "new" | "removed")
    }

    /// Sorts poison first, and then the most severe.
    pub(super) fn urgency(&self) -> Reverse<(bool, Severity)> {
        Reverse((self.is_poison(), self.severity))
    }
}
