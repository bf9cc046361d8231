//! `--format json`: one finding per item, never grouped. Keys may be added, and none may go.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rugstop_contract::{
    Capabilities, Change, Definition, Difference, Digest, Finding, Grades, ItemType, Kind, Report, Severity, Unchecked,
};
use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    findings: Vec<Row<'a>>,
    unchecked: &'a [Unchecked],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    approved: Vec<Row<'a>>,
    #[serde(flatten)]
    more: Option<&'a serde_json::Map<String, Value>>,
}

#[derive(Serialize)]
struct Row<'a> {
    kind: Kind,
    severity: Severity,
    server: &'a str,
    file: Option<&'a str>,
    r#type: ItemType,
    name: &'a str,
    message: &'a str,
    fields: BTreeSet<&'a str>,
    grades: Grades,
    changes: &'a [Change],
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<&'a Value>,
    #[serde(skip_serializing_if = "Capabilities::is_empty")]
    capabilities: Capabilities,
    #[serde(flatten)]
    evidence: Option<Evidence<'a>>,
}

#[derive(Serialize)]
struct Evidence<'a> {
    id: &'a str,
    rule: &'a str,
    rules: &'a [String],
    place: &'a str,
    quote: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    other: Option<&'a str>,
}

pub(crate) fn report(report: &Report, more: &Value) -> String {
    let (findings, approved, more) = (sorted(&report.findings), sorted(&report.approved), more.as_object());
    rugstop_contract::json::pretty(&Document { version: 1, findings, unchecked: &report.unchecked, approved, more })
}

/// The `findings` array of the JSON output.
pub fn rows(findings: &[Finding]) -> Value {
    serde_json::json!(sorted(findings))
}

fn sorted(findings: &[Finding]) -> Vec<Row<'_>> {
    let mut rows: Vec<Row> = findings.iter().map(row).collect();
    rows.sort_by_key(|row| (Reverse(row.severity), row.server, row.r#type, row.name));
    rows
}

fn row(finding: &Finding) -> Row<'_> {
    let difference = finding.difference.as_ref();
    let seen = difference.and_then(|difference| difference.seen.as_ref());
    Row {
        kind: finding.kind,
        severity: finding.severity,
        server: &finding.server,
        file: finding.file.as_deref(),
        r#type: finding.item.kind.reported(),
        name: finding.name(),
        message: &finding.message,
        fields: difference.map(Difference::fields).unwrap_or_default(),
        grades: difference.map(Difference::grades).unwrap_or_default(),
        changes: difference.map_or(&[], |difference| &difference.changes),
        digest: seen.map(Definition::digest),
        definition: seen.filter(|_| finding.kind == Kind::New).map(Definition::value),
        capabilities: difference.map(Difference::capabilities).unwrap_or_default(),
        evidence: finding.concern.as_ref().map(|concern| Evidence {
            id: concern.short_id(),
            rule: concern.rule(),
            rules: &concern.rules,
            place: &concern.place,
            quote: &concern.quote,
            other: concern.other.as_deref(),
        }),
    }
}
