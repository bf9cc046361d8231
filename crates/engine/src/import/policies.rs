//! RugSnare's rules and settings, as rugstop's.

use std::path::Path;

use anyhow::{Context, Result, bail};
use rugstop_contract::{Limits, json, text};
use rugstop_store::{EditableFile, Project, Settings, files};
use serde_json::Value;

use crate::workspace::shown_path;

const HEADING: &str = "# Imported from RugSnare.";

fn read(path: &Path) -> Result<Value> {
    let Some(text) = files::read_text_if_present(path)? else { return Ok(Value::Null) };
    let plain = rugstop_clients::without_comments(&text).unwrap_or(text);
    json::parse(plain.as_bytes(), Limits::MAX_NESTING).with_context(|| path.display().to_string())
}

/// Quotes text for TOML, which escapes as JSON does, and also escapes DEL.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// Adds to the settings, and changes nothing that they already say. Returns a line for the summary.
pub(super) fn import(folder: &Path, project: &Project) -> Result<Option<String>> {
    let (policies, config) = (read(&folder.join("policies.json"))?, read(&folder.join("config.json"))?);
    let [users, path] = project.settings_paths();
    let _turn = files::lock_user_files(&project.folders)?;
    let original = EditableFile::read(&path)?;
    if policies.is_null() && config.is_null() {
        return Ok(None);
    } else if original.text.contains(HEADING) {
        return Ok(Some(format!("{} has RugSnare's rules already, and was left as it was.", shown_path(&path))));
    }
    let mut text = original.text.clone();
    for (theirs, key) in [("failMode", "fail"), ("logCallArgs", "events.arguments"), ("canaryRecord", "canary-record")]
    {
        let value =
            config[theirs].as_str().map(str::to_owned).or(config[theirs].as_bool().map(|is_on| is_on.to_string()));
        if let Some(value) = value.filter(|_| !Settings::is_set(&text, key)) {
            text = Settings::edited(&path, &text, path == users, key, Some(&value))
                .with_context(|| format!("`{theirs}` in config.json"))?;
        }
    }
    ensure_types(&policies, &[("disabled", Value::is_array), ("rules", Value::is_array)])?;
    ensure_types(&policies, &[("budgets", Value::is_object)])?;
    let list = |key: &str| policies[key].as_array().into_iter().flatten();
    let disabled = list("disabled").filter_map(Value::as_str).map(|tool| {
        format!("[[rules]]\nid = {}\ntool = {}\naction = \"deny\"\n", quoted(&format!("disabled-{tool}")), quoted(tool))
    });
    let budgets = policies["budgets"].as_object().into_iter().flatten();
    let budgets = budgets
        .map(|(tool, calls)| format!("[[budgets]]\ntool = {}\ncalls = {calls}\nper = \"connection\"\n", quoted(tool)));
    let mut rules = list("rules").map(rule).collect::<Result<Vec<_>>>()?;
    // In rugstop the first rule that matches decides, so `deny` rules go before `ask` rules.
    rules.sort_by_key(|rule| !rule.contains("action = \"deny\""));
    let entries: Vec<_> = disabled.chain(rules).chain(budgets).collect();
    let added = format!("{}{HEADING}\n\n{}", if text.is_empty() { "" } else { "\n" }, entries.join("\n"));
    text += &if text.contains("\r\n") { added.replace('\n', "\r\n") } else { added };
    Settings::check(&path, &text, path == users)
        .context("RugSnare's rules were not imported, since they would be read as")?;
    original.replace(&text)?;
    let rules = text::count(entries.len(), "rule");
    Ok(Some(format!("Imported RugSnare's settings and {rules} into {}.", shown_path(&path))))
}

type Test = fn(&Value) -> bool;

/// A condition that was skipped would leave a rule that denies everything.
fn ensure_types(object: &Value, members: &[(&str, Test)]) -> Result<()> {
    for (key, has_type) in members {
        if !object[key].is_null() && !has_type(&object[key]) {
            bail!("policies.json: `{key}` is not of the type that RugSnare has for it; fix it, or take it out");
        }
    }
    Ok(())
}

fn rule(rule: &Value) -> Result<String> {
    let (name, conditions) = (rule["name"].as_str().unwrap_or_default(), &rule["match"]);
    let texts =
        ["toolName", "description_matches", "argument", "argumentType"].map(|key| (key, Value::is_string as Test));
    let switches = ["piiInArguments", "dangerousInArguments"].map(|key| (key, Value::is_boolean as Test));
    ensure_types(rule, &[("match", Value::is_object)])
        .and_then(|()| ensure_types(conditions, &[&texts[..], &switches].concat()))
        .with_context(|| format!("the rule `{name}`"))?;
    let action = match rule["action"].as_str().map(str::to_lowercase).as_deref() {
        Some("deny") => "deny",
        Some("require-approval") => "ask",
        _ => bail!("policies.json: the rule `{name}` has no action that RugSnare knows; fix it, or take it out"),
    };
    let mut lines = vec![format!("id = {}", quoted(name)), format!("action = \"{action}\"")];
    lines.extend(rule["reason"].as_str().map(|reason| format!("reason = {}", quoted(reason))));
    for (theirs, own) in [("toolName", "tool-regex"), ("description_matches", "description-regex")] {
        let pattern = conditions[theirs].as_str().map(|pattern| quoted(&format!("(?i){pattern}")));
        lines.extend(pattern.map(|pattern| format!("{own} = {pattern}")));
    }
    if let Some(argument) = conditions["argument"].as_str() {
        let any = r#"["string", "number", "boolean", "array", "object", "null"]"#;
        let types = conditions["argumentType"].as_str().map_or(any.to_owned(), |kind| quoted(&kind.to_lowercase()));
        lines.push(format!("when = {{ {} = {{ type = {types} }} }}", quoted(argument)));
    }
    let contents = [("piiInArguments", r#""personal-data""#), ("dangerousInArguments", r#""dangerous-command""#)];
    let contents: Vec<_> =
        contents.iter().filter(|(theirs, _)| conditions[theirs] == true).map(|(_, own)| *own).collect();
    lines.extend((!contents.is_empty()).then(|| format!("contains = [{}]", contents.join(", "))));
    Ok(format!("[[rules]]\n{}\n", lines.join("\n")))
}
