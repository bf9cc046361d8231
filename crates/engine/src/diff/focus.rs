//! Narrows or widens what makes a comparison fail.

use rugstop_contract::{Change, Finding, Grade, ItemId, ItemType, Kind, Report, Severity};

use crate::check::Offered;

/// Which changes count, and which tools must or must not be offered.
pub struct Focus {
    /// Only changes in what can be called.
    pub schema_only: bool,
    /// Only changes in the text that the model reads.
    pub prose_only: bool,
    /// Each is `TOOL` or `SERVER/TOOL`, here and below.
    pub expect_tool: Vec<String>,
    pub forbid_tool: Vec<String>,
}

impl Focus {
    /// Returns how many findings it left out.
    pub(super) fn apply(&self, report: &mut Report, offered: &Offered) -> usize {
        let before = report.findings.len();
        report.findings.retain(|finding| self.keeps(finding));
        let left_out = before - report.findings.len();

        let tools = || offered.iter().flat_map(|(server, items)| items.iter().map(move |id| (server, id)));
        let named = |wanted: &String| {
            let is_named = |server: &str, name: &str| wanted == name || *wanted == format!("{server}/{name}");
            tools().filter(|(server, id)| id.kind == ItemType::Tool && is_named(server, &id.name)).collect::<Vec<_>>()
        };
        for (server, _) in self.forbid_tool.iter().filter_map(|wanted| wanted.rsplit_once('/')) {
            if !offered.contains_key(server) {
                log::warn!("--forbid-tool: no server named `{server}` was checked");
            }
        }
        for (server, id) in self.forbid_tool.iter().flat_map(named) {
            let message = "is offered, and --forbid-tool names it";
            report.findings.push(Finding::new(Kind::Forbidden, Severity::High, server, id.clone(), message));
        }
        for wanted in self.expect_tool.iter().filter(|wanted| named(wanted).is_empty()) {
            let (server, name) = match wanted.rsplit_once('/').filter(|(server, _)| offered.contains_key(*server)) {
                Some((server, name)) => (server.to_owned(), name),
                // It may be on a server that did not answer.
                None if !report.unchecked.is_empty() => continue,
                None => (offered.keys().cloned().collect::<Vec<_>>().join(", "), wanted.as_str()),
            };
            let (id, message) = (ItemId::new(ItemType::Tool, name), "is not offered, and --expect-tool names it");
            report.findings.push(Finding::new(Kind::Missing, Severity::High, &server, id, message));
        }
        left_out
    }

    fn keeps(&self, finding: &Finding) -> bool {
        let Some(difference) = &finding.difference else { return true };
        let has = |change: &Change, grades: &[Grade]| grades.iter().any(|grade| change.grades.contains(grade));
        let is_structural = |change: &Change| {
            has(change, &[Grade::Breaking, Grade::Loosened, Grade::Expanded])
                || (change.field == "outputSchema" && has(change, &[Grade::Metadata]))
        };
        // A new parameter may bring a description with it.
        let is_read = |change: &Change| has(change, &[Grade::Prose]) || change.brings_text;
        match finding.kind {
            Kind::Drift if self.schema_only => difference.changes.iter().any(is_structural),
            Kind::Drift if self.prose_only => difference.changes.iter().any(is_read),
            Kind::Removed => !self.prose_only,
            _ => true,
        }
    }
}
