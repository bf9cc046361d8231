//! Finds secrets in text by their form or their name, in one pass and with nothing to compile first.

use std::ops::Range;

use super::commands::could_be_command;
use super::forms::{self, is_harmless, is_placeholder, looks_like_password, looks_secret, token_kind};
use super::names::{self, Ids, NameKind, has_secret_word, name_kind};
use super::{REDACTED, end_of, is_among_in_any_case, is_token_character, urls};

pub(super) const MIN_NAMED_SECRET: usize = 6;
pub(super) const KEY_OPENING: &str = "-----BEGIN";
/// The kind of what is hidden to be safe, but is too doubtful to report.
const LIKELY: &str = "likely secret";
/// What stands before the credential in an `Authorization` header.
pub(super) const SCHEMES: &str = "bearer basic token bot apikey api-key key oauth digest ssws negotiate";
/// Programs that take a password after a short flag.
const PASSWORD_FLAGS: [(&str, &[&str]); 4] = [
    ("-p", &[" login", "mongo", "security ", "7z "]),
    ("-P", &["sqlcmd", "bcp ", "zip ", "mosquitto", "ipmitool"]),
    ("-a", &["redis-cli", "valkey-cli"]),
    ("-w", &["ldap", "security "]),
];

/// A secret in a text.
pub struct Secret {
    pub kind: &'static str,
    pub range: Range<usize>,
}

impl Secret {
    /// Whether its own form shows it, and not only the name before it.
    pub fn has_known_form(&self) -> bool {
        !matches!(self.kind, "credential" | "password")
    }

    /// Whether it reads as documentation's stand-in for a secret, or as code that fetches one.
    pub fn is_sample(&self, text: &str) -> bool {
        let (before, value) = (&text[..self.range.start], &text[self.range.clone()]);
        // `PASS: done` and `Key: Value` are labels.
        let label = before
            .trim_end_matches(' ')
            .strip_suffix(':')
            .and_then(|rest| rest.rsplit(|c| !is_token_character(c)).next());
        let is_labelled = label.is_some_and(names::is_also_a_word)
            && !(value.is_ascii() && value.contains(|c: char| c.is_ascii_digit()));
        // Any JSON in base64 begins as a token does.
        let is_only_json = value.starts_with("eyJ") && !value.trim_end_matches('.').contains('.');
        (is_labelled && !self.has_known_form()) || is_only_json || forms::is_sample(value, self.has_known_form())
    }
}

/// The secrets in `text` that are sure enough to report, in order and without overlaps.
pub fn find(text: &str) -> Vec<Secret> {
    scan(text, Ids::Shown).into_iter().filter(|secret| secret.kind != LIKELY).collect()
}

/// All that is to be hidden, in any order.
pub(super) fn ranges(text: &str, ids: Ids) -> impl Iterator<Item = Range<usize>> + use<> {
    scan(text, ids).into_iter().map(|secret| secret.range)
}

fn scan(text: &str, ids: Ids) -> Vec<Secret> {
    const MAX_CHAINED: usize = 16;
    const CROWDED_VALUE: usize = 100;
    let (mut found, mut chained) = (Vec::new(), 0);
    // A sure secret may lie within a likely one, so only the search for more of the same skips past that.
    let (mut at, mut url_end, mut likely_end) = (0, 0, 0);
    while let Some(offset) = text[at..].find(is_token_character) {
        let word = at + offset..end_of(text, at + offset, is_token_character);
        let (token, rest) = (&text[word.clone()], &text[word.end..]);
        let mut likely = Vec::new();
        if word.start >= url_end && rest.starts_with("://") {
            url_end = urls::end(text, word.end);
            likely = urls::likely_parts(text, token, word.end + 3..url_end);
        } else if word.start >= url_end && rest.starts_with('/') && (token.starts_with("hooks.") || token == "webhooks")
        {
            url_end = urls::end(text, word.end);
            likely = urls::in_path(text, token, word.end..url_end);
        }
        let is_name = rest.starts_with(['=', ':']);
        chained = usize::from(is_name) + if text[at..word.start].contains(ends_value) { 0 } else { chained };
        // In `a=b=c=…` each name has all the rest as its value, and reading that again and again would take long.
        let is_crowded = is_name && chained > MAX_CHAINED;
        let near = if is_crowded { &text[..text.floor_char_boundary(word.end + CROWDED_VALUE)] } else { text };
        let secret = secret_at(near, word.clone(), ids);
        let is_only_scheme = |secret: &Secret| is_among_in_any_case(SCHEMES, &text[secret.range.clone()]);
        if secret.as_ref().is_none_or(is_only_scheme)
            && word.start >= likely_end
            && let Some(range) = likely_at(near, word.clone())
        {
            likely_end = range.end;
            likely.push(range);
        }
        at = secret.as_ref().map_or(word.end, |secret| secret.range.end.max(word.end));
        found.extend(likely.into_iter().map(|range| Secret { kind: LIKELY, range }).chain(secret));
    }
    found
}

