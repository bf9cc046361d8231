//! The secret parts of a URL. Its host is never one.

use std::ops::Range;

use super::forms::{is_code_file, is_hex, is_mixed_case_token, is_placeholder, is_plain, looks_random, looks_secret};
use super::names::{NameKind, is_id_name, name_kind};
use super::{REDACTED, end_of, is_among_in_any_case, runs};

/// In a host or a path, these say that knowing the URL is all that it takes to use it.
const CAPABILITIES: &str = "hook hooks webhook webhooks webhookb2 incomingwebhook trigger triggers ping notify push \
                            mcp sse key keys token tokens secret reset invite magic";
/// The segment after one of these names a document or a revision.
const COLLECTIONS: &str = "d e u document documents doc docs file files folder folders page pages item items design \
                           board boards project projects user users issue issues message messages thread threads \
                           record records customers playlist track album channel address tx commit commits blob tree raw";

/// `start` is just after the `://`.
pub(super) fn password(text: &str, start: usize) -> Option<Range<usize>> {
    const LONGEST: usize = 500;
    let near = &text[..text.floor_char_boundary(start + LONGEST)];
    let url = &text[start..end_of(near, start, |c| !c.is_whitespace() && !"\"'`".contains(c))];
    let colon = url.find([':', '/']).filter(|at| url[*at..].starts_with(':'))?;
    let authority = url.split('/').next()?;
    // People leave a slash in a password unescaped, and only a port has one after nothing but digits.
    let has_port = authority[colon + 1..].bytes().all(|byte| byte.is_ascii_digit());
    let end = authority.rfind('@').or_else(|| url.find('@').filter(|_| !has_port))?;
    let end = end + rest_of_password(&text[..start], &url[end..]).unwrap_or(0);
    let password = url.get(colon + 1..end)?;
    (!is_placeholder(password) && !password.contains("$(")).then_some(start + colon + 1..start + end)
}

/// How much of `@ss/word@host` still belongs to a password with an unescaped `@` and `/`. Where the first part could
/// be a host on the internet it is taken for one, so that no URL can hide its real host.
fn rest_of_password(scheme: &str, rest: &str) -> Option<usize> {
    let rest = rest.split(['?', '#', ';', '|', '&']).next()?;
    let (host, path) = rest[1..].split_once('/')?;
    let scheme = scheme.trim_end_matches("://").rsplit(|c: char| !c.is_ascii_alphabetic()).next()?;
    let could_be_host =
        host.starts_with(|c: char| c.is_ascii_digit()) || host.contains(['.', ':', '%']) || !host.is_ascii();
    let is_web = is_among_in_any_case("http https ws wss", scheme);
    rest.rfind('@').filter(|_| !is_web && !could_be_host && path.contains('@'))
}

/// Where the URL that goes on at `start` ends.
pub(super) fn end(text: &str, start: usize) -> usize {
    end_of(text, start, |c| !c.is_whitespace() && !"\"'`|;,()".contains(c))
}

/// The host of the URL that goes on at `start`, just after its `://`, with its port.
pub(super) fn host(text: &str, start: usize) -> Range<usize> {
    let start = password(text, start).map_or(start, |password| password.end + 1);
    let end = end_of(text, start, |c| !c.is_whitespace() && !"/?#\\\"'`|;&()".contains(c));
    text[start..end].rfind('@').map_or(start, |at| start + at + 1)..end
}

