//! Guesses which removed item came back under a new name. A wrong guess hides nothing: both names and all changes are shown.

use std::collections::BTreeMap;

use rugstop_contract::{Difference, ItemType};
use serde_json::Value;

/// Makes a key from an item's name and definition. Two items with equal keys may be one that was renamed.
type MatchKey = fn(&str, &Value) -> Option<String>;

/// The strongest first. A key counts only where exactly one item on each side has it.
const MATCH_KEYS: [MatchKey; 4] = [
    |name, _| Some(name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()),
    |_, definition| definition["description"].as_str().filter(|text| !text.is_empty()).map(str::to_owned),
    |_, definition| {
        let parameters = definition["inputSchema"]["properties"].as_object().filter(|all| all.len() > 1)?;
        Some(parameters.keys().cloned().collect::<Vec<_>>().join("\n"))
    },
    |_, definition| {
        let opening: Vec<_> = definition["description"].as_str()?.split_whitespace().take(2).collect();
        definition["inputSchema"]["properties"].as_object().filter(|all| !all.is_empty())?;
        Some(format!("{} {}", opening.join(" "), definition["inputSchema"]))
    },
];

/// Takes the (removed, new) pairs out of `differences`.
pub(crate) fn take<'a>(differences: &mut Vec<&'a Difference>) -> Vec<(&'a Difference, &'a Difference)> {
    let mut pairs = Vec::new();
    for key in MATCH_KEYS {
        let mut candidates: BTreeMap<(ItemType, String), [Vec<usize>; 2]> = BTreeMap::new();
        for (index, difference) in differences.iter().enumerate() {
            let (side, definition) = match (&difference.approved, &difference.seen) {
                (Some(removed), None) => (0, removed),
                (None, Some(new)) => (1, new),
                _ => continue,
            };
            if let Some(key) = key(&difference.id.name, definition.value()) {
                candidates.entry((difference.id.kind, key)).or_default()[side].push(index);
            }
        }
        let mut is_paired = vec![false; differences.len()];
        for [removed, new] in candidates.into_values() {
            if let (&[removed], &[new]) = (removed.as_slice(), new.as_slice()) {
                pairs.push((differences[removed], differences[new]));
                (is_paired[removed], is_paired[new]) = (true, true);
            }
        }
        let mut is_paired = is_paired.into_iter();
        differences.retain(|_| is_paired.next() == Some(false));
    }
    pairs
}
