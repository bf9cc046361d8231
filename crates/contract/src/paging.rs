//! Follows the pages of a list, and detects a list that never ends.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{ContractError, Digest, Limits, List, json};

const MAX_EMPTY_PAGES: usize = 100;

/// What the pages of one list have held so far.
///
/// The specification calls an empty string a cursor like any other, and many servers write one for "no more". So it
/// is followed once, and the list has ended if that brings an error or nothing new.
#[derive(Debug, Default)]
pub struct Paging {
    names: BTreeSet<String>,
    is_after_empty_cursor: bool,
    cursors: BTreeSet<Digest>,
    items: usize,
    bytes: usize,
    values: usize,
    empty_pages: usize,
}

impl Paging {
    pub fn is_at_start(&self) -> bool {
        self.bytes == 0
    }

    /// The cursor to follow, given a page's `nextCursor`.
    pub fn cursor_to_follow(&self, written: Option<&Value>) -> Option<Value> {
        let is_spent = |cursor: &Value| cursor == "" && self.cursors.contains(&Digest::of_json(cursor));
        written.filter(|cursor| !cursor.is_null() && !is_spent(cursor)).cloned()
    }

    /// Whether the last page's cursor was empty, so that a failure to get the next only means that there is none.
    pub fn may_have_ended(&self) -> bool {
        self.is_after_empty_cursor
    }

    /// Whether the list had ended before this page, which then is no part of it.
    pub fn ended_before(&self, list: &List, items: &[Value]) -> bool {
        let is_known = |item: &Value| item[list.key].as_str().is_some_and(|name| self.names.contains(name));
        self.is_after_empty_cursor && items.iter().all(is_known)
    }

    /// Counts one more page, and fails if the list has passed a limit with it.
    pub fn turn(
        &mut self,
        list: &'static List,
        items: &[Value],
        bytes: usize,
        next: Option<&Value>,
        limits: &Limits,
    ) -> Result<(), ContractError> {
        self.is_after_empty_cursor = next.is_some_and(|cursor| cursor == "");
        if next.is_some() {
            self.names.extend(items.iter().filter_map(|item| Some(item[list.key].as_str()?.to_owned())));
        }
        self.items += items.len();
        self.values += items.iter().map(|item| json::weight(item, 0)).sum::<usize>();
        self.bytes += bytes;
        self.empty_pages += usize::from(items.is_empty());
        if self.items > limits.list_items {
            Err(ContractError::TooMany { list, limit: limits.list_items })
        } else if self.bytes > limits.message_bytes {
            Err(ContractError::TooLarge(limits.message_mib()))
        } else if self.values > limits.values() {
            Err(ContractError::TooManyValues(limits.values()))
        } else if self.empty_pages > MAX_EMPTY_PAGES {
            Err(ContractError::Endless(list, "it keeps giving a cursor with empty pages"))
        } else if next.is_some_and(|cursor| !self.cursors.insert(Digest::of_json(cursor))) {
            Err(ContractError::Endless(list, "it gave the same cursor twice"))
        } else {
            Ok(())
        }
    }
}
