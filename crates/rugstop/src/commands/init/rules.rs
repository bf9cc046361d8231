//! Offers the clients' own deny rules, and takes them back.

use std::collections::BTreeMap;

use anyhow::Result;
use rugstop_clients::DenyRules;
use rugstop_contract::text;

use super::Steps;
use crate::targets::Group;
use crate::workspace::Workspace;
use crate::wrapping::Change;

pub(super) fn offer(steps: &mut Steps, groups: &[Group]) -> Result<()> {
    let in_use = groups.iter().flat_map(|group| {
        let clients = group.active().filter_map(|target| Some(target.entry.as_ref()?.config.client));
        clients.filter_map(|client| DenyRules::of(client, &group.places, group.scope))
    });
    let by_file: BTreeMap<_, _> = in_use.map(|rules| (rules.path.clone(), rules)).collect();
    let planned = by_file.values().filter_map(|rules| with_rules(steps.workspace, rules).transpose()).collect();
    let about = "An agent with a shell could approve for itself. Deny rules keep it from rugstop's approving commands and files";
    steps.offer(about, planned, "Add them?").map(drop)
}

fn with_rules(workspace: &Workspace, rules: &DenyRules) -> Result<Option<Change>> {
    let mut change = Change::of(&workspace.folders, &rules.path)?;
    let missing = rules.missing(&change.text)?;
    let Some(example) = missing.first() else { return Ok(None) };
    change.subjects = vec![format!("{}, such as {example}", text::count(missing.len(), "rule"))];
    change.text = rules.with(&change.text, &missing)?;
    change.edits.created |= !rules.path.exists();
    change.edits.rules.extend(missing);
    Ok(Some(change))
}

pub(crate) fn without_rules(workspace: &Workspace, rules: &DenyRules, mut change: Change) -> Result<Change> {
    // In a colleague's clone there is no record of them.
    let added = Some(std::mem::take(&mut change.edits.rules)).filter(|noted| !noted.is_empty());
    let added = added.unwrap_or_else(|| rules.found_in(&change.text));
    if added.is_empty() || !rules.path.exists() {
        return Ok(change);
    }
    // The copy also lacks the empty lists that would be left.
    let is_origin = |backup: &String| rules.with(backup, &added).is_ok_and(|text| text == change.text);
    let origin = change.edits.backup(&workspace.folders).filter(is_origin);
    change.removes_file = change.edits.created && origin.is_some();
    change.text = origin.map_or_else(|| rules.without(&change.text, &added), Ok)?;
    change.subjects.push("the deny rules".to_owned());
    Ok(change)
}
