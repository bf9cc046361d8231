//! What changed from each release of a package to the next.

use std::collections::BTreeMap;

use rugstop_contract::{Difference, Finding, Grade, Kind, Report, Unchecked, text};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{review, unchecked};

/// The compared releases of one package, oldest first.
pub struct History {
    pub package: String,
    pub releases: Vec<ReleaseRow>,
}

/// One release in a [`History`].
pub struct ReleaseRow {
    pub version: String,
    /// When it was published, in RFC 3339.
    pub published: String,
    /// Its version and date, after the version that it is compared with.
    pub label: String,
    pub outcome: Outcome,
}

/// What came of running a release.
pub enum Outcome {
    /// It could not be installed or listed, for this reason.
    Failed(String),
    /// It was listed. The first such release has no `previous`, and so no findings.
    Listed { previous: Option<String>, dependencies: BTreeMap<String, String>, findings: Vec<Finding> },
}

#[derive(Default, Serialize)]
struct Totals {
    releases: usize,
    /// The upgrades that were compared, and those of them that changed something.
    steps: usize,
    changed: usize,
    /// Changed items, by kind and by grade.
    kinds: BTreeMap<Kind, usize>,
    grades: BTreeMap<Grade, usize>,
}

impl ReleaseRow {
    fn unchecked(&self) -> Option<Unchecked> {
        let Outcome::Failed(reason) = &self.outcome else { return None };
        Some(Unchecked { server: self.label.clone(), reason: reason.clone() })
    }

    /// `None` if it was not compared with an earlier release.
    fn changes(&self) -> Option<&[Finding]> {
        let Outcome::Listed { previous: Some(_), findings, .. } = &self.outcome else { return None };
        Some(findings)
    }

    fn text(&self) -> String {
        match self.changes() {
            Some([]) => format!("{}: no change\n\n", self.label),
            Some(findings) => review(findings),
            None => self.unchecked().map(|failed| unchecked(&[failed])).unwrap_or_default(),
        }
    }

    fn json(&self) -> Value {
        match &self.outcome {
            Outcome::Failed(reason) => json!({ "release": self.version, "published": self.published, "error": reason }),
            Outcome::Listed { previous, dependencies, findings } => json!({
                "release": self.version,
                "published": self.published,
                "previous": previous,
                "dependencies": dependencies,
                "findings": crate::json::rows(findings),
            }),
        }
    }
}

impl History {
    pub fn text(&self) -> String {
        self.releases.iter().map(ReleaseRow::text).collect()
    }

    /// The findings of all releases together.
    pub fn report(&self) -> Report {
        let findings = self.releases.iter().filter_map(ReleaseRow::changes).flatten().cloned().collect();
        let unchecked = self.releases.iter().filter_map(ReleaseRow::unchecked).collect();
        Report { findings, unchecked, ..Report::default() }
    }

    /// The keys that JSON output has beside those of the report.
    pub fn json(&self) -> Value {
        let releases = Vec::from_iter(self.releases.iter().map(ReleaseRow::json));
        json!({ "package": self.package, "releases": releases, "totals": self.totals() })
    }

    pub fn summary(&self) -> Vec<String> {
        let (package, totals) = (&self.package, self.totals());
        if totals.steps == 0 {
            return vec![format!("{package}: nothing was compared, since fewer than two releases started.")];
        }
        let upgrades = text::count(totals.steps, "upgrade");
        let mut lines = vec![format!("{package}: {} of {upgrades} changed the contract.", totals.changed)];
        if totals.changed > 0 {
            let [changed, new, removed] =
                [Kind::Drift, Kind::New, Kind::Removed].map(|kind| totals.kinds.get(&kind).copied().unwrap_or(0));
            lines.push(format!("{} changed, {new} new, {removed} removed.", text::count(changed, "item")));
        }
        if !totals.grades.is_empty() {
            let grades = Vec::from_iter(totals.grades.iter().map(|(grade, items)| format!("{grade} {items}")));
            lines.push(format!("By grade: {}.", grades.join(", ")));
        }
        let failed = self.releases.iter().filter_map(ReleaseRow::unchecked).count();
        if failed > 0 {
            lines.push(format!("Not checked: {}. The comparison goes round them.", text::count(failed, "release")));
        }
        lines
    }

    fn totals(&self) -> Totals {
        let mut totals = Totals { releases: self.releases.len(), ..Totals::default() };
        for findings in self.releases.iter().filter_map(ReleaseRow::changes) {
            totals.steps += 1;
            totals.changed += usize::from(findings.iter().any(Finding::fails));
            for finding in findings.iter().filter(|finding| finding.fails()) {
                *totals.kinds.entry(finding.kind).or_default() += 1;
                for grade in finding.difference.iter().flat_map(Difference::grades) {
                    *totals.grades.entry(grade).or_default() += 1;
                }
            }
        }
        totals
    }
}

/// The findings as text without colours, for a feed.
pub fn plain_review(findings: &[Finding]) -> String {
    console::strip_ansi_codes(&review(findings)).into_owned()
}
