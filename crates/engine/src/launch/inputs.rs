//! The values that a client would ask its user for, such as VS Code's `${input:…}`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rugstop_clients::Entry;
use rugstop_contract::{Invocation, Launch};

use crate::frontend::Frontend;

/// What was typed so far, by config and input, so that servers which share an input ask once.
pub(crate) struct Answers {
    pub(crate) frontend: &'static dyn Frontend,
    typed: BTreeMap<(PathBuf, String), Option<String>>,
}

impl Answers {
    pub(crate) fn new(frontend: &'static dyn Frontend) -> Self {
        Self { frontend, typed: BTreeMap::new() }
    }

    /// Takes each value from the environment, or else asks for it on a terminal.
    pub(crate) fn fill(&mut self, server: &str, entry: &Entry, written: &Launch) -> Invocation {
        let mut unanswered = BTreeSet::new();
        let resolved = entry.resolve(written, &mut |input| {
            let question = format!("{server}: {}:", input.description.as_ref().unwrap_or(&input.id));
            let value = from_environment(&input.id, written).or_else(|| {
                let answer = self.typed.entry((entry.config.path.clone(), input.id.clone()));
                answer.or_insert_with(|| self.frontend.ask_for_value(&question, input.is_password)).clone()
            });
            if value.is_none() {
                unanswered.insert(input.id.clone());
            }
            value
        });
        for warning in &resolved.warnings {
            let input = unanswered.iter().find(|id| warning.contains(&format!("`{id}`")));
            let remedy = input.map(|id| format!("; give it in the variable {}", variable_for(id))).unwrap_or_default();
            log::warn!("{server}: {warning}{remedy}");
        }
        resolved.invocation
    }
}

fn variable_for(id: &str) -> String {
    format!("RUGSTOP_INPUT_{}", id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

fn from_environment(id: &str, written: &Launch) -> Option<String> {
    let references = [format!("${{input:{id}}}"), format!("${{{id}}}")];
    let filled = written.env.iter().filter(|(_, value)| value.as_ref().is_some_and(|value| references.contains(value)));
    let mut names = [variable_for(id)].into_iter().chain(filled.map(|(name, _)| name.clone()));
    // A secret that a CI job lacks arrives as an empty variable.
    names.find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}
