//! Which names announce a secret, in any case style.

use rugstop_contract::text::words_of_name;

use super::forms::{is_harmless, is_path, is_url, looks_secret};
use super::is_among_in_any_case;

const ENDINGS: &str = "token secret password passwd passphrase apikey credential credentials authorization cookie \
                       accesskey privatekey secretkey signature";
const LAST_WORDS: &str = "key pat pass pw pwd auth sig dsn";
/// These announce one anywhere in a name, as in `API_KEY_PROD`.
const INNER: [&str; 6] = ["_token_", "_secret_", "_password_", "_apikey_", "_api_key_", "_access_key_"];
/// Unless its last word says that the value is only about the secret.
const ABOUT: &str = "file path dir url uri endpoint id name type kind mode method format header prefix env var limit count \
                     max min length size budget usage ttl timeout expiry lifetime store storage scope scopes source region";
/// Last words for a password, whatever its value looks like.
const PASSWORDS: &str = "pass pw pwd password passwd passphrase passcode pword psk mnemonic";
/// Last words for what is a secret in some names and not in others.
const DOUBTFUL: &str =
    "key keys pat auth sig dsn jwt bearer cred creds secrets tokens passwords cookies salt seed otp pin";
/// The words before `key` that leave no doubt.
const SECRET_KEYS: &str = "api access private secret signing encryption master license licence auth admin";
/// The words before `key` that make it an id. `primary` is not among them, as Azure calls its credentials so.
const ID_KEYS: &str = "issue ticket epic parent space object s3 file document item record row column field sort order group \
                       range partition shard foreign unique lookup cache idempotency dedup public pub translation i18n \
                       message label tag meta property flag feature node component short shortcut hot";
const CURSORS: &str = "pagetoken nextpagetoken prevpagetoken previouspagetoken nexttoken continuationtoken \
                       nextcontinuationtoken paginationtoken synctoken nextsynctoken";
/// First words of a switch or a step, as in `useAuth` and `firstPass`.
const SWITCHES: &str = "no skip use require requires enable disable is has with allow first second single multi render";
/// Last words for what a coin is or costs, as in `tokenAddress`, and for other things about a secret.
const ALSO_ABOUT: &str = "address symbol amount contract mint account decimals in out ids names arn ref host server script \
                          command cmd version field policy hint";

/// How strongly a name suggests that its value is a secret.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameKind {
    Ordinary,
    /// An id or a cursor, as `issueKey` and `page_token`.
    Id,
    /// The value decides, as for `stripeKey`.
    Doubtful,
    Secret,
}

/// Whether the value of an `issue_key` is taken for a secret.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ids {
    Shown,
    /// In a launch. Locks hold `<redacted>` there, and a value in its place would read as a change.
    Hidden,
}

/// Whether a variable, flag, header or field of this name can hold a credential: `GITHUB_TOKEN`, `--apiKey`, `dbPass`.
pub fn is_secret_name(name: &str) -> bool {
    has_secret_word(name) || matches!(name_kind(name), NameKind::Doubtful | NameKind::Secret)
}

/// Whether a word for a secret ends the name, or stands between its separators. A launch never shows such a value.
pub(super) fn has_secret_word(name: &str) -> bool {
    let name = name.trim_end_matches(|character: char| !character.is_ascii_alphabetic());
    // The shell's `PWD` is a folder.
    if name == "PWD" {
        return false;
    }
    let name = format!("_{}", name.to_ascii_lowercase().replace(['-', '.'], "_"));
    let last_word = name.rsplit('_').next().unwrap_or_default();
    ENDINGS.split(' ').any(|ending| last_word.ends_with(ending))
        || is_among_in_any_case(LAST_WORDS, last_word)
        || (INNER.iter().any(|inner| name.contains(inner)) && !is_among_in_any_case(ABOUT, last_word))
}

