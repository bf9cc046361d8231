//! Tells a long list from one that never ends.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{ContractError, Digest, Limits, List, json};

const MAX_EMPTY_PAGES: usize = 100;

#[derive(Debug, Default)]
pub struct Paging {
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

    /// Counts one more page, and fails if the list has passed a limit with it.
    pub fn turn(
        &mut self,
        list: &'static List,
        items: &[Value],
        bytes: usize,
        next: Option<&Value>,
        limits: &Limits,
    ) -> Result<(), ContractError> {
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