/// The secret that this word is, or that follows it as its value.
fn secret_at(text: &str, word: Range<usize>, ids: Ids) -> Option<Secret> {
    let (token, rest) = (&text[word.clone()], &text[word.end..]);
    if let Some(kind) = token_kind(token) {
        return Some(Secret { kind, range: word });
    }
    if token == KEY_OPENING
        && let Some(range) = private_key_at(text, word.start)
    {
        return Some(Secret { kind: "private key", range });
    }
    if rest.starts_with("://") {
        return urls::password(text, word.end + 3).map(|range| Secret { kind: "password in a URL", range });
    }
    if let Some(range) = password_of_program(text, word.clone()) {
        return (!is_placeholder(&text[range.clone()])).then_some(Secret { kind: "password", range });
    }
    let is_scheme = matches!(token, "Bearer" | "Basic");
    let value = match rest.strip_prefix(['"', '\'']).unwrap_or(rest) {
        rest if is_scheme => rest.strip_prefix(' ')?,
        rest if token.starts_with("--") && rest.starts_with(' ') => rest,
        rest => rest.strip_prefix(['=', ':'])?,
    };
    let (has_secret_word, name_kind) = (has_secret_word(token), name_kind(token));
    if !(is_scheme || has_secret_word || name_kind == NameKind::Secret)
        || (name_kind == NameKind::Id && ids == Ids::Shown)
    {
        return None;
    }
    let range = value_at(text, text.len() - value.len());
    let value = &text[range.clone()];
    let is_named = is_scheme
        || (has_secret_word && (ids == Ids::Hidden || name_kind == NameKind::Secret))
        || name_kind.covers(value);
    // After "token:" a sentence goes on with a plain word, and a header with its scheme.
    let is_word = value.trim_end_matches('.').chars().skip(1).all(|c| c.is_ascii_lowercase());
    let is_prose = !rest.starts_with('=') && (value.contains(' ') || (is_word && !text[..range.start].ends_with('"')));
    let kind = value.split(|c| !is_token_character(c)).next().and_then(token_kind).unwrap_or("credential");
    let whole = with_more_cookies(text, word, range.clone());
    (is_named && value.len() >= MIN_NAMED_SECRET && !is_prose && (whole != range || !is_harmless(value)))
        .then_some(Secret { kind, range: whole })
}

