//! One change across many items is one piece of news. The terminal, the page and the HTML report group alike.

use std::collections::BTreeMap;

use rugstop_contract::{ItemId, ItemType};

use super::subject::{Heading, Point, Subject};
use super::words::Piece;

const SHORT_TEXT: usize = 60;

pub(crate) type Member<'a> = (&'a ItemId, &'a Point);
type ByEdit<'a> = BTreeMap<Vec<&'a Piece>, Vec<Member<'a>>>;

pub(crate) struct Group<'a> {
    pub(crate) heading: &'a Heading,
    /// Never empty.
    pub(crate) members: Vec<Member<'a>>,
    /// Each has a short new text of its own, as with fourteen new titles. Otherwise all have the same edits.
    pub(crate) is_list: bool,
}

/// The riskiest first.
pub(crate) fn of<'a>(subjects: impl IntoIterator<Item = &'a Subject<'a>>) -> Vec<Group<'a>> {
    let mut by_heading: BTreeMap<(&Heading, ItemType), ByEdit> = BTreeMap::new();
    for subject in subjects {
        for point in &subject.points {
            let by_edit = by_heading.entry((&point.heading, subject.id.kind)).or_default();
            by_edit.entry(point.edits().collect()).or_default().push((subject.id, point));
        }
    }
    let mut groups = Vec::new();
    for ((heading, _), by_edit) in by_heading {
        let mut alike: Vec<Vec<Member>> = by_edit.into_values().collect();
        alike.iter_mut().for_each(|members| members.sort_by_key(|(id, _)| *id));
        alike.sort_by_key(|members| members[0].0);
        let (short, rest): (Vec<_>, Vec<_>) = alike.into_iter().partition(|members| is_short(members[0].1));
        groups.extend(rest.into_iter().map(|members| Group { heading, members, is_list: false }));
        if !short.is_empty() {
            groups.push(Group { heading, members: short.concat(), is_list: short.len() > 1 });
        }
    }
    groups
}

fn is_short(point: &Point) -> bool {
    matches!(&point.text[..], [Piece::Added(new)] if new.len() <= SHORT_TEXT && !new.contains('\n'))
}
