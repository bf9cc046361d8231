//! What a value's own characters say: that it is a token, a password, or nothing secret at all.

use rugstop_contract::text::words_of_name;

use super::{REDACTED, is_among_in_any_case};
use crate::names::is_common;

const MODES: &str = "true false null yes no on off 0 1 none auto oauth oauth2 basic bearer token required optional \
                     enabled disabled default string";
const FILE_ENDINGS: [&str; 8] = [".json", ".pem", ".key", ".p12", ".txt", ".env", ".yaml", ".toml"];
const CODE_ENDINGS: &str = "py js mjs cjs ts mts cts tsx jsx sh bash zsh rb php pl lua go rs ps1 cmd bat exe jar wasm \
                            tgz gz zip whl git";

/// Token formats: what each is, its prefixes, and the least length of what follows the prefix.
const TOKENS: [(&str, &[&str], usize); 23] = [
    ("GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 20),
    ("GitLab token", &["glpat-", "gldt-", "glrt-"], 20),
    ("API key", &["sk-", "gsk_", "pplx-", "tvly-", "xai-", "r8_", "nvapi-", "pcsk_", "PMAK-"], 20),
    ("Stripe key", &["sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"], 16),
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
    ("Atlassian token", &["ATATT3"], 40),
    ("DigitalOcean token", &["dop_v1_", "doo_v1_"], 40),
    ("Docker token", &["dckr_pat_"], 20),
    ("Grafana token", &["glsa_"], 30),
    ("Sentry token", &["sntrys_", "sntryu_"], 40),
    ("Shopify token", &["shpat_", "shpss_"], 30),
    ("age key", &["AGE-SECRET-KEY-"], 40),
];

pub(crate) fn prefixes() -> impl Iterator<Item = &'static str> {
    TOKENS.iter().flat_map(|(_, prefixes, _)| prefixes.iter().copied())
}

pub(super) fn token_kind(token: &str) -> Option<&'static str> {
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
        || is_among_in_any_case(MODES, value)
        || ["./", "~/", "/run/"].iter().any(|start| value.starts_with(start))
        || FILE_ENDINGS.iter().any(|ending| value.ends_with(ending))
}

pub(super) fn is_from_vault(value: &str) -> bool {
    value.strip_prefix("{{VAULT:").and_then(|rest| rest.strip_suffix("}}")).is_some_and(|name| !name.contains('}'))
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
        || is_among_in_any_case(WORDS, value)
        || (is_code && !has_known_form)
}

/// A file or a folder on any system, or a script. Base64 can begin with a slash too, but not with a word after it.
pub(super) fn is_path(value: &str) -> bool {
    let is_folder = |name: &str| name.len() > 1 && name.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    value == "~"
        || ["./", "../", "~/", ".\\", "<project>"].iter().any(|start| value.starts_with(start))
        || value.get(1..).is_some_and(|rest| rest.starts_with(":\\"))
        || value.strip_prefix('/').and_then(|rest| rest.split('/').next()).is_some_and(is_folder)
        || is_code_file(value)
}

pub(super) fn is_code_file(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| is_among_in_any_case(CODE_ENDINGS, ending))
}

pub(super) fn is_url(value: &str) -> bool {
    let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+:".contains(&byte));
    value.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

/// A commit, a digest or a UUID.
pub(super) fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// How often a digit, a capital or a small letter follows one of another sort, and how many there are of them.
fn class_changes(word: &str) -> (usize, usize) {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let letters: Vec<_> = word.bytes().filter(u8::is_ascii_alphanumeric).collect();
    (letters.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count(), letters.len())
}

/// A long run of letters and digits that alternate more than they do in any name.
pub(super) fn looks_random(word: &str) -> bool {
    word.len() >= 20
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+=/".contains(&byte))
        && !word.starts_with(['/', '-'])
        && word.bytes().filter(u8::is_ascii_digit).count() >= 2
        && matches!(class_changes(word), (class_changes, letters) if class_changes * 4 > letters)
}

/// Whether this is a generated token in mixed case, with or without digits. A name in camel case changes its case as
/// often, but mostly consists of common words.
pub(super) fn is_mixed_case_token(word: &str) -> bool {
    let is_mixed = |part: &str| {
        let (changes, length) = class_changes(part);
        length >= 10 && changes * 4 >= length && part.contains(char::is_uppercase) && part.contains(char::is_lowercase)
    };
    let common_letters = |part: String| {
        let words = part.split(char::is_numeric).filter(|word| word.len() >= 3 && is_common(word));
        words.map(str::len).sum::<usize>()
    };
    word.len() >= 16
        && !word.starts_with('-')
        && word.trim_end_matches('=').bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+".contains(&byte))
        && word.split(['_', '-', '+']).any(is_mixed)
        && words_of_name(word).map(common_letters).sum::<usize>() * 2 < word.len()
}

/// Words and numbers, as in `OPS-12`, `createdAt` and `user:42/profile.v2`.
pub(super) fn is_plain(value: &str) -> bool {
    const LONGEST: usize = 200;
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|character: char| character.is_ascii_digit());
        let is_mixed = letters.contains(char::is_lowercase) && letters.chars().skip(1).any(char::is_uppercase);
        let (class_changes, length) = class_changes(letters);
        letters.is_empty()
            || (letters.chars().all(char::is_alphabetic)
                && word.len() - letters.len() <= 2
                && if is_mixed { class_changes * 5 <= length * 2 } else { length <= 15 })
    };
    value.len() <= LONGEST && value.split(|character| "-_.:/, ".contains(character)).all(is_word)
}

/// What a person or a program would choose as a password or a key, and nobody as a name.
pub(super) fn looks_secret(value: &str) -> bool {
    value.len() >= 8
        && !value.contains(char::is_whitespace)
        && !value.contains('\0')
        && !is_harmless(value)
        && !is_path(value)
        && !is_url(value)
        && (value.contains(REDACTED) || !is_plain(value))
}

/// As [`looks_secret`], where little else speaks for it: it has letters of both cases and digits.
pub(super) fn looks_like_password(value: &str) -> bool {
    looks_secret(value)
        && [char::is_uppercase, char::is_lowercase, char::is_numeric].iter().all(|sort| value.contains(sort))
}
