//! Changes in the members of an object: parameters, and the fields of an output.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::compare::Comparison;
use super::place::{Effect, SchemaPath, Side};
use super::{Schema, keywords, outline};
use crate::{Change, Grade, text, values};

struct Members<'a> {
    schemas: Option<&'a Schema>,
    required: BTreeSet<&'a str>,
    others: Option<&'a Value>,
    has_patterns: bool,
}

impl<'a> Members<'a> {
    fn of(schema: &'a Schema) -> Option<Self> {
        let names = |required: &'a Value| required.as_array()?.iter().map(Value::as_str).collect();
        Some(Self {
            schemas: schema.get("properties").map_or(Some(None), |schemas| schemas.as_object().map(Some))?,
            required: schema.get("required").map_or(Some(BTreeSet::new()), names)?,
            others: schema.get("additionalProperties"),
            has_patterns: schema.contains_key("patternProperties"),
        })
    }

    fn declares(&self, name: &str) -> bool {
        self.schemas.is_some_and(|schemas| schemas.contains_key(name))
    }

    fn is_closed(&self) -> bool {
        self.others == Some(&Value::Bool(false)) && !self.has_patterns
    }
}

pub(super) fn are_well_formed(old: &Schema, new: &Schema) -> bool {
    Members::of(old).and(Members::of(new)).is_some()
}

impl Comparison<'_> {
    pub(super) fn properties(&mut self, old: &Schema, new: &Schema, place: &SchemaPath) {
        let (Some(old), Some(new)) = (Members::of(old), Members::of(new)) else { return };
        for (name, before, after) in values::differing(old.schemas, new.schemas) {
            let member = place.member(name);
            match (before, after) {
                (Some(before), Some(after)) => self.node(before, after, &member),
                (None, Some(after)) => {
                    self.changes.push(added(name, after, new.required.contains(name), &member));
                    // The member was not free before: it fell under the rule for all others.
                    if let Some(others) = old.others.filter(|others| others.is_object() && **others != json!({})) {
                        self.node(others, after, &member);
                    }
                }
                _ => {
                    let frees = !new.is_closed() || old.required.contains(name);
                    let effect = if place.side == Side::Output || frees { Effect::Both } else { Effect::Narrowed };
                    self.changes.push(member.change(effect, format!("{} `{}` removed", place.noun(), member.path())));
                }
            }
        }
        for name in old.required.symmetric_difference(&new.required) {
            let member = place.member(name);
            match (new.required.contains(name), old.declares(name), new.declares(name)) {
                (true, false, true) | (false, true, false) => {}
                (true, _, declared) => {
                    let change = member.change(Effect::Narrowed, format!("{member} is now required"));
                    let is_text = !declared && text::reads_as_prose(name);
                    let change = if is_text { change.also(Grade::Prose, true).showing("", *name) } else { change };
                    self.changes.push(change);
                }
                (false, ..) => self.note(&member, Effect::Widened, "is no longer required"),
            }
        }
    }

    pub(super) fn other_properties(&mut self, old: &Value, new: &Value, place: &SchemaPath) {
        let members = if place.side == Side::Input && place.is_root() { "parameters" } else { "fields" };
        if *old == false && *new == json!({}) {
            let summary = format!("{place} now allows undeclared {members}");
            // No promised field is gone from an output that may hold more.
            let as_input = SchemaPath::root(Side::Input, place.is_monotone);
            self.changes.push(as_input.change(Effect::Widened, summary));
        } else if *new == false {
            self.note(place, Effect::Narrowed, &format!("no longer allows undeclared {members}"));
        } else {
            self.node(old, new, &place.member("*"));
        }
    }
}

fn added(name: &str, schema: &Value, is_required: bool, place: &SchemaPath) -> Change {
    let has_text = text::reads_as_prose(name) || !keywords::texts(schema).is_empty();
    let summary = |adjective: &str| format!("new {adjective}{} `{}`", place.noun(), place.path());
    let change = match (place.side, is_required) {
        _ if !place.is_monotone => place.change(Effect::Undecided, summary("")).also(Grade::Prose, has_text),
        (Side::Input, true) => place.change(Effect::Narrowed, summary("required ")).also(Grade::Prose, has_text),
        (Side::Input, false) => Change::new(Grade::Expanded, summary("optional ")),
        (Side::Output, _) => Change::new(Grade::Expanded, summary("")),
    };
    // A path shortens a long name, and a review must show all of it.
    let whole_name = if place.path().ends_with(name) { String::new() } else { format!("{name}: ") };
    Change { brings_text: has_text, ..change.showing("", whole_name + &outline(schema)) }
}
