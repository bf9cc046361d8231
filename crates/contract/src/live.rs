//! Compares a definition with its pin on a live connection, whose revision may be another than the pinned one.

use serde_json::Value;

use crate::mask::Mask;
use crate::pins::{Variant, risk};
use crate::{Definition, Difference, ItemId, ItemType, Revision, ServerPins};

/// The approved variant that a live definition is closest to.
pub struct NearestVariant {
    pub approved: Definition,
    /// That variant as this connection should see it: masked spans as they are now, and no field that it lacks.
    pub expected: Definition,
    /// Has no changes if the two say the same.
    pub difference: Difference,
}

impl ServerPins {
    /// `None` for an item without a pin.
    pub fn nearest(&self, id: &ItemId, seen: &Definition, revision: Option<Revision>) -> Option<NearestVariant> {
        let variants = &self.items.get(id)?.variants;
        let exact = variants.iter().find(|variant| variant.definition == *seen);
        let compared = exact.map_or(&variants[..], std::slice::from_ref).iter();
        compared.map(|variant| compare(id, variant, seen, revision)).min_by_key(|near| risk(&near.difference.changes))
    }
}

fn compare(id: &ItemId, variant: &Variant, seen: &Definition, revision: Option<Revision>) -> NearestVariant {
    let approved = variant.definition.clone();
    let (expected, seen, changes) = if approved == *seen {
        (approved.clone(), seen.clone(), Vec::new())
    } else {
        let mut expected = Mask::apply(&variant.masks, &approved, seen);
        // What is reviewed gets the lacking fields, so that an approval made through an old client loses none.
        let mut completed = seen.value().clone();
        if let Some(revision) = revision {
            move_lacking(id.kind, revision, &mut expected, &mut completed);
        }
        let completed = Definition::stored(completed).with_unpinned(seen.unpinned().clone());
        let changes = variant.changes(id.kind, &completed);
        (Definition::stored(expected), completed, changes)
    };
    let difference = Difference::new(id, Some(approved.clone()), Some(seen), changes);
    NearestVariant { approved, expected, difference }
}

/// Moves each field that the revision lacks, and that `seen` is without, from `approved` to `seen`.
fn move_lacking(kind: ItemType, revision: Revision, approved: &mut Value, seen: &mut Value) {
    let (Some(approved), Some(seen)) = (approved.as_object_mut(), seen.as_object_mut()) else { return };
    for (field, own) in approved.iter_mut() {
        match (kind, field.as_str(), own, seen.get_mut(field)) {
            (ItemType::Server, "serverInfo", own, Some(theirs)) => move_lacking(kind, revision, own, theirs),
            (ItemType::Prompt, "arguments", Value::Array(own), Some(Value::Array(theirs))) => {
                let pairs = own.iter_mut().zip(theirs).filter(|(own, theirs)| own["name"] == theirs["name"]);
                for (own, theirs) in pairs {
                    move_lacking(kind, revision, own, theirs);
                }
            }
            _ => {}
        }
    }
    approved.retain(|field, value| {
        let is_lacking = revision.lacks(kind, field) && !seen.contains_key(field);
        if is_lacking {
            seen.insert(field.clone(), value.take());
        }
        !is_lacking
    });
}