pub(super) fn name_kind(name: &str) -> NameKind {
    const LONGEST: usize = 200;
    let name = name.trim_end_matches(|character: char| !character.is_ascii_alphabetic());
    let words: Vec<_> = words_of_name(&name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST))..]).collect();
    let Some((last, before)) = words.split_last().filter(|_| !matches!(name, "PWD" | "OLDPWD")) else {
        return NameKind::Ordinary;
    };
    // `DBPASS` and `stripekey` are two words too.
    let fused = ["pass", "pwd", "pw", "key"].iter().find_map(|end| Some((last.strip_suffix(end)?, *end)));
    let (qualifier, noun) = match fused {
        Some((start, end)) if !start.is_empty() => (start, end),
        _ => (before.last().map_or("", String::as_str), last.as_str()),
    };
    let is_about = is_among_in_any_case(ABOUT, last) || is_among_in_any_case(ALSO_ABOUT, last);
    let has_inner = || {
        let joined = format!("_{}_", before.join("_"));
        INNER.iter().chain(&["_private_key_", "_pass_", "_key_"]).any(|inner| joined.contains(inner))
    };
    match noun {
        "key" if is_among_in_any_case(ID_KEYS, qualifier) => NameKind::Id,
        _ if is_among_in_any_case(CURSORS, &words.concat()) => NameKind::Id,
        "key" if qualifier == "project" => NameKind::Doubtful,
        _ if before.is_empty() && is_among_in_any_case("key pass auth sig pat", last) => NameKind::Doubtful,
        _ if has_secret_word(name) && !is_about => NameKind::Secret,
        _ if has_secret_word(name) => NameKind::Doubtful,
        _ if before.first().is_some_and(|first| is_among_in_any_case(SWITCHES, first)) => NameKind::Ordinary,
        "pass" if is_among_in_any_case("by com sur over under tres encom low high band", qualifier) => {
            NameKind::Ordinary
        }
        "key" if is_among_in_any_case(SECRET_KEYS, qualifier) => NameKind::Secret,
        _ if is_among_in_any_case(PASSWORDS, noun) => NameKind::Secret,
        _ if is_among_in_any_case(DOUBTFUL, noun) || (!is_about && has_inner()) => NameKind::Doubtful,
        "hash" if qualifier == "api" => NameKind::Doubtful,
        _ => NameKind::Ordinary,
    }
}

impl NameKind {
    /// Whether a value under such a name is a secret as a whole. A URL has secret parts at most.
    pub(super) fn covers(self, value: &str) -> bool {
        match self {
            Self::Secret => !is_harmless(value) && !is_path(value) && !is_url(value),
            Self::Doubtful => looks_secret(value),
            Self::Ordinary | Self::Id => false,
        }
    }
}

pub(super) fn is_password_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    PASSWORDS.split(' ').any(|ending| name.ends_with(ending))
}

pub(super) fn is_also_a_word(name: &str) -> bool {
    is_among_in_any_case(LAST_WORDS, name)
}

/// Whether a random value under this name is a commit or a digest, and so says what runs.
pub(super) fn is_revision_name(name: &str) -> bool {
    const CODE: &str = "rev revision ref commit sha hash digest version";
    let is_code = |word: String| {
        let word = word.trim_end_matches(|character: char| character.is_ascii_digit() || character == 's');
        CODE.split(' ').any(|code| word.ends_with(code))
    };
    words_of_name(name).any(is_code)
}

/// Whether a random value under this name points at something: a document, an account or a place in a list.
pub(super) fn is_id_name(name: &str) -> bool {
    const THINGS: &str = "id ids uuid guid gid cursor after before next start offset page doc document file folder sheet \
                          spreadsheet drive database base table project workspace team org tenant account address \
                          wallet contract calendar channel list board bucket model q query v checksum";
    name_kind(name) == NameKind::Id
        || is_revision_name(name)
        || words_of_name(name).last().is_some_and(|last| is_among_in_any_case(THINGS, &last))
}
