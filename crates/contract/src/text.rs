//! Server text made safe to show: nothing in it stays invisible or moves a terminal's cursor.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What stands in place of a secret.
pub const REDACTED: &str = "<redacted>";

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn constant(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static INVISIBLE: LazyLock<Regex> =
    LazyLock::new(|| constant(r"[\p{Cc}\p{Cf}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\x{2800}--[ \n]]+"));

/// Cyrillic or Greek letters that touch Latin ones.
static MIXED_SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| constant(r"[a-zA-Z][\p{Cyrillic}\p{Greek}]+|[\p{Cyrillic}\p{Greek}]+[a-zA-Z]"));

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n'))
}

/// Spells out invisible characters and disguised letters. Line breaks stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    if is_plain(text) {
        return text.into();
    }
    let spell = |found: &Captures| -> String {
        found[0].chars().map(|letter| if letter.is_ascii() { letter.into() } else { code_point(letter) }).collect()
    };
    let undisguised = MIXED_SCRIPT.replace_all(text, spell);
    INVISIBLE.replace_all(&undisguised, |found: &Captures| spell_invisible(&found[0])).into_owned().into()
}

/// Text that was made visible, in parts, each with whether it stands for something hidden.
pub fn spelled_parts(visible: &str) -> Vec<(&str, bool)> {
    static SPELLED: LazyLock<Regex> = LazyLock::new(|| {
        constant(r"<U\+[0-9A-F]{4,6}>(×[0-9]+)?|<hidden U\+E00xx: [ -=?-~]*>|<[0-9]+ blank characters>")
    });
    let spelled = SPELLED.find_iter(visible).map(|found| found.as_str()).chain([""]);
    let parts = SPELLED.split(visible).zip(spelled).flat_map(|(plain, spelled)| [(plain, false), (spelled, true)]);
    parts.filter(|(part, _)| !part.is_empty()).collect()
}

/// As [`visible`], on one line.
pub fn inline(text: &str) -> String {
    visible(text).replace('\n', "\\n")
}

/// As [`inline`], cut to the length of a name.
pub fn brief(text: &str) -> String {
    inline(&shorten(text, 120))
}

pub fn shorten(text: &str, max_chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// `ranges` are in the order of their starts. Those that overlap count as one.
pub fn replace_ranges<'a>(text: &'a str, ranges: impl IntoIterator<Item = Range<usize>>, with: &str) -> Cow<'a, str> {
    let (mut kept, mut from) = (None::<String>, 0);
    for range in ranges {
        if range.start >= from {
            kept.get_or_insert_default().extend([&text[from..range.start], with]);
        }
        from = from.max(range.end);
    }
    kept.map_or(text.into(), |kept| (kept + &text[from..]).into())
}

/// The words of `getHTTPResponse2` or `read_file`, in small letters.
pub fn words_of_name(name: &str) -> impl Iterator<Item = String> {
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|letter: char| !letter.is_alphanumeric());
        let mut previous = rest.chars().next()?;
        let starts_word = |(at, letter): &(usize, char)| {
            let before = std::mem::replace(&mut previous, *letter);
            // The last capital of a run starts a word, unless a lone `s` makes a plural of the run.
            let small =
                || rest[at + letter.len_utf8()..].chars().take(2).take_while(|next| next.is_lowercase()).count();
            !letter.is_alphanumeric() || (letter.is_uppercase() && (!before.is_uppercase() || small() == 2))
        };
        let word;
        (word, rest) = rest.split_at(rest.char_indices().skip(1).find(starts_word).map_or(rest.len(), |(at, _)| at));
        Some(word.to_lowercase())
    })
}

/// "1 tool", "2 tools".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn code_point(character: char) -> String {
    format!("<U+{:04X}>", u32::from(character))
}

fn spell_invisible(run: &str) -> String {
    // Tag characters mirror ASCII, and models read them as such.
    let untag = |character: char| {
        u32::from(character).checked_sub(0xE0000).filter(|code| (0x20..0x7F).contains(code)).and_then(char::from_u32)
    };
    let characters: Vec<char> = run.chars().collect();
    let groups = characters.chunk_by(|a, b| a == b || (untag(*a).is_some() && untag(*b).is_some()));
    let spell = |group: &[char]| match (group[0], group.len()) {
        (first, _) if untag(first).is_some() => {
            format!("<hidden U+E00xx: {}>", group.iter().copied().filter_map(untag).collect::<String>())
        }
        ('\t', length @ ..4) => "\\t".repeat(length),
        (first, 1) => code_point(first),
        (first, length) => format!("{}×{length}", code_point(first)),
    };
    groups.map(spell).collect()
}

pub fn escape_invisible_in_json(json: &str) -> String {
    if is_plain(json) {
        return json.to_owned();
    }
    let escape = |found: &Captures| found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
    INVISIBLE.replace_all(json, escape).into_owned()
}

/// Whether a name or an enum value is more than a token, and so could carry an instruction.
pub(crate) fn reads_as_prose(text: &str) -> bool {
    text.len() > 48 || !text.bytes().all(|byte| byte.is_ascii_graphic())
}
