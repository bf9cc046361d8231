//! Which names announce a secret, and which values are none whatever their name.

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
const LAST_WORDS: [&str; 8] = ["key", "pat", "pass", "pw", "pwd", "auth", "sig", "dsn"];
/// These announce one anywhere in a name, as in `API_KEY_PROD`.
const INNER: [&str; 6] = ["_token_", "_secret_", "_password_", "_apikey_", "_api_key_", "_access_key_"];
/// Unless its last word says that the value is only about the secret.
const ABOUT: &str = "file path dir url uri endpoint id name type kind mode method format header prefix env var limit count \
                     max min length size budget usage ttl timeout expiry lifetime store storage scope scopes source region";
/// Ids and cursors. A `primary_key` is not among them, as Azure calls its credentials so.
const IDS: &str = "issuekey projectkey spacekey objectkey cachekey sortkey foreignkey partitionkey idempotencykey \
                   publickey pagetoken nextpagetoken nexttoken continuationtoken nextcontinuationtoken";
const MODES: &str = "true false null yes no on off 0 1 none auto oauth oauth2 basic bearer token required optional \
                     enabled disabled default string";
const FILE_ENDINGS: [&str; 8] = [".json", ".pem", ".key", ".p12", ".txt", ".env", ".yaml", ".toml"];

/// Whether a variable, flag, header or field of this name holds a credential: `GITHUB_TOKEN`, `--apiKey`.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.trim_end_matches(|character: char| !character.is_ascii_alphabetic());
    // The shell's `PWD` is a folder.
    if name == "PWD" {
        return false;
    }
    let name = format!("_{}", name.to_ascii_lowercase().replace(['-', '.'], "_"));
    let last_word = name.rsplit('_').next().unwrap_or_default();
    ENDINGS.iter().any(|ending| last_word.ends_with(ending))
        || LAST_WORDS.contains(&last_word)
        || (INNER.iter().any(|inner| name.contains(inner)) && !ABOUT.split(' ').any(|word| word == last_word))
}

/// Whether a value only stands for a secret, as `${TOKEN}` and `<your key>` do.
pub(super) fn is_placeholder(value: &str) -> bool {
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    let pairs = [("${", '}'), ("{", '}'), ("<", '>'), ("%", '%')];
    value.is_empty()
        || value.strip_prefix('$').is_some_and(is_name)
        || pairs.iter().any(|(open, close)| value.strip_prefix(open).is_some_and(|rest| rest.ends_with(*close)))
}

/// A placeholder, a mode or the file that has the secret: these say what runs, and give nothing away.
pub(super) fn is_harmless(value: &str) -> bool {
    is_placeholder(value)
        || MODES.split(' ').any(|mode| mode.eq_ignore_ascii_case(value))
        || ["./", "~/", "/run/"].iter().any(|start| value.starts_with(start))
        || FILE_ENDINGS.iter().any(|ending| value.ends_with(ending))
}

pub(super) fn is_from_vault(value: &str) -> bool {
    value.strip_prefix("{{VAULT:").and_then(|rest| rest.strip_suffix("}}")).is_some_and(|name| !name.contains('}'))
}

pub(super) fn is_also_a_word(name: &str) -> bool {
    LAST_WORDS.iter().any(|word| word.eq_ignore_ascii_case(name))
}

/// Whether a name that can announce a secret mostly does not, as `key`, `issue_key` and `nextPageToken`.
pub(super) fn is_often_ordinary(name: &str) -> bool {
    let joined = name.to_ascii_lowercase().replace(['_', '-'], "");
    is_also_a_word(name) || IDS.split(' ').any(|id| id == joined)
}

pub(super) fn is_sample(value: &str, has_known_form: bool) -> bool {
    const MARKS: &str = "example your xxx ... *** placeholder redacted dummy sample _here -here [password] | ::";
    const WORDS: &str = "password pass passwd pwd secret token postgres user test changeme mypassword root admin guest";
    let lower = value.to_ascii_lowercase();
    // `config.token`, `get_key()` and `API_KEY` name a secret, where a real one mixes its letters with digits.
    let is_code = value.starts_with(':')
        || value.contains(['(', '[', '{', '$']) && !value.contains(|c: char| c.is_ascii_digit())
        || value.contains(['.', '_'])
            && value.bytes().all(|byte| byte.is_ascii_alphabetic() || b"._!?)}".contains(&byte));
    MARKS.split(' ').any(|mark| lower.contains(mark))
        || WORDS.split(' ').any(|word| lower == word)
        || (is_code && !has_known_form)
}
