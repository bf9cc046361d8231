//! Go and .NET match JSON keys whatever their case, so to them `Name` is `name`.

use serde_json::Value;

/// Whether the two differ, but only in case. `ſ` counts as `s`, and the Kelvin sign as `k`.
pub fn are_twins(one: &str, other: &str) -> bool {
    fn fold(text: &str) -> impl Iterator<Item = char> {
        text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
    }
    let is_same =
        if one.is_ascii() && other.is_ascii() { one.eq_ignore_ascii_case(other) } else { fold(one).eq(fold(other)) };
    is_same && one != other
}

/// Whether the object has a key that differs from one of these only in case.
pub fn has_twin_of(object: &Value, known: &[&str]) -> bool {
    let mut keys = object.as_object().into_iter().flat_map(|members| members.keys());
    keys.any(|key| !known.contains(&key.as_str()) && known.iter().any(|name| are_twins(key, name)))
}
