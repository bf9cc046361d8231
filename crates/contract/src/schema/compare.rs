//! Walks two normal forms together and hands each differing keyword to the code that understands it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::normal::NormalForm;
use super::place::{Effect, SchemaPath, Side};
use super::types::Types;
use super::{Schema, alternatives, constraints, keywords, outline, properties};
use crate::{Change, Grade, text, values};

/// Keywords that can only take valid values away by being there.
const CONDITIONS: [&str; 10] = [
    "not",
    "if",
    "contains",
    "anyOf",
    "oneOf",
    "allOf",
    "$ref",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
];

/// The state of a walk over two schemas, with the changes found so far.
pub(super) struct Comparison<'a> {
    old: &'a NormalForm,
    new: &'a NormalForm,
    /// Text that was approved in the part being compared is not new where it turns up with a new constraint.
    known_texts: BTreeSet<String>,
    /// Recursive definitions that stand in the same place, to be compared once each.
    paired: Vec<(String, String)>,
    pub(super) changes: Vec<Change>,
}

impl<'a> Comparison<'a> {
    pub(super) fn run(side: Side, old: &'a NormalForm, new: &'a NormalForm) -> Vec<Change> {
        let root = SchemaPath::root(side, old.is_monotone() && new.is_monotone());
        let texts = [&old.root].into_iter().chain(old.recursive.values()).flat_map(keywords::texts);
        let known_texts = texts.map(str::to_owned).collect();
        let shared = old.recursive.keys().filter(|name| *name != "#" && new.recursive.contains_key(*name));
        let paired = shared.map(|name| (name.clone(), name.clone())).collect();
        let mut comparison = Self { old, new, known_texts, paired, changes: Vec::new() };
        comparison.node(&old.root, &new.root, &root);

        let place_of = |target: &str| root.member(target.rsplit('/').next().unwrap_or_default());
        let mut compared = BTreeSet::from(["#".to_owned()]);
        let mut next = 0;
        while let Some((before, after)) = comparison.paired.get(next).cloned() {
            if let (Some(old), Some(new)) = (old.recursive.get(&before), new.recursive.get(&after)) {
                comparison.node(old, new, &place_of(&after));
            }
            compared.insert(after);
            next += 1;
        }
        for (name, definition) in new.recursive.iter().filter(|(name, _)| !compared.contains(*name)) {
            let change = Change::new(Grade::Metadata, format!("new definition {}", place_of(name)));
            comparison.introduce(change, definition);
        }
        comparison.changes
    }

    pub(super) fn node(&mut self, old: &Value, new: &Value, place: &SchemaPath) {
        let anything = json!({});
        match (old, new) {
            _ if old == new => {}
            (Value::Bool(true), _) => self.node(&anything, new, place),
            (_, Value::Bool(true)) => self.node(old, &anything, place),
            (Value::Bool(false), _) => {
                self.introduce(place.change(Effect::Widened, format!("{place} is now allowed")), new)
            }
            (_, Value::Bool(false)) => self.note(place, Effect::Narrowed, "is no longer allowed"),
            (Value::Object(before), Value::Object(after)) => {
                let own_texts = keywords::texts(old).into_iter().map(str::to_owned).collect();
                let outer_texts = std::mem::replace(&mut self.known_texts, own_texts);
                match alternatives::aligned(before, after) {
                    Some((before, after)) => self.keywords(&before, &after, place),
                    None => self.keywords(before, after, place),
                }
                self.known_texts = outer_texts;
            }
            _ => self.opaque("schema", Some(old), Some(new), place, Effect::Undecided),
        }
    }

    fn keywords(&mut self, old: &Schema, new: &Schema, place: &SchemaPath) {
        self.changes.extend(constraints::type_change(old, new, place));
        self.properties(old, new, place);
        for (keyword, before, after) in values::differing(Some(old), Some(new)) {
            let is_understood = match keyword {
                "type" => Types::of(old).and(Types::of(new)).is_some(),
                "properties" | "required" => properties::are_well_formed(old, new),
                _ if keywords::constrains(keyword) || self.is_addressable(keyword) => {
                    // Without a normal form, a difference that yields no change is not known to be harmless.
                    let known = self.changes.len();
                    self.constraint(keyword, before, after, place).is_some()
                        && (self.changes.len() > known || !self.new.is_literal)
                }
                _ => {
                    self.annotation(keyword, before, after, place);
                    true
                }
            };
            if !is_understood {
                self.opaque(keyword, before, after, place, Effect::Undecided);
            }
        }
        if keywords::has_enum_labels(new) && old.get("enum") != new.get("enum") {
            let label = format!("labelled values of {place}");
            self.changes.push(values::replaced(Grade::Prose, &label, old.get("enum"), new.get("enum")));
        }
    }

