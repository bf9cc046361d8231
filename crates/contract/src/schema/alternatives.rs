//! `anyOf`, `oneOf` and `allOf`: which old branch became which new one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::compare::Comparison;
use super::place::{Effect, Place};
use super::types::Types;
use super::{Schema, keywords, outline, simplify};
use crate::text;

/// Branches are compared pair by pair only up to this many.
const MAX_BRANCHES: usize = 64;

impl Comparison<'_> {
    pub(super) fn branches(&mut self, keyword: &str, old: &[Value], new: &[Value], place: &Place) {
        // A `oneOf` that is still here has branches that may overlap, and a value in two of them is invalid.
        let place = &if keyword == "oneOf" { place.undirected() } else { place.clone() };
        let (mut gone, mut come) = (surplus(old, new), surplus(new, old));
        while let Some((before, after)) = likeliest_pair(&gone, &come) {
            let branch = gone.remove(before);
            let place = tag_of(branch).map_or_else(|| place.clone(), |tag| place.then(&format!("({tag})")));
            self.node(branch, come.remove(after), &place);
        }
        let (noun, gain, loss) = match keyword {
            "allOf" => ("a condition", Effect::Narrowed, Effect::Widened),
            _ => ("an alternative", Effect::Widened, Effect::Narrowed),
        };
        for branch in come {
            self.introduce(place.change(gain, format!("{place} gained {noun}")), branch);
        }
        for branch in gone {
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
fn surplus<'a>(these: &'a [Value], those: &[Value]) -> Vec<&'a Value> {
    let mut counts: BTreeMap<String, isize> = BTreeMap::new();
    those.iter().for_each(|branch| *counts.entry(branch.to_string()).or_default() += 1);
    let is_surplus = |branch: &&Value| {
        let count = counts.entry(branch.to_string()).or_default();
        *count -= 1;
        *count < 0
    };
    these.iter().filter(is_surplus).collect()
}

/// Any pairing gives safe grades. The likeliest gives the fewest words.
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

/// Whether no value can match two branches, which makes `oneOf` mean `anyOf`.
pub(super) fn are_disjoint(branches: &[Value]) -> bool {
    let exclude = |a: &Value, b: &Value| {
        let (Some(a), Some(b)) = (a.as_object(), b.as_object()) else { return false };
        let (Some(first), Some(second)) = (Types::of(a), Types::of(b)) else { return false };
        let are_objects = Types::named("object").is_some_and(|object| first == object || second == object);
        let may_be_null = [a, b].iter().any(|branch| branch.contains_key("nullable"));
        !may_be_null
            && (!first.overlaps(second)
                || share_no_value(a.get("enum"), b.get("enum"))
                || (are_objects && differ_in_tag(a, b)))
    };
    branches.len() <= MAX_BRANCHES
        && branches.iter().enumerate().all(|(index, a)| branches[..index].iter().all(|b| exclude(a, b)))
}

/// Whether both require a member for which they list different values.
fn differ_in_tag(a: &Schema, b: &Schema) -> bool {
    fn required(schema: &Schema) -> BTreeSet<&str> {
        schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }
    fn listed<'a>(schema: &'a Schema, name: &str) -> Option<&'a Value> {
        schema.get("properties")?.get(name)?.get("enum")
    }
    required(a).intersection(&required(b)).any(|name| share_no_value(listed(a, name), listed(b, name)))
}

fn share_no_value(a: Option<&Value>, b: Option<&Value>) -> bool {
    let set = |list: Option<&Value>| Some(list?.as_array()?.iter().map(Value::to_string).collect::<BTreeSet<_>>());
    set(a).zip(set(b)).is_some_and(|(a, b)| a.is_disjoint(&b))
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
