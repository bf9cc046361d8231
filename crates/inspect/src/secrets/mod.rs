//! Keeps secrets out of what rugstop stores and shows.
//!
//! [`find`] and the `redact` functions find unknown secrets by their form or name.
//! [`Scrubber`] replaces those whose value is known.

mod commands;
mod finder;
mod forms;
mod launches;
mod names;
mod scrubber;
mod settings;
mod urls;
mod values;

use std::borrow::Cow;
use std::ops::Range;

pub use finder::{Secret, find};
pub(crate) use forms::prefixes;
pub use launches::{launch_identity, redact_launch, redact_lock};
pub use names::is_secret_name;
pub use rugstop_contract::text::REDACTED;
use rugstop_contract::text::replace_ranges;
pub use scrubber::{Scrubber, rewrite};
pub use settings::{is_shell_flag, redact_quoted, redact_setting};
pub(crate) use values::{non_secret_members, redact_logged_text, redact_words};
pub use values::{redact_for_review, redact_json, redact_strings};

use crate::letters::{end_of, runs};

/// `text` without the secrets in it, and without what is probably one.
pub fn redact(text: &str) -> Cow<'_, str> {
    without(text, finder::ranges(text, names::Ids::Shown))
}

/// The ranges of one URL that are secret, in order and without overlaps.
pub fn url_secrets(url: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = finder::ranges(url, names::Ids::Shown).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    ranges
}

/// The ranges may come in any order, and overlap.
fn without(text: &str, secrets: impl Iterator<Item = Range<usize>>) -> Cow<'_, str> {
    let mut secrets: Vec<_> = secrets.filter(|secret| !secret.is_empty()).collect();
    secrets.sort_by_key(|secret| secret.start);
    replace_ranges(text, secrets, REDACTED)
}

fn is_token_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.')
}

/// Whether a list of words with spaces between them has this one.
fn is_among_in_any_case(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}