/// What is probably secret in a URL beside its password: a token as its user, in its path or in its query.
/// `url` is the part after the `://`.
pub(super) fn likely_parts(text: &str, scheme: &str, url: Range<usize>) -> Vec<Range<usize>> {
    let host = host(text, url.start);
    let user = url.start..end_of(&text[..host.start], url.start, |c| !":@".contains(c));
    let name = &text[user.clone()];
    // A user with a dot could be the host that the reader is meant to take it for.
    let is_token = name.len() >= 16 && looks_secret(name) && !name.contains(['.', '%', '$', '{', '/']);
    let mut found = Vec::from_iter(is_token.then_some(user));
    let rest = host.end..end(text, host.end);
    let query = text[rest.clone()].find(['?', '#']).map_or(rest.end, |at| rest.start + at);
    if !is_among_in_any_case("file s3 gs", scheme) {
        found.extend(in_path(text, &text[host], rest.start..query));
    }
    for pair in runs(text, query..rest.end, |c| !"?#&".contains(c)) {
        let (name, value) = text[pair.clone()].split_once('=').unwrap_or(("", &text[pair.clone()]));
        let value = pair.end - value.len()..pair.end;
        if !name.is_empty()
            && name_kind(name).covers(&text[value.clone()])
            && !text[value.clone()].contains(['$', '{', '>'])
        {
            found.push(value);
        } else if !is_id_name(name) {
            // A commit follows a `#`, and a URL within the query keeps its host.
            let is_secret = |part: &str| is_random(part) && !(is_hex(part) && (name.is_empty() || part.len() == 40));
            found.extend(parts(text, value).filter(|part| is_secret(&text[part.clone()])));
        }
    }
    found
}

/// The tokens in the path of a URL of this host.
pub(super) fn in_path(text: &str, host: &str, path: Range<usize>) -> Vec<Range<usize>> {
    // Such a path says what runs.
    if is_code_file(&text[path.clone()]) {
        return Vec::new();
    }
    let has_word = |name: &str| name.split(['.', '-', '_', ':']).any(|word| is_among_in_any_case(CAPABILITIES, word));
    let is_repository = host.split('.').any(|label| label.starts_with("git") || label == "bitbucket");
    let is_hook_host = host.starts_with("hooks.") || host.starts_with("hook.");
    let segments: Vec<_> = runs(text, path, |c| c != '/' && c != '\\').collect();
    let (mut found, mut is_capability, mut previous) = (Vec::new(), has_word(host), "");
    for (index, segment) in segments.iter().enumerate() {
        let (name, is_last) = (&text[segment.clone()], index + 1 == segments.len());
        let is_id = is_among_in_any_case(COLLECTIONS, previous) || (is_repository && !is_capability);
        let follows_version = previous.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
        let is_secret = |part: &str| match part.len() {
            _ if is_id || part == REDACTED.trim_matches(['<', '>']) => false,
            40 if is_repository && is_hex(part) => false,
            // Slack's ids of a workspace and a hook say where a message goes.
            ..=12 if !is_last && !part.contains(char::is_lowercase) => false,
            // Zapier's codes are short, and some have only letters.
            5.. if is_hook_host && is_last && index >= 3 => true,
            _ if is_capability && !is_repository && part.len() >= 8 && !is_plain(part) => {
                has_mixed_classes(part) || is_random(part)
            }
            // A title with an id at its end, or an id alone.
            _ if part.rsplit('-').next().is_some_and(|end| end.len() >= 12 && is_hex(end)) => {
                follows_version && is_random(part)
            }
            _ => is_random(part),
        };
        if !name.contains(['$', '{', '\0']) {
            found.extend(parts(text, segment.clone()).filter(|part| is_secret(&text[part.clone()])));
        }
        is_capability |= has_word(name) || name_kind(name) == NameKind::Secret;
        previous = name;
    }
    found
}

/// A value's stretches between dots, colons and percent escapes.
fn parts(text: &str, value: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let stretches = runs(text, value, |c| c.is_ascii_alphanumeric() || "_-+=".contains(c));
    stretches.map(|part| if text[..part.start].ends_with('%') { part.end.min(part.start + 2)..part.end } else { part })
}

/// Also random where it has too few digits for [`looks_random`], or begins with a dash.
fn is_random(part: &str) -> bool {
    let is_one_word = part.len() >= 20 && part.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_long_token = looks_random(part.trim_start_matches('-'))
        || (is_one_word && has_mixed_classes(part) && part.contains(char::is_uppercase));
    (is_long_token && !is_plain(part)) || is_mixed_case_token(part)
}

/// More than a name with a number at its end, as `server2024`.
fn has_mixed_classes(part: &str) -> bool {
    part.split(['-', '_']).any(|word| !is_plain(word.trim_end_matches(|c: char| c.is_ascii_digit())))
}