    /// Where references were not followed, whatever they can point at may constrain.
    fn is_addressable(&self, keyword: &str) -> bool {
        self.new.is_literal
            && (keywords::is_definitions(keyword) || (keyword.starts_with('$') && keyword != "$comment"))
    }

    /// `None` if the keyword, or this form of it, has no rule.
    fn constraint(
        &mut self,
        keyword: &str,
        old: Option<&Value>,
        new: Option<&Value>,
        place: &SchemaPath,
    ) -> Option<()> {
        let anything = json!({});
        let (before, after) = (old.unwrap_or(&anything), new.unwrap_or(&anything));
        match (keyword, old, new) {
            ("additionalProperties", ..) => self.other_properties(before, after, place),
            ("items" | "prefixItems", Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.node(old, new, &place.then(&format!("[{index}]")));
                }
            }
            ("items" | "additionalItems", ..) if !before.is_array() && !after.is_array() => {
                self.node(before, after, &place.then("[]"));
            }
            ("propertyNames" | "then" | "else", ..) => self.node(before, after, &place.then(&format!(" ({keyword})"))),
            ("not" | "if" | "contains", Some(old), Some(new)) => {
                self.node(old, new, &place.then(&format!(" ({keyword})")).undirected());
            }
            ("anyOf" | "oneOf" | "allOf", Some(old), Some(new)) => {
                self.branches(keyword, old.as_array()?, new.as_array()?, place);
            }
            (
                "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Some(Value::Object(old)),
                Some(Value::Object(new)),
            ) if old.keys().eq(new.keys()) => {
                for ((name, old), new) in old.iter().zip(new.values()) {
                    self.node(old, new, &place.member(name));
                }
            }
            ("$ref", Some(old), Some(new)) => self.pair(old.as_str()?, new.as_str()?)?,
            (_, None, _) if CONDITIONS.contains(&keyword) => self.opaque(keyword, old, new, place, Effect::Narrowed),
            (_, _, None) if CONDITIONS.contains(&keyword) => self.opaque(keyword, old, new, place, Effect::Widened),
            _ => self.changes.extend(constraints::changes(keyword, old, new, place)?),
        }
        Some(())
    }

    fn pair(&mut self, old: &str, new: &str) -> Option<()> {
        let pair = (old.to_owned(), new.to_owned());
        let room = 2 * self.new.recursive.len().min(100);
        let are_recursive = self.old.recursive.contains_key(old) && self.new.recursive.contains_key(new);
        if !self.paired.contains(&pair) {
            if !are_recursive || self.paired.len() >= room {
                return None;
            }
            self.paired.push(pair);
        }
        Some(())
    }

    /// The model reads the whole schema, so text under any keyword is prose.
    fn annotation(&mut self, keyword: &str, old: Option<&Value>, new: Option<&Value>, place: &SchemaPath) {
        let is_flag = |value: &Value| value.is_boolean() || value.is_number() || value.is_null();
        let is_text = keywords::TEXT.contains(&keyword)
            || text::reads_as_prose(keyword)
            || !old.into_iter().chain(new).all(is_flag);
        let label = format!("{keyword} of {place}");
        // An unfollowed reference may point into an unknown keyword.
        let may_constrain = self.new.is_literal
            && !keywords::TEXT.contains(&keyword)
            && old.into_iter().chain(new).any(Value::is_object);
        let changes = values::changes(if is_text { Grade::Prose } else { Grade::Metadata }, &label, old, new);
        let graded = |change: Change| change.also(Grade::Breaking, may_constrain).also(Grade::Loosened, may_constrain);
        self.changes.extend(changes.into_iter().map(graded));
    }

    /// Reports a change that has no specific description, by showing the keyword's old and new value.
    fn opaque(&mut self, keyword: &str, old: Option<&Value>, new: Option<&Value>, place: &SchemaPath, effect: Effect) {
        let shown = values::replaced(Grade::Metadata, &format!("`{keyword}` of {place}"), old, new);
        let change = Change { text: shown.text, ..place.change(effect, shown.summary) };
        self.changes.push(change.also(Grade::Prose, new.is_some_and(|new| self.has_new_text(new))));
    }

    /// Records a change that brings a whole schema with it, and shows that schema.
    pub(super) fn introduce(&mut self, change: Change, schema: &Value) {
        self.changes.push(change.also(Grade::Prose, self.has_new_text(schema)).showing("", outline(schema)));
    }

    pub(super) fn note(&mut self, place: &SchemaPath, effect: Effect, predicate: &str) {
        self.changes.push(place.change(effect, format!("{place} {predicate}")));
    }

    fn has_new_text(&self, schema: &Value) -> bool {
        keywords::texts(schema).iter().any(|text| !self.known_texts.contains(*text))
    }
}
