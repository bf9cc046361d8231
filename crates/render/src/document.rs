//! A report of tables and reviews, as text, Markdown or HTML, and a table as CSV.

use anyhow::Result;
use console::style;
use rugstop_contract::{Finding, TextChange, text};

use super::{markdown, paragraph, review, table, words};

/// A report that is not yet in any format.
pub struct Document {
    pub title: String,
    pub summary: Vec<String>,
    /// Each with its heading.
    pub sections: Vec<(String, Section)>,
}

/// The body of one section of a document.
pub enum Section {
    Table(Table),
    Review(Vec<Finding>),
    Lines(Vec<Line>),
}

/// A line of a list, with the change that it speaks of.
pub struct Line {
    pub words: String,
    pub change: Option<TextChange>,
}

impl From<String> for Line {
    fn from(words: String) -> Self {
        Self { words, change: None }
    }
}

impl Line {
    fn marked(&self) -> String {
        match &self.change {
            Some(TextChange { old, new }) => format!("{}: {}", self.words, words::word_diff(old, new)),
            None => self.words.clone(),
        }
    }
}

impl Section {
    pub fn lines(lines: impl IntoIterator<Item = String>) -> Self {
        Self::Lines(lines.into_iter().map(Line::from).collect())
    }
}

/// Rows of text under column headings.
pub struct Table {
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Document {
    pub(crate) fn filled_sections(&self) -> impl Iterator<Item = &(String, Section)> {
        self.sections.iter().filter(|(_, section)| match section {
            Section::Table(table) => !table.rows.is_empty(),
            Section::Review(findings) => !findings.is_empty(),
            Section::Lines(lines) => !lines.is_empty(),
        })
    }

    pub(crate) fn text(&self) -> String {
        let mut output = format!("{}\n", style(text::inline(&self.title)).bold());
        output.extend(self.summary.iter().map(|line| paragraph(line)));
        for (heading, section) in self.filled_sections() {
            let body = match section {
                Section::Table(Table { columns, rows }) => table(columns, rows),
                Section::Review(findings) => review(findings),
                Section::Lines(lines) => lines.iter().map(|line| super::item(&line.marked())).collect(),
            };
            output += &format!("\n{}\n{}\n", style(text::inline(heading)).bold().underlined(), body.trim_end());
        }
        output
    }

    pub(crate) fn markdown(&self) -> String {
        let mut output = format!("# {}\n", markdown::text(&self.title));
        output.extend(self.summary.iter().map(|line| format!("\n{}\n", markdown::text(line))));
        let block = |body: String| format!("```text\n{}\n```\n", markdown::for_block(&body));
        for (heading, section) in self.filled_sections() {
            let body = match section {
                Section::Table(Table { columns, rows }) => markdown::table(columns, rows.iter()),
                Section::Review(findings) => block(review(findings)),
                Section::Lines(lines) => block(lines.iter().map(|line| paragraph(&line.marked())).collect()),
            };
            output += &format!("\n## {}\n\n{body}", markdown::text(heading));
        }
        output
    }
}

/// A column's heading, and what it shows of an item.
type Column<'a, T> = (&'static str, &'a dyn Fn(&T) -> String);

impl Table {
    /// A row for each item.
    pub fn of<T>(items: &[T], columns: &[Column<T>]) -> Self {
        let rows = items.iter().map(|item| columns.iter().map(|(_, cell)| cell(item)).collect()).collect();
        Self { columns: columns.iter().map(|(heading, _)| *heading).collect(), rows }
    }

    pub(crate) fn csv(&self) -> Result<String> {
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
        writer.write_record(&self.columns)?;
        self.rows.iter().try_for_each(|row| writer.write_record(row.iter().map(|text| inert_cell(text))))?;
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

/// A spreadsheet runs a cell that starts like a formula. Where it expects semicolons, each of those starts a cell.
fn inert_cell(text: &str) -> String {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let visible = text::visible(text);
    visible.split_inclusive([';', '\n']).flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]).collect()
}
