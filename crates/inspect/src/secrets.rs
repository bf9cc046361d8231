//! Finds credentials in text, in one pass and with nothing to compile first.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

pub const REDACTED: &str = "<redacted>";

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

pub struct Secret {
    pub kind: &'static str,
    pub range: Range<usize>,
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
    let secrets = find(text);
    if secrets.is_empty() {
        return text.into();
    }
    let mut redacted = String::new();
    let mut from = 0;
    for Secret { range, .. } in secrets {
        redacted.extend([&text[from..range.start], REDACTED]);
        from = range.end;
    }
    (redacted + &text[from..]).into()
}

/// `value` without the secrets in its strings, and without the members that are named as secrets.
pub fn redact_json(value: &Value) -> Value {
    let member = |(key, member): (&String, &Value)| {
        let is_secret = is_secret_name(key) && !member.is_boolean() && !member.is_null();
        (redact(key).into_owned(), if is_secret { REDACTED.into() } else { redact_json(member) })
    };
    match value {
        Value::String(text) => redact(text).into(),
        Value::Array(items) => items.iter().map(redact_json).collect(),
        Value::Object(members) => members.iter().map(member).collect(),
        _ => value.clone(),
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

/// An argument or a variable's value without what looks secret in it. `name` is the flag before it, or the variable.
pub fn redact_setting(name: &str, value: &str) -> String {
    if let Some((inner, rest)) = value.split_once('=').filter(|(inner, _)| inner.chars().all(is_token_character))
        && !is_secret_name(name)
        && !rest.trim_matches('=').is_empty()
    {
        return format!("{}={}", redact_setting(name, inner), redact_value(inner, rest));
    }
    redact_value(name, value)
}

fn redact_value(name: &str, value: &str) -> String {
    let is_named = is_secret_name(name) && !value.starts_with("--");
    if let Some((variable, _)) =
        value.split_once(":-").filter(|(start, _)| start.starts_with("${") && (is_named || is_secret_name(start)))
        && !value.ends_with(":-}")
    {
        return format!("{variable}:-{REDACTED}}}");
    }
    let is_reference = is_placeholder(value)
        && (!value.starts_with('$') || value[1..].starts_with(['{', '_']) || value == value.to_uppercase());
    if is_named && !is_reference && !value.starts_with("Bearer $") {
        return REDACTED.to_owned();
    }
    let value = redact(value);
    let name = name.to_ascii_lowercase();
    // A commit or a digest is as random as a key, and says what runs.
    if ["rev", "ref", "commit", "sha", "hash", "digest", "version"].iter().any(|word| name.contains(word))
        || value.contains("git")
    {
        return value.into_owned();
    }
    let is_url = value.starts_with("http");
    let parts = value.split_inclusive(|character| is_url && "/?&=".contains(character));
    let hide = |part: &str| {
        let bare = if is_url { part.trim_end_matches(['/', '?', '&', '=']) } else { part };
        if looks_random(bare) { part.replacen(bare, REDACTED, 1) } else { part.to_owned() }
    };
    parts.map(hide).collect()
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

/// Whether a variable, flag, header or field of this name holds a credential: `GITHUB_TOKEN`, `--apiKey`.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 14] = [
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "apikey",
        "credential",
        "credentials",
        "authorization",
        "cookie",
        "accesskey",
        "privatekey",
        "secretkey",
        "signature",
    ];
    const LAST_WORDS: [&str; 7] = ["key", "pat", "pass", "pwd", "auth", "sig", "dsn"];
    let name = name.trim_end_matches(|character: char| !character.is_ascii_alphabetic()).to_ascii_lowercase();
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    // The shell's `PWD` is a folder.
    ENDINGS.iter().any(|ending| last_word.ends_with(ending)) || (LAST_WORDS.contains(&last_word) && name != "pwd")
}

/// Whether a value only stands for a secret, as `${TOKEN}` and `<your key>` do.
pub fn is_placeholder(value: &str) -> bool {
    value.is_empty() || value.starts_with(['$', '{', '<', '%']) || matches!(value, "true" | "false" | "null")
}

/// The secret that this word is or announces.
fn secret_at(text: &str, word: Range<usize>) -> Option<Secret> {
    let (token, rest) = (&text[word.clone()], &text[word.end..]);
    if let Some(kind) = token_kind(token) {
        return Some(Secret { kind, range: word });
    }
    if token == "-----BEGIN" && rest.get(..40).unwrap_or(rest).contains("PRIVATE KEY") {
        let end =
            rest.find("-----END").map_or(text.len(), |end| end_of(text, word.end + end, |c| !matches!(c, '\n' | '"')));
        return Some(Secret { kind: "private key", range: word.start..end });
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
    let start = text.len() - value.trim_start_matches([' ', '"', '\'']).len();
    let range = start..end_of(text, start, |c| !c.is_whitespace() && !"\"'&,;".contains(c));
    let value = &text[range.clone()];
    // After "token:" a sentence goes on with a plain word, and a header with its scheme.
    let is_word = value.trim_end_matches('.').chars().skip(1).all(|c| c.is_ascii_lowercase()) && !rest.starts_with('=');
    (value.len() >= 6 && !is_word && !is_placeholder(value)).then_some(Secret { kind: "credential", range })
}

/// `curl -u user:PASSWORD`, `mysql -pPASSWORD` and `sshpass -p PASSWORD`.
fn password_of_program(text: &str, flag: Range<usize>) -> Option<Range<usize>> {
    let follows =
        |program: &str| text[text.floor_char_boundary(flag.start.saturating_sub(200))..flag.start].contains(program);
    let word_at = |at: usize| {
        let start = text.len() - text[at..].trim_start_matches([' ', '"', '\'']).len();
        start..end_of(text, start, |c| !c.is_whitespace() && !"\"'".contains(c))
    };
    match &text[flag.clone()] {
        "-u" | "--user" if follows("curl") => {
            let pair = word_at(flag.end);
            Some(pair.start + text[pair.clone()].find(':')? + 1..pair.end)
        }
        token if !token.starts_with("-p") => None,
        _ if follows("sshpass") => Some(word_at(flag.start + 2)),
        _ if text[flag.start + 2..].starts_with(' ') => None,
        _ => (follows("mysql ") || follows("mysqldump ") || follows("mariadb ")).then(|| word_at(flag.start + 2)),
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
    let authority = &text[start..end_of(text, start, |c| !c.is_whitespace() && !"/\"'".contains(c))];
    let end = authority.rfind('@')?;
    let colon = authority[..end].find(':')?;
    (!is_placeholder(&authority[colon + 1..end])).then_some(start + colon + 1..start + end)
}

fn is_token_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.')
}

fn end_of(text: &str, start: usize, continues: impl Fn(char) -> bool) -> usize {
    text[start..].find(|character| !continues(character)).map_or(text.len(), |length| start + length)
}
