//! Compares a skill's pinned files by content, since releases differ in which secrets and encodings they recognise.

use serde_json::Value;

use crate::Digest;
use crate::text::REDACTED;

/// Whether two pinned forms have the same content, and show it alike but for the lines with a secret.
pub(super) fn are_same(old: &Value, new: &Value) -> bool {
    // Of a document that is not UTF-8, a pin may hold the digest alone.
    if old.get("text").is_none() && old["digest"].is_string() {
        return old["digest"] == new["digest"] && old["bytes"] == new["bytes"];
    }
    let (Some((old_digest, old)), Some((new_digest, new))) = (read(old), read(new)) else { return false };
    let agree = |(old, new): (&&str, &&str)| old == new || old.contains(REDACTED) || new.contains(REDACTED);
    old_digest == new_digest && old.len() == new.len() && old.iter().zip(&new).all(agree)
}

/// The digest of a file's content, and its lines as they are shown. A file with a secret has its digest beside them.
fn read(form: &Value) -> Option<(String, Vec<&str>)> {
    let lines = form.get("text").unwrap_or(form).as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?;
    let digest = match form["digest"].as_str() {
        Some(digest) => digest.to_owned(),
        None => Digest::of_bytes(lines.join("\n").as_bytes()).to_string(),
    };
    Some((digest, lines))
}
