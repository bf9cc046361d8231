//! Changes in the keywords that constrain one value: types, listed values, bounds and patterns.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde_json::Value;

use super::place::{Effect, SchemaPath};
use super::types::Types;
use super::{Schema, keywords};
use crate::{Change, Grade, number, text};

/// Each bound, the way in which it tightens, and what it demands.
const BOUNDS: [(&str, Ordering, &str); 10] = [
    ("minimum", Ordering::Greater, "be at least {}"),
    ("maximum", Ordering::Less, "be at most {}"),
    ("exclusiveMinimum", Ordering::Greater, "be above {}"),
    ("exclusiveMaximum", Ordering::Less, "be below {}"),
    ("minLength", Ordering::Greater, "have a length of at least {}"),
    ("maxLength", Ordering::Less, "have a length of at most {}"),
    ("minItems", Ordering::Greater, "have at least {} item(s)"),
    ("maxItems", Ordering::Less, "have at most {} item(s)"),
    ("minProperties", Ordering::Greater, "have at least {} field(s)"),
    ("maxProperties", Ordering::Less, "have at most {} field(s)"),
];

pub(super) fn type_change(old: &Schema, new: &Schema, place: &SchemaPath) -> Option<Change> {
    // Where both list their values, the change in the list says it all.
    if [old, new].iter().all(|schema| schema.contains_key("enum") && !schema.contains_key("type")) {
        return None;
    }
    let (old, new) = (Types::of(old)?, Types::of(new)?);
    let effect = Effect::of(!new.covers(old), !old.covers(new))?;
    Some(place.change(effect, format!("{place} is now {new} (was {old})")))
}

/// `None` if the keyword, or this form of it, has no rule.
pub(super) fn changes(
    keyword: &str,
    old: Option<&Value>,
    new: Option<&Value>,
    place: &SchemaPath,
) -> Option<Vec<Change>> {
    let (demand, effect) = match keyword {
        "enum" => return listed_values(old, new, place),
        "pattern" => ("match `{}`", Effect::Undecided),
        "format" => ("have the format `{}`", Effect::Undecided),
        "multipleOf" => ("be a multiple of {}", divisibility(old, new).unwrap_or(Effect::Undecided)),
        "uniqueItems" if old.into_iter().chain(new).all(|flag| *flag == true) => ("have no repeats", Effect::Undecided),
        _ => {
            let (_, tightens, demand) = BOUNDS.iter().find(|(bound, ..)| *bound == keyword)?;
            let order = match (old, new) {
                (Some(old), Some(new)) => number::compare(new.as_number()?, old.as_number()?)?,
                _ => Ordering::Equal,
            };
            (*demand, if order == *tightens { Effect::Narrowed } else { Effect::Widened })
        }
    };
    let spell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let demand = |value: &Value| demand.replace("{}", &spell(value));
    let change = match (old, new) {
        (Some(old), Some(new)) => {
            place.change(effect, format!("{place} must now {} (was {})", demand(new), spell(old)))
        }
        (None, Some(new)) => place.change(Effect::Narrowed, format!("{place} must now {}", demand(new))),
        (old, None) => place.change(Effect::Widened, format!("{place} no longer has to {}", demand(old?))),
    };
    // Length alone does not make a pattern a sentence.
    let has_text = new.is_some_and(|new| spell(new).split_whitespace().count() > 3 || !spell(new).is_ascii());
    Some(vec![change.also(Grade::Prose, has_text)])
}

fn divisibility(old: Option<&Value>, new: Option<&Value>) -> Option<Effect> {
    let (old, new) = (old?.as_u64()?, new?.as_u64()?);
    Effect::of(!old.is_multiple_of(new), !new.is_multiple_of(old))
}

fn listed_values(old: Option<&Value>, new: Option<&Value>, place: &SchemaPath) -> Option<Vec<Change>> {
    let set = |list: &Value| Some(list.as_array()?.iter().map(Value::to_string).collect::<BTreeSet<_>>());
    let spell = |values: &BTreeSet<String>| values.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
    let say = |effect, predicate: &str, values: &BTreeSet<String>| {
        place.change(effect, format!("{place} {predicate} {}", spell(values)))
    };
    let brings_text =
        new.is_some_and(|new| !keywords::texts(new).is_subset(&old.map(keywords::texts).unwrap_or_default()));
    Some(match (old, new) {
        (None, Some(new)) => {
            vec![say(Effect::Narrowed, "must now be one of", &set(new)?).also(Grade::Prose, brings_text)]
        }
        (old, None) => {
            let summary = format!("{place} no longer has to be one of {}", text::shorten(&spell(&set(old?)?), 200));
            vec![place.change(Effect::Widened, summary)]
        }
        (Some(old), Some(new)) => {
            let (old, new) = (set(old)?, set(new)?);
            let (gained, lost) = (&new - &old, &old - &new);
            let gain = (!gained.is_empty()).then(|| say(Effect::Widened, "may now also be", &gained));
            let loss = (!lost.is_empty()).then(|| say(Effect::Narrowed, "may no longer be", &lost));
            gain.map(|gain| gain.also(Grade::Prose, brings_text)).into_iter().chain(loss).collect()
        }
    })
}
