//! What every command reports, whatever the output format.

use serde::{Deserialize, Serialize};

use crate::{Concern, Difference, Grades, ItemId, ItemType, Kind, ServerFacts, Severity};

/// One thing that a command reports about a server: a [`Difference`], a [`Concern`] or a plain message.
#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub server: String,
    pub file: Option<String>,
    pub item: ItemId,
    pub message: String,
    pub difference: Option<Difference>,
    pub concern: Option<Concern>,
    /// Shown, but no reason to fail.
    pub is_advice: bool,
}

impl Finding {
    pub fn new(kind: Kind, severity: Severity, server: &str, item: ItemId, message: impl Into<String>) -> Self {
        Self {
            kind,
            severity,
            server: server.to_owned(),
            file: None,
            item,
            message: message.into(),
            difference: None,
            concern: None,
            is_advice: false,
        }
    }

    /// Drift of no other grades than the `accepted` ones is only `info`.
    pub fn of_difference(server: &str, difference: Difference, accepted: &Grades) -> Self {
        let (kind, item) = (difference.kind(), difference.id.clone());
        let severity = if difference.is_within(accepted) { Severity::Info } else { difference.severity() };
        let message = match kind {
            Kind::New => format!("new {}", item.kind),
            Kind::Removed => format!("{} removed", item.kind),
            Kind::Launch if difference.approved.is_none() => "new launch".to_owned(),
            Kind::Launch => Vec::from_iter(difference.changes.iter().map(|change| change.summary.as_str())).join("; "),
            _ => format!("changed: {}", Vec::from_iter(difference.fields()).join(", ")),
        };
        Self { difference: Some(difference), ..Self::new(kind, severity, server, item, message) }
    }

    pub fn of_concern(server: &str, concern: Concern) -> Self {
        let Concern { kind, severity, place, why, quote, .. } = &concern;
        let said =
            Vec::from_iter([place, why].into_iter().map(String::as_str).filter(|part| !part.is_empty())).join(" ");
        let message = if quote.is_empty() { said } else { format!("{said}: \"{quote}\"") };
        let finding = Self::new(*kind, *severity, server, concern.item(), message);
        Self { concern: Some(concern), ..finding }
    }

    /// An `info` finding if the server's version, revision or capabilities changed.
    pub fn of_facts(server: &str, old: &ServerFacts, new: &ServerFacts) -> Option<Self> {
        let step = |what: &str, old: &Option<String>, new: &Option<String>| {
            let [from, to] = [old, new].map(|value| value.as_deref().unwrap_or("unknown"));
            (old != new).then(|| format!("{what} {from} → {to}"))
        };
        let steps = [
            step("version", &old.version, &new.version),
            step("protocol", &old.protocol, &new.protocol),
            (old.capabilities != new.capabilities).then(|| "capabilities changed".to_owned()),
        ];
        let message = steps.into_iter().flatten().collect::<Vec<_>>().join(", ");
        (!message.is_empty()).then(|| Self::new(Kind::Version, Severity::Info, server, ItemId::SERVER, message))
    }

    pub fn name(&self) -> &str {
        if self.item.kind.reported() == ItemType::Server { &self.server } else { &self.item.name }
    }

    pub fn fails(&self) -> bool {
        self.severity > Severity::Info && !self.is_advice
    }
}

/// A server that could not be checked, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unchecked {
    pub server: String,
    pub reason: String,
}

/// Everything that one run of a command found.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// One of several configs could not be read.
    pub has_bad_file: bool,
    /// The locks that were compared with.
    pub locks: Vec<std::path::PathBuf>,
    /// What the lock approves that an earlier one did not. It fails nothing.
    pub approved: Vec<Finding>,
}

impl Report {
    pub fn absorb(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.unchecked.extend(other.unchecked);
        self.locks.extend(other.locks);
        self.approved.extend(other.approved);
        self.has_bad_file |= other.has_bad_file;
    }

    pub fn fails(&self) -> bool {
        self.findings.iter().any(Finding::fails)
    }
}
