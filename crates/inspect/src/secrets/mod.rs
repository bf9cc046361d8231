//! Finds credentials in text, in one pass and with nothing to compile first.

mod names;
mod settings;
mod values;

use std::borrow::Cow;
use std::ops::Range;

pub use names::is_secret_name;
use names::{is_harmless, is_placeholder};
use rugstop_contract::text::replace_ranges;
pub use settings::{is_shell_flag, redact_quoted, redact_setting};
pub(crate) use values::redact_logged_text;
pub use values::{redact_for_review, redact_json, redact_strings};

pub const REDACTED: &str = "<redacted>";
const MIN_NAMED_SECRET: usize = 6;
const KEY_OPENING: &str = "-----BEGIN";

/// Token formats: what each is, its prefixes, and the least length of what follows the prefix.
const TOKENS: [(&str, &[&str], usize); 16] = [
    ("GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 20),
    ("GitLab token", &["glpat-", "gldt-", "glrt-"], 20),
    ("API key", &["sk-", "gsk_", "pplx-", "tvly-", "xai-", "r8_"], 20),
    ("Stripe key", &["sk_live_", "sk_test_", "rk_live_", "whsec_"], 16),
    ("Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxc-", "xoxd-", "xapp-"], 16),
    ("AWS access key", &["AKIA", "ASIA"], 16),
    ("Google credential", &["AIza", "GOCSPX-", "ya29."], 28),
    ("npm token", &["npm_"], 36),
    ("PyPI token", &["pypi-AgE"], 40),
    ("Hugging Face token", &["hf_"], 30),
    ("Notion token", &["ntn_", "secret_"], 40),
    ("Linear key", &["lin_api_"], 30),
    ("Supabase token", &["sbp_", "sb_secret_"], 24),
    ("SendGrid key", &["SG."], 60),
    ("Figma token", &["figd_"], 30),
    ("JSON Web Token", &["eyJ"], 60),
];

pub(crate) fn prefixes() -> impl Iterator<Item = &'static str> {
    TOKENS.iter().flat_map(|(_, prefixes, _)| prefixes.iter().copied())
}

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
        (is_labelled && !self.has_known_form()) || is_only_json || names::is_sample(value, self.has_known_form())
    }
}

/// The secrets in `text`, in order and without overlaps.
pub fn find(text: &str) -> Vec<Secret> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(offset) = text[at..].find(is_token_character) {
        let start = at + offset;
        let end = end_of(text, start, is_token_character);
        let secret = secret_at(text, start..end);
        at = secret.as_ref().map_or(end, |secret| secret.range.end);
        found.extend(secret);
    }
    found
}

pub fn redact(text: &str) -> Cow<'_, str> {
    replace_ranges(text, ranges(text), REDACTED)
}

fn ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    find(text).into_iter().map(|secret| secret.range)
}

/// The secret that this word is or announces.
fn secret_at(text: &str, word: Range<usize>) -> Option<Secret> {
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
        return url_password(text, word.end + 3).map(|range| Secret { kind: "password in a URL", range });
    }
    if let Some(range) = password_of_program(text, word.clone()) {
        return (!is_placeholder(&text[range.clone()])).then_some(Secret { kind: "password", range });
    }
    let is_flag = token.starts_with("--");
    let value = match rest.strip_prefix(['"', '\'']).unwrap_or(rest) {
        rest if matches!(token, "Bearer" | "Basic") => rest.strip_prefix(' ')?,
        rest if is_flag && rest.starts_with(' ') => rest,
        rest => rest.strip_prefix(['=', ':'])?,
    };
    if !(matches!(token, "Bearer" | "Basic") || is_secret_name(token)) {
        return None;
    }
    let range = value_at(text, text.len() - value.len());
    let value = &text[range.clone()];
    // After "token:" a sentence goes on with a plain word, and a header with its scheme.
    let is_word = value.trim_end_matches('.').chars().skip(1).all(|c| c.is_ascii_lowercase());
    let is_prose = !rest.starts_with('=') && (value.contains(' ') || (is_word && !text[..range.start].ends_with('"')));
    let kind = value.split(|c| !is_token_character(c)).next().and_then(token_kind).unwrap_or("credential");
    (value.len() >= MIN_NAMED_SECRET && !is_prose && !is_harmless(value)).then_some(Secret { kind, range })
}

