//! Words the result of "Check servers now" for the page.

use std::collections::{BTreeMap, BTreeSet};

use rugstop_contract::{Finding, Kind, Severity, Unchecked, text};
use rugstop_engine::status::FullCheck;
use serde_json::{Value, json};

/// The outcome in a few lines, and how alarming it is.
pub(super) fn summarize(FullCheck { report, errors, servers, skill_folders }: &FullCheck) -> Value {
    let mut gaps = Vec::from_iter(errors.iter().map(|error| format!("Not checked: {error:#}")));
    let failing = report.findings.iter().filter(|finding| finding.fails());
    let (to_review, others): (Vec<_>, Vec<_>) =
        failing.partition(|finding| finding.difference.is_some() || finding.concern.is_some());
    gaps.extend(report.unchecked.iter().map(|one| not_checked(one, &to_review)));
    gaps.extend(others.iter().map(|finding| match finding.kind {
        Kind::New => format!("Not checked: {} is not pinned. Run `rugstop scan` in a terminal.", finding.server),
        _ => format!("{}: {}", finding.server, finding.message),
    }));
    let is_clean = to_review.is_empty() && gaps.is_empty() && servers + skill_folders > 0;
    let mut lines =
        vec![format!("Checked {}.{}", text::count(*servers, "server"), if is_clean { " No changes." } else { "" })];
    let mut by_server = BTreeMap::<_, Vec<_>>::new();
    for &finding in &to_review {
        by_server.entry(&finding.server).or_default().push(finding);
    }
    lines.extend(by_server.iter().map(|(server, findings)| summary(server, findings)));
    lines.extend(gaps);
    let is_grave = |finding: &&Finding| finding.kind == Kind::Poison || finding.severity == Severity::High;
    let tone = if to_review.iter().any(is_grave) {
        "bad"
    } else if is_clean {
        "good"
    } else {
        "wary"
    };
    json!({ "lines": lines, "tone": tone })
}

fn summary(server: &str, findings: &[&Finding]) -> String {
    let items = |kind: Option<Kind>| {
        let chosen = findings.iter().filter(|finding| kind.is_none_or(|kind| finding.kind == kind));
        BTreeSet::from_iter(chosen.map(|finding| &finding.item)).len()
    };
    let poisoned = match items(Some(Kind::Poison)) {
        0 => String::new(),
        count => format!(", with poison found in {count}"),
    };
    format!("{server}: {} to review{poisoned}.", text::count(items(None), "item"))
}

/// A reason is worded for the command line, whose flags the page cannot pass.
fn not_checked(Unchecked { server, reason }: &Unchecked, to_review: &[&Finding]) -> String {
    if to_review.iter().any(|finding| finding.server == *server && finding.kind == Kind::Launch) {
        format!("Not checked: the launch of {server} has changed. Review that, and check again.")
    } else if reason.contains(" --") {
        format!("Not checked: {server}: {reason} (in a terminal, with `rugstop diff --all`)")
    } else {
        format!("Not checked: {server}: {reason}")
    }
}
