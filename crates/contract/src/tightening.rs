//! Whether a change does nothing but narrow what a tool accepts.

use serde_json::Value;

use crate::{Difference, Grade, ItemType, text};

const CONSTRAINTS: &str = "additionalProperties const enum exclusiveMaximum exclusiveMinimum format items maxItems \
    maxLength maxProperties maximum minItems minLength minProperties minimum multipleOf pattern required type uniqueItems";
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
/// The model reads a new `enum` or `pattern` too. These bounds leave room for values, and little for a sentence.
const WORDS_IN_A_VALUE: usize = 2;
const LETTERS_IN_A_WORD: usize = 14;
const WORDS_IN_ALL: usize = 5;
/// The letters in a pattern that spell nothing.
const SYNTAX: [&str; 7] = ["a-z", "A-Z", "a-f", "A-F", r"\d", r"\w", r"\s"];

pub(crate) fn only_tightens(difference: &Difference) -> bool {
    let (Some(old), Some(new)) = (&difference.approved, &difference.seen) else { return false };
    let (old, new, mut fresh) = (&old.value()["inputSchema"], &new.value()["inputSchema"], Vec::new());
    let is_within = difference.id.kind == ItemType::Tool
        && difference.is_within(&[Grade::Breaking, Grade::Notation].into())
        && difference.fields() == ["inputSchema"].into();
    if !is_within || !adds_only_constraints(old, new, "", &mut fresh) {
        return false;
    }
    // Requiring a parameter names it, and that is no new text.
    let known = old.to_string();
    fresh.retain(|(_, value)| !known.contains(&Value::from(*value).to_string()));
    let counts = fresh.iter().map(|(key, value)| words_in(value).filter(|_| *key != "required"));
    counts.sum::<Option<usize>>().is_some_and(|all| all <= WORDS_IN_ALL)
}

/// The number of words in a value, or `None` if it is long enough to be prose.
fn words_in(value: &str) -> Option<usize> {
    let spelled = SYNTAX.iter().fold(value.to_owned(), |rest, syntax| rest.replace(syntax, " "));
    let words = Vec::from_iter(text::words_of_name(&spelled).filter(|word| word.contains(char::is_alphabetic)));
    let is_plain = value.len() <= 64 && value.bytes().all(|byte| byte.is_ascii_graphic());
    let is_short = words.len() <= WORDS_IN_A_VALUE && words.iter().all(|word| word.len() <= LETTERS_IN_A_WORD);
    (is_plain && is_short).then_some(words.len())
}

/// Collects the strings that `new` has where `old` does not, each with the `key` that holds it.
fn adds_only_constraints<'a>(old: &Value, new: &'a Value, key: &'a str, fresh: &mut Vec<(&'a str, &'a str)>) -> bool {
    match new {
        _ if old == new => true,
        Value::Object(members) => members.iter().all(|(name, value)| {
            let holds_names = matches!(key, "properties" | "patternProperties" | "$defs" | "definitions");
            (old.get(name).is_some() || (!holds_names && text::is_among(CONSTRAINTS, name)))
                && adds_only_constraints(&old[name], value, name, fresh)
        }),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| {
            let is_kept = !item.is_string() && old.as_array().is_some_and(|old| old.contains(item));
            is_kept || adds_only_constraints(&old[index], item, key, fresh)
        }),
        Value::String(value) => {
            fresh.extend((key != "type" || !TYPES.contains(&value.as_str())).then_some((key, value.as_str())));
            true
        }
        _ => true,
    }
}