/// From the [`KEY_OPENING`] at `start` through the key's last line, or else through the whole text.
fn private_key_at(text: &str, start: usize) -> Option<Range<usize>> {
    let after = start + KEY_OPENING.len();
    let rest = &text[after..];
    let through_line = |offset| end_of(text, after + offset, |character| !matches!(character, '\n' | '"'));
    let is_private = rest.get(..40).unwrap_or(rest).contains("PRIVATE KEY");
    is_private.then(|| start..rest.find("-----END").map_or(text.len(), through_line))
}

/// The word or quoted string from here on. It ends before anything that a shell would run, which must stay in sight.
fn value_at(text: &str, at: usize) -> Range<usize> {
    const LONGEST_QUOTED: usize = 200;
    const LONGEST: usize = 4096;
    let start = text.len() - text[at..].trim_start_matches([' ', '"', '\'']).len();
    let near = &text[start..text.floor_char_boundary(start + LONGEST_QUOTED)];
    let text = &text[..text.floor_char_boundary(start + LONGEST)];
    let quote = text[at..start].chars().next_back().filter(|character| *character != ' ');
    let closed = quote.and_then(|quote| near.find([quote, '\n']).filter(|end| near[*end..].starts_with(quote)));
    let end = closed
        .map_or_else(|| end_of(text, start, |c| !c.is_whitespace() && !"\"'&,;|<>".contains(c)), |end| start + end);
    let runs = ["`", "$(", "${"].iter().filter_map(|opening| text[start..end].find(opening)).min();
    start..runs.map_or(end, |length| start + length)
}

/// `curl -u user:PASSWORD`, `mysql -pPASSWORD` and `sshpass -p PASSWORD`.
fn password_of_program(text: &str, flag: Range<usize>) -> Option<Range<usize>> {
    let follows =
        |program: &str| text[text.floor_char_boundary(flag.start.saturating_sub(200))..flag.start].contains(program);
    match &text[flag.clone()] {
        "-u" | "--user" if follows("curl") => {
            let pair = value_at(text, flag.end);
            Some(pair.start + text[pair.clone()].find(':')? + 1..pair.end)
        }
        token if !token.starts_with("-p") => None,
        _ if follows("sshpass") => Some(value_at(text, flag.start + 2)),
        _ if text[flag.start + 2..].starts_with(' ') => None,
        _ => {
            (follows("mysql ") || follows("mysqldump ") || follows("mariadb ")).then(|| value_at(text, flag.start + 2))
        }
    }
}

fn token_kind(token: &str) -> Option<&'static str> {
    if token.len() < 20 {
        return None;
    }
    // Random text has digits or capitals, where a name such as `sk-learn-examples-for-everyone` has none.
    let is_random = |body: &str| body.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    let fits =
        |prefix: &&str, length| token.strip_prefix(prefix).is_some_and(|body| body.len() >= length && is_random(body));
    TOKENS
        .iter()
        .find(|(_, prefixes, length)| prefixes.iter().any(|prefix| fits(prefix, *length)))
        .map(|(kind, ..)| *kind)
}

fn url_password(text: &str, start: usize) -> Option<Range<usize>> {
    const LONGEST: usize = 500;
    let near = &text[..text.floor_char_boundary(start + LONGEST)];
    let url = &text[start..end_of(near, start, |c| !c.is_whitespace() && !"\"'`".contains(c))];
    let colon = url.find([':', '/']).filter(|at| url[*at..].starts_with(':'))?;
    let authority = url.split('/').next()?;
    // People leave a slash in a password unescaped, and only a port has one after nothing but digits.
    let has_port = authority[colon + 1..].bytes().all(|byte| byte.is_ascii_digit());
    let end = authority.rfind('@').or_else(|| url.find('@').filter(|_| !has_port))?;
    let password = url.get(colon + 1..end)?;
    (!is_placeholder(password) && !password.contains("$(")).then_some(start + colon + 1..start + end)
}

fn is_token_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.')
}

fn end_of(text: &str, start: usize, continues: impl Fn(char) -> bool) -> usize {
    text[start..].find(|character| !continues(character)).map_or(text.len(), |length| start + length)
}
