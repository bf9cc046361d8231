//! What inspection found, as text: each with its reason and its quote, and the same one in many items shown once.

use std::collections::BTreeMap;

use console::style;
use rugstop_contract::{Concern, Finding, ItemType, Severity, text};

use super::text::{INDENT, line, names, wrap};

pub(crate) fn blocks(findings: &[&Finding]) -> Vec<(Severity, String)> {
    let mut order = BTreeMap::new();
    let mut groups: Vec<Vec<(&Finding, &Concern)>> = Vec::new();
    for (finding, concern) in findings.iter().filter_map(|finding| Some((*finding, finding.concern.as_ref()?))) {
        let key = (finding.severity, concern.r#type, &concern.why, &concern.place, &concern.quote);
        let place = *order.entry(key).or_insert(groups.len());
        groups.resize_with(order.len(), Vec::new);
        groups[place].push((finding, concern));
    }
    groups.iter().map(|group| (group[0].0.severity, block(group))).collect()
}

fn block(group: &[(&Finding, &Concern)]) -> String {
    let (finding, concern) = group[0];
    let who = match concern.r#type {
        ItemType::Server => String::new(),
        _ => format!("{}: ", style(names(group.iter().map(|(finding, _)| &finding.item))).bold()),
    };
    let id = if group.len() == 1 { format!("; {}", concern.short_id()) } else { String::new() };
    let tags = style(text::inline(&format!("[{}{id}]", concern.rules.join(", ")))).dim();
    let said = text::inline(format!("{} {}", concern.place, concern.why).trim_start());
    let quote =
        (!concern.quote.is_empty()).then(|| wrap(INDENT, &format!("\"{}\"", text::inline(&concern.quote)), INDENT));
    line(finding.severity, &format!("{who}{said} {tags}")) + &quote.unwrap_or_default()
}
