//! What every command reports, whatever the output format.

use serde::Serialize;

use crate::{Difference, Facts, Grades, ItemId, ItemType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Never fails a run.
    Info,
    Low,
    Medium,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Drift,
    New,
    Removed,
    /// The server's version, protocol revision or capabilities changed.
    Version,
    /// A tool named by `--expect-tool` is not offered.
    Missing,
    /// A tool named by `--forbid-tool` is offered.
    Forbidden,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub server: String,
    pub file: Option<String>,
    pub item: ItemId,
    pub message: String,
    pub difference: Option<Difference>,
}

impl Finding {
    pub fn new(kind: Kind, severity: Severity, server: &str, item: ItemId, message: impl Into<String>) -> Self {
        Self { kind, severity, server: server.to_owned(), file: None, item, message: message.into(), difference: None }
    }

    /// Drift of no other grades than the `accepted` ones is only `info`.
    pub fn of_difference(server: &str, difference: Difference, accepted: &Grades) -> Self {
        let (kind, item) = (difference.kind(), difference.id.clone());
        let severity = if difference.is_within(accepted) { Severity::Info } else { difference.severity() };
        let message = match kind {
            Kind::New => format!("new {}", item.kind),
            Kind::Removed => format!("{} removed", item.kind),
            _ => format!("changed: {}", Vec::from_iter(difference.fields()).join(", ")),
        };
        Self { difference: Some(difference), ..Self::new(kind, severity, server, item, message) }
    }

    pub fn of_facts(server: &str, old: &Facts, new: &Facts) -> Option<Self> {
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
        if self.item.kind == ItemType::Server { &self.server } else { &self.item.name }
    }

    pub fn fails(&self) -> bool {
        self.severity > Severity::Info
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Unchecked {
    pub server: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
}

impl Report {
    pub fn fails(&self) -> bool {
        self.findings.iter().any(Finding::fails)
    }
}
