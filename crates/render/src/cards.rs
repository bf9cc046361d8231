//! A review as data for a browser. Each string is already visible, and is still to be shown as text and never as markup.

use std::collections::BTreeSet;
use std::ops::Range;

use rugstop_contract::{Concern, Digest, Grades, ItemId, Severity, text};
use serde::Serialize;
use serde_json::json;

use super::changed_item::ChangedItem;
use super::groups::{self, Group, Member};
use super::text::{label, who};
use super::words::{self, Edit, Piece};

const CONTEXT_CHARS: usize = 240;

/// One change, in one item or many.
#[derive(Serialize)]
pub struct Card<'a> {
    pub(crate) severity: Severity,
    pub(crate) who: String,
    pub(crate) summary: String,
    pub(crate) grades: &'a Grades,
    pub(crate) texts: Vec<Text>,
    #[serde(skip)]
    pub items: BTreeSet<&'a ItemId>,
}

/// One item's text within a card.
#[derive(Serialize)]
pub(crate) struct Text {
    /// Where each item has a text of its own.
    pub(crate) name: Option<String>,
    pub(crate) spans: Vec<Span>,
}

/// A stretch of text with one kind of highlighting.
#[derive(Serialize)]
pub(crate) struct Span {
    pub(crate) text: String,
    pub(crate) edit: Edit,
    pub(crate) hidden: bool,
    pub(crate) flagged: bool,
}

/// A finding of inspection, with the text that it quotes.
#[derive(Serialize)]
pub struct Warning {
    pub(crate) severity: Severity,
    pub(crate) who: String,
    pub(crate) why: String,
    pub(crate) rules: String,
    pub(crate) quote: Vec<Span>,
}

/// The text that `concerns` quote is marked.
pub fn cards<'a>(changed_items: impl IntoIterator<Item = &'a ChangedItem<'a>>, concerns: &[&Concern]) -> Vec<Card<'a>> {
    let card = |Group { heading, members, is_list }: Group<'a>| {
        // A word can mean something else in each sentence, and the page has room for them all.
        let (first, mut seen) = (members[0].1, BTreeSet::new());
        let mut shown = Vec::from_iter(members.iter().filter(|(_, point)| is_list || seen.insert(&point.text)));
        shown.truncate(if is_list || first.words_within_a_sentence().next().is_some() { usize::MAX } else { 1 });
        let text = |(id, point): &&Member| Text {
            name: (shown.len() > 1).then(|| label(id)),
            spans: spans(&point.text, concerns),
        };
        Card {
            severity: heading.severity.0,
            who: who(&members),
            summary: text::inline(&heading.summary),
            grades: &heading.grades,
            texts: shown.iter().filter(|(_, point)| !point.text.is_empty()).map(text).collect(),
            items: members.iter().map(|(id, _)| *id).collect(),
        }
    };
    groups::of(changed_items).into_iter().map(card).collect()
}

impl Card<'_> {
    /// Tells this change from the other changes of one of its items, whichever other items still wait.
    pub fn key_for(&self, id: &ItemId) -> Digest {
        let name = label(id);
        let own = self.texts.iter().filter(|text| text.name.as_ref().is_none_or(|own| *own == name));
        let own = own.chain(&self.texts).take(1).flat_map(|text| &text.spans);
        let edits = Vec::from_iter(own.filter(|span| span.edit != Edit::Same));
        Digest::of_json(&json!([self.severity, self.grades, self.summary, edits]))
    }
}

impl Warning {
    pub fn of(concern: &Concern) -> Self {
        Self {
            severity: concern.severity,
            who: label(&concern.item()),
            why: text::inline(format!("{} {}", concern.place, concern.why).trim_start()),
            rules: text::inline(&concern.rules.join(", ")),
            quote: marked(&words::shown(&concern.quote), Edit::Same, false).collect(),
        }
    }
}

pub(crate) fn spans(pieces: &[Piece], concerns: &[&Concern]) -> Vec<Span> {
    let new: String = pieces.iter().filter(|piece| piece.edit != Edit::Removed).map(|piece| &*piece.text).collect();
    let (flagged, mut start, mut spans) = (quoted(&new, concerns), 0, Vec::new());
    for (index, &Piece { edit, ref text }) in pieces.iter().enumerate() {
        if edit == Edit::Removed {
            spans.extend(marked(&words::edit(text), edit, false));
            continue;
        }
        let end = start + text.len();
        let borders = flagged.iter().flat_map(|range| [range.start, range.end]).filter(|at| (start..end).contains(at));
        let borders = Vec::from_iter(BTreeSet::from_iter(borders.chain([start, end])));
        for stretch in borders.windows(2) {
            let (part, is_flagged) =
                (&new[stretch[0]..stretch[1]], flagged.iter().any(|one| one.contains(&stretch[0])));
            let shown = match edit {
                _ if borders.len() > 2 || is_flagged => words::shown(part),
                Edit::Same => words::shown(&words::context(part, index > 0, index + 1 < pieces.len(), CONTEXT_CHARS)),
                _ => words::edit(part),
            };
            spans.extend(marked(&shown, edit, is_flagged));
        }
        start = end;
    }
    spans
}

pub(crate) fn marked(visible: &str, edit: Edit, flagged: bool) -> impl Iterator<Item = Span> {
    let span = move |(text, hidden): (&str, bool)| Span { text: text.to_owned(), edit, hidden, flagged };
    text::spelled_parts(visible).into_iter().map(span)
}

/// Where the quotes stand in `text`. A quote has lost its spacing, and may have been cut short or redacted.
fn quoted(text: &str, concerns: &[&Concern]) -> Vec<Range<usize>> {
    if concerns.is_empty() {
        return Vec::new();
    }
    let places: Vec<_> = (0..text.len()).filter(|at| !text.as_bytes()[*at].is_ascii_whitespace()).collect();
    let dense: String = text.split_ascii_whitespace().collect();
    let parts = concerns.iter().flat_map(|one| one.quote.trim_matches('…').split(rugstop_inspect::secrets::REDACTED));
    let find = |part: &str| {
        let wanted = Some(String::from_iter(part.split_ascii_whitespace())).filter(|wanted| !wanted.is_empty())?;
        dense.find(&wanted).map(|at| places[at]..places[at + wanted.len() - 1] + 1)
    };
    parts.filter_map(find).collect()
}
