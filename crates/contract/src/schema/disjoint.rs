//! Tells whether the branches of a union exclude each other.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Schema;
use super::types::Types;

/// Branches are compared pair by pair only up to this many.
pub(super) const MAX_BRANCHES: usize = 64;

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
pub(super) fn differ_in_tag(a: &Schema, b: &Schema) -> bool {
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
