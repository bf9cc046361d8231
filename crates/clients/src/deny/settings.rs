//! Deny rules among a client's other JSON settings.

use std::path::Path;

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};

use super::{FILES, FOLDERS};
use crate::document::{Document, Node, json_syntax};

fn edit(path: &Path, text: &str, key: &str, change: impl FnOnce(&CstObject) -> Option<()>) -> Result<String> {
    Document::parse(path, text)?;
    let root = CstRootNode::parse(text, &json_syntax(true))?;
    root.object_value_or_create().and_then(|top| change(&top)).with_context(|| {
        format!(
            "{}: not changed, because `{key}` is not in the form that the client expects; correct it, and try again",
            path.display()
        )
    })?;
    Ok(root.to_string())
}

fn remove_if_empty(holder: &CstObject, key: &str) {
    let is_empty = holder.object_value(key).is_some_and(|map| map.properties().is_empty())
        || holder.array_value(key).is_some_and(|list| list.elements().is_empty());
    if let Some(member) = holder.get(key).filter(|_| is_empty) {
        member.remove();
    }
}

/// Rules as a list of strings.
pub(super) struct List {
    pub(super) key: [&'static str; 2],
    /// `{}` stands for the command or the file.
    pub(super) command: &'static str,
    pub(super) file: Option<&'static str>,
    /// A list that the client insists on beside the rules.
    pub(super) sibling: Option<&'static str>,
}

impl List {
    pub(super) fn files(&self) -> Vec<String> {
        let paths = [FILES.map(|file| format!("**/{file}")), FOLDERS.map(|folder| format!("~/{folder}/**"))].concat();
        paths.iter().filter_map(|path| Some(self.file?.replace("{}", path))).collect()
    }

    pub(super) fn present(&self, root: &Node) -> Vec<String> {
        let list = self.key.iter().try_fold(root, |node, key| node.exactly(key));
        list.map(Node::items).unwrap_or_default().iter().filter_map(Node::text).map(str::to_owned).collect()
    }

    pub(super) fn with(&self, path: &Path, text: &str, rules: &[String]) -> Result<String> {
        edit(path, text, &self.key.join("."), |top| {
            let section = top.object_value_or_create(self.key[0])?;
            if let Some(sibling) = self.sibling {
                section.array_value_or_create(sibling);
            }
            let list = section.array_value_or_create(self.key[1])?;
            if list.elements().is_empty() {
                list.ensure_multiline();
            }
            for rule in rules {
                list.append(rule.as_str().into());
            }
            Some(())
        })
    }

    pub(super) fn without(&self, path: &Path, text: &str, rules: &[String]) -> Result<String> {
        let is_ours = |rule: &CstNode| {
            rule.as_string_lit().and_then(|rule| rule.decoded_value().ok()).is_some_and(|rule| rules.contains(&rule))
        };
        let [outer, inner] = self.key;
        edit(path, text, outer, |top| {
            if let Some(section) = top.object_value(outer) {
                let listed = section.array_value(inner).map(|list| list.elements()).unwrap_or_default();
                listed.into_iter().filter(is_ours).for_each(CstNode::remove);
                if self.sibling.is_none() {
                    remove_if_empty(&section, inner);
                }
            }
            remove_if_empty(top, outer);
            Some(())
        })
    }
}

/// OpenCode's `permission`: for each tool, patterns with their verdicts, of which the last match decides.
///
/// A tool's name is a pattern too. The rules go under `bash*` and `edit*`, because OpenCode merges its files key by
/// key: a map under `bash` would replace a plain `"bash": "ask"` in the user's own file.
pub(super) struct Patterns;

const PERMISSION: &str = "permission";
const TOOLS: [&str; 2] = ["bash*", "edit*"];

impl Patterns {
    fn tool_of(rule: &str) -> &'static str {
        TOOLS[usize::from(rule.starts_with('*'))]
    }

    pub(super) fn files() -> Vec<String> {
        [FILES.map(|file| format!("*{file}")), FOLDERS.map(|folder| format!("*{folder}/*"))].concat()
    }

    pub(super) fn present(root: &Node) -> Vec<String> {
        let patterns = TOOLS.iter().filter_map(|tool| root.exactly(PERMISSION)?.exactly(tool)).flat_map(Node::pairs);
        patterns.filter(|(_, verdict)| verdict.text() == Some("deny")).map(|(rule, _)| rule.clone()).collect()
    }

    pub(super) fn with(path: &Path, text: &str, rules: &[String]) -> Result<String> {
        edit(path, text, PERMISSION, |top| {
            if let Some(member) = top.get(PERMISSION)
                && let Some(for_all) = member.value()?.as_string_lit()
            {
                let verdict = for_all.decoded_value().ok()?;
                member.set_value(CstInputValue::Object(vec![("*".to_owned(), verdict.as_str().into())]));
            }
            let section = top.object_value_or_create(PERMISSION)?;
            for rule in rules {
                let patterns = section.object_value_or_create(Self::tool_of(rule))?;
                match patterns.get(rule) {
                    Some(member) => member.set_value("deny".into()),
                    None => drop(patterns.append(rule, "deny".into())),
                }
            }
            Some(())
        })
    }

    pub(super) fn without(path: &Path, text: &str, rules: &[String]) -> Result<String> {
        edit(path, text, PERMISSION, |top| {
            if let Some(section) = top.object_value(PERMISSION) {
                let members = rules.iter().filter_map(|rule| section.object_value(Self::tool_of(rule))?.get(rule));
                for member in members {
                    member.remove();
                }
                for tool in TOOLS {
                    remove_if_empty(&section, tool);
                }
            }
            remove_if_empty(top, PERMISSION);
            Some(())
        })
    }
}
