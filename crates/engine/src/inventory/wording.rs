//! Phrases that the report on a machine and the report on a fleet share.

use rugstop_contract::Unchecked;

pub(super) fn unchecked_line(Unchecked { server, reason }: &Unchecked) -> String {
    let reason = reason.replace('\n', " ");
    if reason.starts_with(&format!("{server}:")) { reason } else { format!("{server}: {reason}") }
}

pub(super) fn listed(words: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(words.into_iter().map(|word| word.to_string())).join(", ")
}

pub(super) fn or_empty(value: &Option<impl ToString>) -> String {
    listed(value.iter().map(ToString::to_string))
}