/// A probable secret after this word, where the name, the syntax or the value leaves some doubt.
fn likely_at(text: &str, word: Range<usize>) -> Option<Range<usize>> {
    let (token, rest) = (&text[word.clone()], &text[word.end..]);
    if let Some(range) = rest.starts_with([':', '/']).then(|| after_account(text, word.clone())).flatten() {
        return Some(range);
    }
    if let Some((_, programs)) = PASSWORD_FLAGS.iter().find(|(flag, _)| *flag == token) {
        let range =
            programs.iter().any(|program| follows(text, word.start, program)).then(|| value_at(text, word.end))?;
        return looks_secret(&text[range.clone()]).then_some(range);
    }
    // JSON within a string has backslashes before its quotes.
    let after_name = rest.trim_start_matches('\\').trim_start_matches(['"', '\'', ']', ' ', '\t']);
    let is_tag = text[..word.start].ends_with('<') && rest.starts_with('>');
    let assigned =
        ["=>", ":=", "=", ":"].iter().find_map(|sign| after_name.strip_prefix(sign)).or(is_tag.then(|| &rest[1..]));
    let value = assigned.or_else(|| {
        rest.starts_with(' ')
            .then(|| ["is ", "BY ", "by "].iter().find_map(|verb| after_name.strip_prefix(verb)).unwrap_or(rest))
    })?;
    // Most words of a text end here, before the costlier look at their name.
    let first = value.trim_start_matches([' ', '\t', '\\']);
    let is_quoted = first.starts_with(['"', '\'']) || first.starts_with("$'");
    if rest.starts_with("://")
        || (assigned.is_none()
            && !is_quoted
            && first.chars().take(40).take_while(|c| *c != ' ').all(char::is_lowercase))
    {
        return None;
    }
    let name_kind =
        if is_among_in_any_case("identified bearer", token) { NameKind::Doubtful } else { name_kind(token) };
    if matches!(name_kind, NameKind::Ordinary | NameKind::Id) {
        return None;
    }
    let mut range = value_at(text, text.len() - first.len());
    if let Some((scheme, _)) = text[range.start..text.floor_char_boundary(range.start + 12)].split_once(' ')
        && (is_among_in_any_case(SCHEMES, scheme)
            || (scheme == REDACTED && token.eq_ignore_ascii_case("authorization")))
    {
        range = value_at(text, range.start + scheme.len());
    }
    let value = &text[range.clone()];
    let is_password =
        name_kind == NameKind::Secret && (names::is_password_name(token) || token.eq_ignore_ascii_case("cookie"));
    let is_secret = match assigned {
        _ if value.starts_with(['-', '=', '{', '[']) && !is_quoted => false,
        Some(_) if is_password && (is_quoted || is_tag || rest.starts_with('=') || value.contains('=')) => {
            value.len() >= 3 && name_kind.covers(value)
        }
        Some(_) if is_quoted && name_kind == NameKind::Secret => {
            value.len() >= MIN_NAMED_SECRET && name_kind.covers(value)
        }
        Some(_) => looks_secret(value) && (is_quoted || !value.contains(['(', '['])),
        None if is_quoted && (is_password || token.eq_ignore_ascii_case("identified")) => {
            NameKind::Secret.covers(value)
                && text[range.end..].starts_with(['"', '\''])
                && (!value.contains(' ') || token.starts_with('-'))
        }
        None if token.starts_with('-') || is_password => looks_secret(value),
        None => looks_like_password(value),
    };
    is_secret.then(|| with_more_cookies(text, word, range))
}

/// The secret after an account's name: Telegram's `123456789:TOKEN`, and `ada:PASSWORD@host` without a scheme.
fn after_account(text: &str, account: Range<usize>) -> Option<Range<usize>> {
    const LONGEST: usize = 200;
    let (name, start) = (&text[account.clone()], account.end + 1);
    let near = &text[..text.floor_char_boundary(start + LONGEST)];
    let has_colon = text[account.end..].starts_with(':');
    let number = name.strip_prefix("bot").unwrap_or(name);
    if has_colon && number.len() >= 5 && number.bytes().all(|byte| byte.is_ascii_digit()) {
        let token = start..end_of(near, start, is_token_character);
        return (token.len() >= 20 && looks_secret(&text[token.clone()])).then_some(token);
    }
    // Oracle's way is `thin:ada/PASSWORD@host`.
    if !(has_colon || text[..account.start].ends_with("thin:")) || is_among_in_any_case("mailto npm jsr", name) {
        return None;
    }
    let rest = &text[start..end_of(near, start, |c| !c.is_whitespace() && !"\"'`/$<".contains(c))];
    let (password, host) = rest.rsplit_once('@')?;
    let is_sure = !has_colon || host.starts_with("tcp(") || host.starts_with("unix(");
    let is_likely = looks_like_password(password) && !password.contains(':') && !host.starts_with("sha256");
    ((is_sure && !is_placeholder(password)) || is_likely).then_some(start..start + password.len())
}

/// A `Cookie:` header goes on with `; name=value`.
fn with_more_cookies(text: &str, name: Range<usize>, mut value: Range<usize>) -> Range<usize> {
    let is_header = text[name.clone()].eq_ignore_ascii_case("cookie")
        && text[name.end..].starts_with(':')
        && (name.start == 0 || text[..name.start].ends_with(['"', '\'', '\n']));
    while let Some(rest) = text[value.end..].strip_prefix("; ").filter(|_| is_header) {
        let pair = rest.split(|c: char| c.is_whitespace() || "\"'`$;|&<>".contains(c)).next().unwrap_or_default();
        if !pair.contains('=') {
            break;
        }
        value.end += 2 + pair.len();
    }
    value
}

/// From the [`KEY_OPENING`] at `start` through the key's last line, or else through the whole text.
pub(super) fn private_key_at(text: &str, start: usize) -> Option<Range<usize>> {
    let after = start + KEY_OPENING.len();
    let rest = &text[after..];
    let through_line = |offset| end_of(text, after + offset, |character| !matches!(character, '\n' | '"'));
    let is_private = rest.get(..40).unwrap_or(rest).contains("PRIVATE KEY");
    is_private.then(|| start..rest.find("-----END").map_or(text.len(), through_line))
}

