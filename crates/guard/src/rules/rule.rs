//! One `[[rules]]` entry.

use std::collections::BTreeMap;

use rugstop_contract::Capability;
use serde::{Deserialize, Serialize};

use super::locations::Places;
use super::matchers::{Expression, Fit, Matcher, OneOrMore, Patterns, in_any_case};
use super::{Ruling, ToolCall};

/// What a rule does with a call. The stricter comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Deny,
    Ask,
    Allow,
}

/// A rule from a settings file. It applies to a call that meets all of its conditions.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rule {
    /// Given by the settings where the file has none.
    #[serde(default)]
    pub id: String,
    #[serde(deserialize_with = "in_any_case")]
    action: Action,
    reason: Option<String>,
    server: Option<Patterns>,
    tool: Option<Patterns>,
    tool_regex: Option<Expression>,
    description_regex: Option<Expression>,
    #[serde(default, deserialize_with = "in_any_case")]
    capability: Option<OneOrMore<Capability>>,
    #[serde(default, deserialize_with = "in_any_case")]
    contains: Option<OneOrMore<Content>>,
    #[serde(default)]
    when: BTreeMap<String, Matcher>,
    #[serde(default)]
    unless: BTreeMap<String, Matcher>,
}

/// What a call's arguments may hold.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Content {
    Credentials,
    PersonalData,
    DangerousCommand,
}

impl Rule {
    pub(super) fn matches(&self, call: &ToolCall, places: &Places) -> bool {
        // An ambiguous value matches a rule that stops the call, and does not match one that allows it.
        let stops = self.action != Action::Allow;
        let has = |content: &Content| match content {
            Content::Credentials => call.credential().is_some(),
            Content::PersonalData => call.has_personal_data(),
            Content::DangerousCommand => call.danger().is_some(),
        };
        let hold = |conditions: &BTreeMap<String, Matcher>, lets_pass: bool| {
            let fits = conditions.iter().map(|(path, matcher)| {
                let arguments = if matcher.is_about_types() { call.sent } else { call.arguments.as_ref() };
                (matcher.fit(arguments, path, places, lets_pass), matcher)
            });
            // A mail need not have a `cc` for its `to` to be inside.
            let fits: Vec<_> = fits
                .filter(|(fit, matcher)| !(lets_pass && *fit == Fit::Absent && matcher.is_about_places()))
                .collect();
            !fits.is_empty() && fits.iter().all(|(fit, _)| *fit == Fit::Yes || (*fit == Fit::Unreadable && !lets_pass))
        };
        let description = call.definition["description"].as_str().unwrap_or_default();
        self.server.as_ref().is_none_or(|servers| call.servers().any(|server| servers.matches(server)))
            && self.tool.as_ref().is_none_or(|tools| call.is_named_by(tools, stops))
            && self.tool_regex.as_ref().is_none_or(|Expression(name)| name.is_match(call.tool))
            && self.description_regex.as_ref().is_none_or(|Expression(text)| text.is_match(description))
            && self.capability.as_ref().is_none_or(|OneOrMore(wanted)| call.has_capabilities(wanted, stops))
            && (self.when.is_empty() || hold(&self.when, !stops))
            && !hold(&self.unless, stops)
            && self.contains.as_ref().is_none_or(|OneOrMore(contents)| contents.iter().all(has))
    }

    pub(super) fn ruling(&self) -> Ruling {
        Ruling::new(self.action, &self.id, self.reason.as_deref().unwrap_or("a rule in the settings says so"))
    }
}
