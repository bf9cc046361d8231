//! Groups the items that have the same change, so that it is shown once: in the terminal, on the page and in HTML.

use std::collections::BTreeMap;

use rugstop_contract::{ItemId, ItemType};

use super::changed_item::{ChangedItem, Heading, ItemChange};
use super::words::{Edit, Piece};

const SHORT_TEXT: usize = 60;

/// An item, with its change.
pub(crate) type Member<'a> = (&'a ItemId, &'a ItemChange);
type ByEdit<'a> = BTreeMap<Vec<&'a Piece>, Vec<Member<'a>>>;

/// One change, with all the items that have it.
pub(crate) struct Group<'a> {
    pub(crate) heading: &'a Heading,
    /// Never empty.
    pub(crate) members: Vec<Member<'a>>,
    /// Each has a short new text of its own, as with fourteen new titles. Otherwise all have the same edits.
    pub(crate) is_list: bool,
}

/// The riskiest first.
pub(crate) fn of<'a>(changed_items: impl IntoIterator<Item = &'a ChangedItem<'a>>) -> Vec<Group<'a>> {
    let mut by_heading: BTreeMap<(&Heading, ItemType), ByEdit> = BTreeMap::new();
    for changed in changed_items {
        for point in &changed.points {
            let by_edit = by_heading.entry((&point.heading, changed.id.kind)).or_default();
            by_edit.entry(point.edits().collect()).or_default().push((changed.id, point));
        }
    }
    let mut groups = Vec::new();
    for ((heading, _), by_edit) in by_heading {
        let mut alike: Vec<Vec<Member>> = by_edit.into_values().collect();
        for members in &mut alike {
            members.sort_by_key(|(id, _)| *id);
        }
        alike.sort_by_key(|members| members[0].0);
        let (short, rest): (Vec<_>, Vec<_>) = alike.into_iter().partition(|members| is_short(members[0].1));
        groups.extend(rest.into_iter().map(|members| Group { heading, members, is_list: false }));
        if !short.is_empty() {
            groups.push(Group { heading, members: short.concat(), is_list: short.len() > 1 });
        }
    }
    groups
}

fn is_short(point: &ItemChange) -> bool {
    matches!(&point.text[..], [Piece { edit: Edit::Added, text }] if text.len() <= SHORT_TEXT && !text.contains('\n'))
}
