//! Rules in a client's own settings that keep its agent from approving for itself.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstArray, CstNode, CstObjectProp, CstRootNode};

use crate::document::{Document, json_syntax};
use crate::{Client, Places, Scope};

const COMMANDS: [&str; 11] = [
    "approve",
    "sign",
    "receipts sign",
    "events trim",
    "scan",
    "init",
    "import",
    "unpin",
    "unwrap",
    "config set",
    "config unset",
];
const FILES: [&str; 4] = ["**/rugstop.lock", "**/rugstop.toml", "~/.config/rugstop/**", "~/.local/state/rugstop/**"];

struct Kind {
    client: &'static str,
    /// In the project, and at home.
    files: [&'static str; 2],
    key: [&'static str; 2],
    /// `{}` stands for the command or the file.
    command: &'static str,
    file: Option<&'static str>,
    /// A list that the client insists on beside the rules.
    sibling: Option<&'static str>,
}

static KINDS: [Kind; 3] = [
    Kind {
        client: "claude-code",
        files: [".claude/settings.json"; 2],
        key: ["permissions", "deny"],
        command: "Bash(rugstop {}:*)",
        file: Some("Edit({})"),
        sibling: None,
    },
    Kind {
        client: "cursor",
        files: [".cursor/cli.json", ".cursor/cli-config.json"],
        key: ["permissions", "deny"],
        command: "Shell(rugstop:{}*)",
        file: Some("Write({})"),
        sibling: Some("allow"),
    },
    Kind {
        client: "gemini-cli",
        files: [".gemini/settings.json"; 2],
        key: ["tools", "exclude"],
        command: "run_shell_command(rugstop {})",
        file: None,
        sibling: None,
    },
];

pub struct DenyRules {
    pub path: PathBuf,
    kind: &'static Kind,
}

impl DenyRules {
    pub fn of(client: &Client, places: &Places, scope: Scope) -> Option<Self> {
        let kind = KINDS.iter().find(|kind| kind.client == client.id)?;
        let path =
            if scope == Scope::Project { places.root.join(kind.files[0]) } else { places.home.join(kind.files[1]) };
        // Only Cursor's command line has rules, and it makes this file itself.
        (kind.sibling.is_none() || places.home.join(kind.files[1]).exists()).then_some(Self { path, kind })
    }

    /// The rules that `text` does not have yet.
    pub fn missing(&self, text: &str) -> Result<Vec<String>> {
        let document = Document::parse(&self.path, text)?;
        let present =
            document.root.at(&self.kind.key.join(".")).map(|list| list.texts("the rules").unwrap_or_default());
        let commands = COMMANDS.iter().map(|command| self.kind.command.replace("{}", command));
        let files = self.kind.file.into_iter().flat_map(|form| FILES.map(|file| form.replace("{}", file)));
        Ok(commands
            .chain(files)
            .filter(|rule| !present.as_ref().is_some_and(|present| present.contains(rule)))
            .collect())
    }

    pub fn with(&self, text: &str, rules: &[String]) -> Result<String> {
        self.change(text, |list| {
            if list.elements().is_empty() {
                list.ensure_multiline();
            }
            rules.iter().for_each(|rule| drop(list.append(rule.as_str().into())));
        })
    }

    pub fn without(&self, text: &str, rules: &[String]) -> Result<String> {
        let is_ours = |rule: &CstNode| {
            rule.as_string_lit().and_then(|rule| rule.decoded_value().ok()).is_some_and(|rule| rules.contains(&rule))
        };
        let text = self.change(text, |list| list.elements().into_iter().filter(is_ours).for_each(CstNode::remove))?;
        // Nor does an empty list or section stay behind.
        let root = CstRootNode::parse(&text, &json_syntax(true))?;
        let [outer, inner] = self.kind.key;
        if let Some((top, section)) =
            root.object_value().and_then(|top| Some((top.get(outer)?, top.object_value(outer)?)))
        {
            let is_empty = |list: &CstObjectProp| list.array_value().is_some_and(|list| list.elements().is_empty());
            if let Some(list) = section.get(inner).filter(|list| is_empty(list) && self.kind.sibling.is_none()) {
                list.remove();
            }
            section.properties().is_empty().then(|| top.remove());
        }
        Ok(root.to_string())
    }

    /// All of rugstop's rules, if the file has each of them.
    pub fn found_in(&self, text: &str) -> Vec<String> {
        self.missing("").ok().filter(|_| self.missing(text).is_ok_and(|missing| missing.is_empty())).unwrap_or_default()
    }

    fn change(&self, text: &str, change: impl FnOnce(&CstArray)) -> Result<String> {
        Document::parse(&self.path, text)?;
        let root = CstRootNode::parse(text, &json_syntax(true))?;
        let [outer, inner] = self.kind.key;
        let section = root.object_value_or_create().and_then(|root| root.object_value_or_create(outer));
        let list = section.and_then(|section| {
            self.kind.sibling.map(|sibling| section.array_value_or_create(sibling));
            section.array_value_or_create(inner)
        });
        change(&list.with_context(|| {
            format!("{}: left as it is, since `{outer}.{inner}` is not a list", self.path.display())
        })?);
        Ok(root.to_string())
    }
}
