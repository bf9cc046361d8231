//! Secrets in a launch. Only a value goes, never what stands around it, or a change there would go unseen.

use super::names::{is_harmless, is_secret_name};
use super::{REDACTED, is_token_character, redact};

/// Whether the next word is a line for a shell: `-c`, `-ec`, `/c`.
pub fn is_shell_flag(flag: &str) -> bool {
    let letters = flag.strip_prefix(['-', '/']).unwrap_or_default();
    letters.len() < 5 && letters.ends_with(['c', 'C']) && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// An argument or a variable's value without what looks secret in it. `name` is the flag before it, or the variable.
pub fn redact_setting(name: &str, value: &str) -> String {
    // As deep as `--env=NAME=VALUE`.
    redact_nested(name, value, 2)
}

fn redact_nested(name: &str, value: &str, levels: usize) -> String {
    let is_name = |word: &str| word.chars().all(is_token_character) && !is_secret_name(name) && !is_shell_flag(name);
    let assignment = value.split_once('=').filter(|(_, rest)| levels > 0 && !rest.trim_matches('=').is_empty());
    match (assignment, value.split_once(": ")) {
        (Some((inner, rest)), _) if is_name(inner) && (inner.starts_with('-') || !rest.contains([' ', ';'])) => {
            format!("{}={}", redact_value(name, inner), redact_nested(inner, rest, levels - 1))
        }
        (_, Some((header, rest))) if is_name(header) => format!("{header}: {}", redact_value(header, rest)),
        _ => redact_value(name, value),
    }
}

/// A line of a config, in which a flag and its value, or a name and its value, are strings of their own.
pub fn redact_quoted(line: &str) -> String {
    let mut name = "";
    let parts = line.split('"').enumerate().map(|(index, part)| match index % 2 {
        1 => redact_setting(std::mem::replace(&mut name, part), part),
        _ => part.to_owned(),
    });
    redact(&parts.collect::<Vec<_>>().join("\"")).into_owned()
}

fn redact_value(name: &str, value: &str) -> String {
    let is_named = is_secret_name(name) && !value.starts_with("--");
    if let Some((variable, default)) = value.strip_suffix('}').and_then(|open| open.split_once(":-"))
        && variable.starts_with("${")
        && (is_named || is_secret_name(variable))
        && !is_harmless(default)
        && !default.contains(['}', '`', '('])
    {
        return format!("{variable}:-{REDACTED}}}");
    } else if let Some(credential) = value.strip_prefix("Bearer ").filter(|_| is_named) {
        return format!("Bearer {}", if is_harmless(credential) { credential } else { REDACTED });
    } else if is_named && (!is_harmless(value) || value.starts_with("{\"")) {
        return REDACTED.to_owned();
    }
    let (value, name) = (redact(value), name.to_ascii_lowercase());
    // A commit or a digest is as random as a key, and says what runs.
    let names_code =
        ["rev", "ref", "commit", "sha", "hash", "digest", "version"].iter().any(|word| name.contains(word));
    let is_commit =
        |word: &str| word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit()) && value.contains("git");
    let is_url = value.starts_with("http");
    let hide = |part: &str| {
        let bare = if is_url { part.trim_end_matches(['/', '?', '&', '=']) } else { part };
        if looks_random(bare) && !names_code && !is_commit(bare) {
            part.replacen(bare, REDACTED, 1)
        } else {
            part.to_owned()
        }
    };
    value.split_inclusive(|character| is_url && "/?&=".contains(character)).map(hide).collect()
}

/// A long run of letters and digits that alternate more than they do in any name.
fn looks_random(word: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let letters: Vec<_> = word.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let turns = letters.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count();
    word.len() >= 20
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+=/".contains(&byte))
        && !word.starts_with(['/', '-'])
        && letters.iter().filter(|byte| byte.is_ascii_digit()).count() >= 2
        && turns * 4 > letters.len()
}
