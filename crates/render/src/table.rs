//! Columns, and the lines of a file that an edit changes.

use console::{Alignment, measure_text_width, pad_str, style};
use rugstop_contract::text;
use rugstop_inspect::secrets;
use similar::{Algorithm, DiffTag};

/// Aligned columns under a heading.
pub fn table(heading: &[&str], rows: &[impl AsRef<[String]>]) -> String {
    let cell = |text: &String| if text.is_empty() { "-".to_owned() } else { text::brief(text) };
    let rows = rows.iter().map(|row| Vec::from_iter(row.as_ref().iter().map(cell)));
    let rows: Vec<_> = [heading.iter().map(|title| title.to_uppercase()).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<_> = (0..heading.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None)).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// The lines of a file that an edit removes and adds, with secrets hidden.
pub fn edit(file: &str, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let shown = |line: &&str| text::inline(&text::shorten(&secrets::redact_quoted(line.trim()), 500));
    let mut output = format!("{}\n", style(text::inline(file)).bold());
    for operation in similar::capture_diff_slices(Algorithm::Myers, &old, &new) {
        if let (DiffTag::Delete | DiffTag::Insert | DiffTag::Replace, from, to) = operation.as_tag_tuple() {
            output.extend(old[from].iter().map(|line| format!("  {}\n", style(format!("- {}", shown(line))).red())));
            output.extend(new[to].iter().map(|line| format!("  {}\n", style(format!("+ {}", shown(line))).green())));
        }
    }
    output
}
