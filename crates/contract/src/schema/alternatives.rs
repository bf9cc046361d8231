//! `anyOf`, `oneOf` and `allOf`: which old branch became which new one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::compare::Comparison;
use super::disjoint::{MAX_BRANCHES, differ_in_tag};
use super::place::{Effect, SchemaPath};
use super::types::Types;
use super::{Schema, keywords, outline, simplify};
use crate::text;

impl Comparison<'_> {
    pub(super) fn branches(&mut self, keyword: &str, old: &[Value], new: &[Value], place: &SchemaPath) {
        // A `oneOf` that is still here has branches that may overlap, and a value in two of them is invalid.
        let place = &if keyword == "oneOf" { place.undirected() } else { place.clone() };
        let (mut removed, mut added) = (unmatched(old, new), unmatched(new, old));
        while let Some((before, after)) = likeliest_pair(&removed, &added) {
            let branch = removed.remove(before);
            let place = tag_of(branch).map_or_else(|| place.clone(), |tag| place.then(&format!("({tag})")));
            self.node(branch, added.remove(after), &place);
        }
        let (noun, gain, loss) = match keyword {
            "allOf" => ("a condition", Effect::Narrowed, Effect::Widened),
            _ => ("an alternative", Effect::Widened, Effect::Narrowed),
        };
        for branch in added {
            self.introduce(place.change(gain, format!("{place} gained {noun}")), branch);
        }
        for branch in removed {
            let change = place.change(loss, format!("{place} lost {noun}"));
            self.changes.push(change.showing(text::shorten(&outline(branch), 200), ""));
        }
    }
}

/// What names a branch of a tagged union, such as `kind=file`.
fn tag_of(branch: &Value) -> Option<String> {
    branch["required"].as_array()?.iter().filter_map(Value::as_str).find_map(|name| {
        let [Value::String(value)] = branch["properties"][name]["enum"].as_array()?.as_slice() else { return None };
        Some(text::shorten(&format!("{name}={value}"), 40).into_owned())
    })
}

/// The branches of `these` that `those` does not have as often.
fn unmatched<'a>(these: &'a [Value], those: &[Value]) -> Vec<&'a Value> {
    let mut counts: BTreeMap<String, isize> = BTreeMap::new();
    for branch in those {
        *counts.entry(branch.to_string()).or_default() += 1;
    }
    let is_unmatched = |branch: &&Value| {
        let count = counts.entry(branch.to_string()).or_default();
        *count -= 1;
        *count < 0
    };
    these.iter().filter(is_unmatched).collect()
}

/// The old and new branch that are most alike. Any pairing is graded safely, but this one gives the shortest report.
fn likeliest_pair(old: &[&Value], new: &[&Value]) -> Option<(usize, usize)> {
    if old.len().max(new.len()) > MAX_BRANCHES {
        return None;
    }
    let likeness = |old: &Value, new: &Value| {
        let (old, new) = (old.as_object()?, new.as_object()?);
        let members = old.get("properties").and_then(Value::as_object).into_iter().flatten();
        let shared = members.filter(|(name, _)| new.get("properties").and_then(|all| all.get(name)).is_some());
        let is_same_kind = Types::of(old)?.overlaps(Types::of(new)?) && !differ_in_tag(old, new);
        is_same_kind.then(|| (shared.count(), old.keys().filter(|key| old.get(*key) == new.get(*key)).count()))
    };
    let pairs = (0..old.len()).flat_map(|before| (0..new.len()).map(move |after| (before, after)));
    let scored =
        pairs.filter_map(|(before, after)| Some((Reverse(likeness(old[before], new[after])?), (before, after))));
    scored.min().map(|(_, pair)| pair)
}

/// Where only one side is an `anyOf`, both as one, so that "now also null" does not read as a new schema.
pub(super) fn aligned(old: &Schema, new: &Schema) -> Option<(Schema, Schema)> {
    let is_union = |schema: &Schema| {
        schema.get("anyOf").is_some_and(Value::is_array)
            && schema.keys().all(|keyword| keyword == "anyOf" || !keywords::constrains(keyword))
    };
    match (is_union(old), is_union(new)) {
        (true, false) => Some((old.clone(), as_union(new)?)),
        (false, true) => Some((as_union(old)?, new.clone())),
        _ => None,
    }
}

fn as_union(schema: &Schema) -> Option<Schema> {
    let (constraints, mut rest): (Schema, Schema) =
        schema.clone().into_iter().partition(|(keyword, _)| keywords::constrains(keyword));
    if constraints.is_empty() || constraints.contains_key("anyOf") {
        return None;
    }
    let branches = split_by_type(&constraints).unwrap_or_else(|| vec![constraints.into()]);
    rest.insert("anyOf".to_owned(), branches.into());
    Some(rest)
}

/// One branch per type, if each keyword belongs to exactly one of the types.
fn split_by_type(constraints: &Schema) -> Option<Vec<Value>> {
    let names = Types::declared(constraints.get("type")?)?.names();
    let mut branches: Vec<Value> = names.iter().map(|name| json!({ "type": name })).collect();
    for (keyword, value) in constraints.iter().filter(|(keyword, _)| *keyword != "type") {
        let owner = Types::named(keywords::applies_to(keyword)?)?;
        let index = names.iter().position(|name| Types::named(name).is_some_and(|own| owner.covers(own)))?;
        branches[index][keyword] = value.clone();
    }
    branches.iter_mut().for_each(simplify::simplify);
    Some(branches)
}
