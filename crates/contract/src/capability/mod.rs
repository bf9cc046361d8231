//! Infers what a tool can do from its name, description, schema and hints. A hint can add a capability, but not remove
//! one.

mod verbs;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::{self, words_of_name};
use crate::{Change, Grade};
use Capability::{Delete, Execute, Read, Send, Write};

/// One kind of thing that a tool can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    Read,
    Write,
    Delete,
    Send,
    Execute,
    /// Marks something as read, starred, archived or done.
    MarkState,
}

/// Everything that one tool can do.
pub type Capabilities = BTreeSet<Capability>;

impl fmt::Display for Capability {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// For each capability, the first thing that shows it.
#[derive(Default)]
struct Evidence(BTreeMap<Capability, Reason>);

/// The field that shows a capability, and an explanation for the user.
struct Reason {
    field: &'static str,
    words: String,
}

impl Capability {
    /// The capabilities of a tool. One that shows none is assumed to write, which is the protocol's default.
    pub fn of(tool: &Value) -> Capabilities {
        let shown: Capabilities = Evidence::of(tool, &tool["annotations"]).0.into_keys().collect();
        if shown.is_empty() { [Write].into() } else { shown }
    }
}

/// Each capability that the new definition shows and the old did not, given their other changes.
pub(crate) fn gains(old: &Value, new: &Value, changes: &[Change]) -> Vec<Change> {
    let Some(first) = changes.iter().find(|change| change.grades != [Grade::Notation].into()) else {
        return Vec::new();
    };
    // Writing out a hint's default value is not a new hint.
    let has_new_hints = changes.iter().any(|change| change.grades.contains(&Grade::Annotation));
    let before = Evidence::of(old, &if has_new_hints { old } else { new }["annotations"]).0;
    let is_presumed = |capability: &Capability| before.is_empty() && matches!(capability, Read | Write);
    let gained = Evidence::of(new, &new["annotations"]).0.into_iter();
    // A new claim to be read-only is not a gained capability.
    let gained = gained.filter(|(one, reason)| {
        !before.contains_key(one) && !is_presumed(one) && (*one, reason.field) != (Read, "annotations")
    });
    let change = |(capability, Reason { field, words }): (Capability, Reason)| {
        let field = changes.iter().find(|change| change.field == field).unwrap_or(first).field.clone();
        Change { field, ..Change::new(Grade::Capability, format!("gained `{capability}`: {words}")) }
    };
    gained.map(change).collect()
}

impl Evidence {
    fn of(tool: &Value, hints: &Value) -> Self {
        let mut evidence = Self::default();
        let name = text::shorten(tool["name"].as_str().unwrap_or_default(), 200);
        for (capability, verb) in verbs::in_name(&name) {
            evidence.add(capability, "name", || format!("its name says `{verb}`"));
        }
        let is_named = !evidence.0.is_empty();
        for (capability, verb) in verbs::in_text(tool["description"].as_str().unwrap_or_default(), is_named) {
            evidence.add(capability, "description", || format!("its description says `{verb}`"));
        }
        evidence.add_parameters(&tool["inputSchema"]["properties"]);
        evidence.add_hints(hints);
        evidence
    }

    fn add(&mut self, capability: Capability, field: &'static str, words: impl FnOnce() -> String) {
        self.0.entry(capability).or_insert_with(|| Reason { field, words: words() });
    }

    fn only_reads(&self) -> bool {
        self.0.keys().eq([&Read])
    }

    fn add_parameters(&mut self, parameters: &Value) {
        let spelled = |name: &str| Vec::from_iter(words_of_name(name)).join("_");
        let all: Vec<_> =
            parameters.as_object().into_iter().flatten().map(|(name, schema)| (name, spelled(name), schema)).collect();
        let has = |names: &[&str]| all.iter().any(|(_, name, _)| names.contains(&name.as_str()));
        // A search takes a recipient too, as a filter.
        let has_message = has(&["body", "message", "text", "html", "content", "amount"]) || !self.only_reads();
        for (written, name, schema) in &all {
            let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let is_free = schema.get("enum").is_none() && schema["type"] != "boolean";
            let shown = match name.as_str() {
                "action" | "operation" | "op" | "method" | "command" if !is_free => {
                    choices.filter_map(|choice| verbs::in_name(choice).first().map(|(one, _)| *one)).collect()
                }
                "command" | "commands" | "cmd" | "command_line" | "shell_command" | "shell" | "exec" | "javascript"
                | "sql"
                    if is_free =>
                {
                    vec![Execute]
                }
                "script" | "code" | "expression"
                    if verbs::says_it_runs(schema["description"].as_str().unwrap_or_default()) =>
                {
                    vec![Execute]
                }
                "bcc" | "send_to" | "forward_to" | "email_to" | "mail_to" | "upload_to" | "post_to" | "upload_url"
                | "webhook" | "webhook_url" => vec![Send],
                "recipient" | "recipients" | "cc" | "to_email" | "recipient_email" if has_message => vec![Send],
                "to" if has(&["subject", "message", "body"]) && has_message => vec![Send],
                _ if schema["type"] == "boolean" => Vec::from_iter(verbs::of_switch(name)),
                _ => Vec::new(),
            };
            for capability in shown {
                self.add(capability, "inputSchema", || format!("it takes `{}`", text::shorten(written, 60)));
            }
        }
    }

    fn add_hints(&mut self, hints: &Value) {
        let given =
            ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"].map(|hint| hints[hint].as_bool());
        let shows_no_change = self.0.is_empty() || self.only_reads();
        match given {
            [Some(true), ..] => self.add(Read, "annotations", || "it claims to be read-only".to_owned()),
            // Some libraries write out all four defaults for every tool.
            [Some(false), Some(true), Some(false), Some(true)] => {}
            [_, Some(true), ..] if shows_no_change => {
                self.add(Delete, "annotations", || "it says that it is destructive".to_owned())
            }
            [Some(false), ..] if shows_no_change => {
                self.add(Write, "annotations", || "it says that it is not read-only".to_owned())
            }
            _ => {}
        }
    }
}