/// The word or quoted string from here on. It ends before anything that a shell would run, which must stay in sight.
pub(super) fn value_at(text: &str, at: usize) -> Range<usize> {
    const LONGEST_QUOTED: usize = 200;
    const LONGEST: usize = 4096;
    let at = if text[at..].starts_with("$'") { at + 1 } else { at };
    let start = text.len() - text[at..].trim_start_matches([' ', '"', '\'']).len();
    let near = &text[start..text.floor_char_boundary(start + LONGEST_QUOTED)];
    let text = &text[..text.floor_char_boundary(start + LONGEST)];
    let quote = text[at..start].chars().next_back().filter(|character| *character != ' ');
    let closed = quote.and_then(|quote| closing_quote(near, quote, text[..at].ends_with('\\')));
    let end = closed.map_or_else(|| end_of_word(text, start), |length| start + length);
    let value = &text[start..end];
    // Between single quotes, an opening that nothing closes is part of a password.
    let is_literal = closed.is_some() && quote == Some('\'');
    let runs = [("`", '`'), ("$(", ')'), ("${", '}')].into_iter().filter_map(|(opening, closing)| {
        value.find(opening).filter(|at| {
            let inner = &value[at + opening.len()..];
            !is_literal || could_be_command(inner.split(closing).next().unwrap_or(inner))
        })
    });
    start..runs.min().map_or(end, |length| start + length)
}

/// Where a quoted string ends on its line. With `is_escaped`, a backslash belongs to each of its own quotes.
fn closing_quote(string: &str, quote: char, is_escaped: bool) -> Option<usize> {
    let mut at = 0;
    loop {
        at += string[at..].find([quote, '\\', '\n'])?;
        let rest = &string[at..];
        // The two ways to have a single quote between single quotes.
        let inner_quote = ["'\\''", "'\"'\"'"].into_iter().find(|spelled| rest.starts_with(spelled));
        at += match rest.as_bytes() {
            [b'\n', ..] => return None,
            [b'\\', b'"', ..] if is_escaped => return Some(at),
            [b'\\', b'"' | b'\\', ..] if quote == '"' => 2,
            [b'\\', ..] => 1,
            _ => match inner_quote {
                Some(spelled) => spelled.len(),
                None => return Some(at),
            },
        };
    }
}

fn ends_value(character: char) -> bool {
    character.is_whitespace() || matches!(character, '"' | '\'' | '&' | ',' | ';' | '|' | '<' | '>')
}

/// A value without quotes goes on after a sign such as `;` where what follows is neither a command nor another field.
fn end_of_word(text: &str, start: usize) -> usize {
    let piece_end = |start| end_of(text, start, |c| !ends_value(c));
    let mut end = if text[start..].starts_with(REDACTED) { start + REDACTED.len() } else { piece_end(start) };
    while end > start && text[end..].starts_with(['&', ',', ';', '|', '<', '>']) {
        let next = &text[end + 1..piece_end(end + 1)];
        if next.len() < 3 || could_be_command(next) || next.contains(':') {
            break;
        }
        end += 1 + next.len();
    }
    end
}

fn follows(text: &str, at: usize, program: &str) -> bool {
    text[text.floor_char_boundary(at.saturating_sub(200))..at].contains(program)
}

/// `curl -u user:PASSWORD`, `mysql -pPASSWORD` and `sshpass -p PASSWORD`.
fn password_of_program(text: &str, flag: Range<usize>) -> Option<Range<usize>> {
    let follows = |program: &str| follows(text, flag.start, program);
    match &text[flag.clone()] {
        "-u" | "--user" | "--proxy-user" if follows("curl") => {
            let pair = value_at(text, flag.end);
            let colon = pair.start + text[pair.clone()].find(':')?;
            // The password alone may be quoted.
            let is_quoted = colon + 1 == pair.end
                && !text[..pair.start].ends_with(['"', '\''])
                && text[pair.end..].starts_with(['"', '\'']);
            Some(if is_quoted { value_at(text, pair.end) } else { colon + 1..pair.end })
        }
        token if !token.starts_with("-p") => None,
        _ if follows("sshpass") => Some(value_at(text, flag.start + 2)),
        _ if text[flag.start + 2..].starts_with(' ') => None,
        _ => ["mysql ", "mysqldump ", "mysqladmin ", "mariadb "]
            .into_iter()
            .any(follows)
            .then(|| value_at(text, flag.start + 2)),
    }
}
