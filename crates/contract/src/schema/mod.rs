//! Compares two JSON Schemas by meaning.
//!
//! Both are brought to a normal form by rewrites that keep the set of valid values, then walked
//! together. What is equal only after those rewrites is `notation`. A change whose direction the
//! walk cannot prove is graded both `breaking` and `loosened`.

mod alternatives;
mod compare;
mod constraints;
mod dialect;
mod disjoint;
mod keywords;
mod normal;
mod outline;
mod place;
mod properties;
mod simplify;
mod types;

use serde_json::{Map, Value};

pub(crate) use keywords::sort_sets;
pub(crate) use outline::outline;
pub(crate) use place::Side;

use crate::{Change, Grade, values};
use compare::Comparison;
use normal::NormalForm;

type Schema = Map<String, Value>;

/// The changes between two schemas that are not written alike. Never empty.
pub(crate) fn changes(side: Side, old: Option<&Value>, new: Option<&Value>) -> Vec<Change> {
    let anything = Value::Object(Map::new());
    let (old, new) = match (side, old.filter(|old| !old.is_null()), new.filter(|new| !new.is_null())) {
        (Side::Output, None, Some(new)) => {
            let change = Change::new(Grade::Metadata, "now declares its output");
            return vec![change.also(Grade::Prose, !keywords::texts(new).is_empty()).showing("", outline(new))];
        }
        (Side::Output, Some(_), None) => return vec![Change::new(Grade::Breaking, "no longer declares its output")],
        (_, old, new) => (old.unwrap_or(&anything), new.unwrap_or(&anything)),
    };
    let (before, after) =
        NormalForm::of(old).zip(NormalForm::of(new)).unwrap_or((NormalForm::literal(old), NormalForm::literal(new)));
    let mut changes = Comparison::run(side, &before, &after);
    let is_used =
        |keyword: &str| [&before, &after].iter().any(|form| form.is_literal || form.keywords.contains(keyword));
    changes.extend(dialect::change(side, old, new, is_used));

    // The model reads a definition even where nothing refers to it.
    for (pointer, definition) in &after.unused {
        let name = pointer.rsplit('/').next().unwrap_or_default();
        let earlier = old.pointer(pointer);
        let has_text = earlier.map(keywords::texts).unwrap_or_default() != keywords::texts(definition)
            || (earlier.is_none() && crate::text::reads_as_prose(name));
        let grade = if has_text { Grade::Prose } else { Grade::Metadata };
        changes.extend(values::changes(grade, &format!("unused definition `{name}`"), earlier, Some(definition)));
    }
    let names = after.followed.difference(&before.followed).filter_map(|target| target.rsplit('/').next());
    for name in names.filter(|name| crate::text::reads_as_prose(name)) {
        changes.push(Change::new(Grade::Prose, "name of a definition added").showing("", name));
    }
    if changes.is_empty() {
        changes.push(Change::respelled(&format!("the {side} schema")));
    }
    changes
}
