//! Markdown in which anyone's text stays text.

use rugstop_contract::text as plain;

/// A code span, since in one no renderer makes a link, a mention or an image.
fn code(text: &str) -> String {
    let text = plain::inline(text);
    let fence = "`".repeat(text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0) + 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    if text.trim().is_empty() { String::new() } else { format!("{fence}{padding}{text}{padding}{fence}") }
}

/// For a sentence that may have others' words in it.
pub(crate) fn text(line: &str) -> String {
    let escaped = |letter: char| r"\`*_[]<>|&~$!@#".contains(letter).then_some('\\').into_iter().chain([letter]);
    plain::inline(line).chars().flat_map(escaped).collect()
}

pub(crate) fn table<const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> String {
    // A backslash before the one that keeps a bar in its cell would undo it.
    let cell = |text: String| code(&text.replace("\\|", "<U+005C>|")).replace('|', "\\|");
    let body: String = rows.map(|row| format!("| {} |\n", row.map(cell).join(" | "))).collect();
    if body.is_empty() {
        "None.\n".to_owned()
    } else {
        format!("| {} |\n{}|\n{body}", heading.join(" | "), "|---".repeat(COLUMNS))
    }
}
