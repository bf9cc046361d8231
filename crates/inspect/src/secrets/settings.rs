//! Redacts a launch's arguments and variables. The text around a secret is kept, so that a change there still shows.

use super::forms::{is_harmless, is_mixed_case_token, looks_like_password, looks_random, looks_secret};
use super::names::{Ids, has_secret_word, is_id_name, is_revision_name, name_kind};
use super::{REDACTED, finder, is_token_character, redact, without};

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
    let is_name = |word: &str| word.chars().all(is_token_character) && !is_named(name, value) && !is_shell_flag(name);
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

fn is_named(name: &str, value: &str) -> bool {
    has_secret_word(name) || name_kind(name).covers(value) || is_password_after(name, value)
}

fn redact_value(name: &str, value: &str) -> String {
    let is_named = is_named(name, value) && !value.starts_with("--");
    let names_default = |name: &str, default: &str| has_secret_word(name) || name_kind(name).covers(default);
    if let Some((variable, default)) = value.strip_suffix('}').and_then(|open| open.split_once(":-"))
        && variable.starts_with("${")
        && (names_default(name, default) || names_default(variable, default))
        && !is_harmless(default)
        && !default.contains(['}', '`', '('])
    {
        return format!("{variable}:-{REDACTED}}}");
    } else if let Some(credential) = value.strip_prefix("Bearer ").filter(|_| is_named) {
        return format!("Bearer {}", if is_harmless(credential) { credential } else { REDACTED });
    } else if is_named && (!is_harmless(value) || value.starts_with("{\"")) {
        return REDACTED.to_owned();
    } else if let Some((user, _)) = user_and_password(name, value) {
        return format!("{}:{REDACTED}", redact_value("", user));
    } else if is_token_under(name, value) {
        return REDACTED.to_owned();
    }
    let value = without(value, finder::ranges(value, Ids::Hidden));
    // A commit or a digest is as random as a key, and says what runs.
    let is_revision_name = is_revision_name(name);
    let is_commit =
        |word: &str| word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit()) && value.contains("git");
    let is_url = value.starts_with("http");
    let hide = |part: &str| {
        let bare = if is_url { part.trim_end_matches(['/', '?', '&', '=']) } else { part };
        if looks_random(bare) && !is_revision_name && !is_commit(bare) {
            part.replacen(bare, REDACTED, 1)
        } else {
            part.to_owned()
        }
    };
    value.split_inclusive(|character| is_url && "/?&=".contains(character)).map(hide).collect()
}

/// The two parts of `--user NAME:PASSWORD`.
pub(super) fn user_and_password<'a>(flag: &str, value: &'a str) -> Option<(&'a str, &'a str)> {
    let (user, password) = value.split_once(':').filter(|_| matches!(flag, "-u" | "--user"))?;
    (!user.contains("${") && looks_secret(password) && !password.starts_with('/')).then_some((user, password))
}

/// Whether a value is a token by its form, under a name that does not say that it is an id. A custom header, such as
/// `X-Tenant`, often serves as a credential, so only a last word `Id` exempts one.
pub(super) fn is_token_under(name: &str, value: &str) -> bool {
    let is_custom_header = || {
        let name = name.to_ascii_lowercase();
        name.starts_with("x-") && !name.ends_with("-id")
    };
    is_mixed_case_token(value) && (!is_id_name(name) || is_custom_header())
}

/// The flag that each argument may be the value of, or nothing. `--no-auth` takes none.
pub(super) fn flags_of<T: AsRef<str>>(args: &[T]) -> impl Iterator<Item = &str> {
    let is_flag = |word: &str| {
        word.eq_ignore_ascii_case("/c") || (word.starts_with('-') && !word.contains('=') && !word.starts_with("--no-"))
    };
    std::iter::once("").chain(args.iter().map(move |arg| if is_flag(arg.as_ref()) { arg.as_ref() } else { "" }))
}

/// These flags are also those of a port, a package or a tag, so only the value can tell.
pub(super) fn is_password_after(flag: &str, value: &str) -> bool {
    matches!(flag, "-p" | "-P" | "-a" | "-k" | "-w" | "-t")
        && looks_like_password(value)
        && !value.contains(['/', ':', '.', '='])
}
