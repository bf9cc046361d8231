//! A document as one HTML file, which runs no script and loads nothing.

use html_escape::encode_safe;
use rugstop_contract::{Finding, Severity, text};
use serde_json::json;

use super::cards::{self, Card, Span, Warning};
use super::document::{Document, Line, Section, Table};
use super::words::{self, Edit};
use super::{ChangedItem, text::label};

/// The style sheet, which the review page uses too.
pub const STYLE: &str = include_str!("theme.css");

impl Document {
    pub(crate) fn html(&self) -> String {
        let mut body = element("h1", &self.title);
        body.extend(self.summary.iter().map(|line| element("p", line)));
        for (heading, section) in self.filled_sections() {
            body += &element("h2", heading);
            body += &match section {
                Section::Table(content) => table(content),
                Section::Review(findings) => findings.chunk_by(|a, b| a.server == b.server).map(review).collect(),
                Section::Lines(lines) => format!("<ul>{}</ul>\n", String::from_iter(lines.iter().map(list_item))),
            };
        }
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n{}<style>\n{STYLE}</style>\n\
             <main>\n{body}</main>\n</html>\n",
            element("title", &self.title)
        )
    }
}

fn element(tag: &str, content: &str) -> String {
    format!("<{tag}>{}</{tag}>\n", encode_safe(&text::inline(content)))
}

fn list_item(line: &Line) -> String {
    let spans = line.change.as_ref().map(|change| cards::spans(&words::diff(&change.old, &change.new), &[]));
    format!("<li>{}{}</li>\n", encode_safe(&text::inline(&line.words)), passage(None, &spans.unwrap_or_default()))
}

fn table(Table { columns, rows }: &Table) -> String {
    let head: String = columns.iter().map(|column| element("th", column)).collect();
    let row = |row: &Vec<String>| format!("<tr>{}</tr>", String::from_iter(row.iter().map(|cell| element("td", cell))));
    let rows: String = rows.iter().map(row).collect();
    format!("<div class=\"card scrolls\" tabindex=\"0\"><table><thead><tr>{head}</tr></thead>{rows}</table></div>\n")
}

/// Of one server.
fn review(findings: &[Finding]) -> String {
    let concerns = Vec::from_iter(findings.iter().filter_map(|finding| finding.concern.as_ref()));
    let changed_items = ChangedItem::ranked(findings.iter().filter_map(|finding| finding.difference.as_ref()));
    let mut output = element("h3", &findings[0].server);
    for Warning { severity, who, why, rules, quote } in concerns.iter().copied().map(Warning::of) {
        output += &card(severity, &who, &why, &rules, &passage(None, &quote));
    }
    for Card { severity, who, summary, grades, texts, items } in cards::cards(&changed_items, &concerns) {
        let names = Vec::from_iter(items.iter().filter(|_| items.len() > 3).map(|id| label(id))).join(", ");
        let mut body = if names.is_empty() { names } else { element("p", &names) };
        body.extend(texts.iter().map(|text| passage(text.name.as_deref(), &text.spans)));
        output +=
            &card(severity, &who, &summary, &Vec::from_iter(grades.iter().map(ToString::to_string)).join(", "), &body);
    }
    let others = findings.iter().filter(|finding| finding.concern.is_none() && finding.difference.is_none());
    output.extend(others.map(|finding| card(finding.severity, finding.name(), &finding.message, "", "")));
    output
}

fn card(severity: Severity, who: &str, summary: &str, tags: &str, body: &str) -> String {
    let word = json!(severity).as_str().unwrap_or_default().to_owned();
    let head = [element("strong", who), element("span", summary), element("small", tags)].concat();
    format!(
        "<section class=\"card\"><div class=\"head\"><span class=\"badge {word}\">{word}</span>{head}</div>{body}</section>\n"
    )
}

fn passage(name: Option<&str>, spans: &[Span]) -> String {
    let span = |Span { text, edit, hidden, flagged }: &Span| {
        let tags =
            [("kbd", *hidden), ("mark", *flagged), ("ins", *edit == Edit::Added), ("del", *edit == Edit::Removed)];
        let wrap = |inner, (tag, _)| format!("<{tag}>{inner}</{tag}>");
        tags.into_iter().filter(|(_, applies)| *applies).fold(encode_safe(text).into_owned(), wrap)
    };
    let name = name.map(|name| format!("{}: ", encode_safe(name))).unwrap_or_default();
    let marked: String = spans.iter().map(span).collect();
    if spans.is_empty() { marked } else { format!("<p class=\"passage\">{name}{marked}</p>") }
}
