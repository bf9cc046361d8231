//! Puts secrets in place of their placeholders, and takes them out of whatever comes back.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use regex::{NoExpand, Regex, RegexBuilder};
use serde_json::Value;

use crate::rules::Patterns;

pub const PLACEHOLDER: &str = "{{VAULT:";

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq)]
pub struct Secret {
    pub name: String,
    pub value: String,
    /// The tools of this server that it is bound to. `*` is the server as a whole.
    pub tools: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Vault {
    secrets: Vec<Secret>,
    /// The longest first. One whose secret has been removed stays, since the server still knows the value.
    scrubbers: Vec<(Secret, Regex)>,
}

impl Vault {
    pub fn load(&mut self, secrets: Vec<Secret>) {
        let is_new = |secret: &&Secret| self.scrubbers.iter().all(|(known, _)| known.value != secret.value);
        let new: Vec<_> = secrets
            .iter()
            .filter(is_new)
            .filter_map(|secret| Some((secret.clone(), forms_of(&secret.value)?)))
            .collect();
        self.scrubbers.extend(new);
        self.scrubbers.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.value.len()));
        // What could not be scrubbed is not given out.
        self.secrets = secrets
            .into_iter()
            .filter(|secret| self.scrubbers.iter().any(|(known, _)| known.value == secret.value))
            .collect();
    }

    pub fn is_empty(&self) -> bool {
        self.scrubbers.is_empty()
    }

    /// For a tool's argument, or with `None` for the server's own variables. Other placeholders stay as they are.
    pub fn fill<'a>(&self, text: &'a str, tool: Option<&str>) -> Cow<'a, str> {
        let is_bound = |secret: &Secret| match tool {
            Some(tool) => Patterns(secret.tools.clone()).matches(tool),
            None => secret.tools.iter().any(|pattern| pattern == "*"),
        };
        let mut parts = text.split(PLACEHOLDER);
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let bound = part.split_once("}}").and_then(|(name, rest)| {
                Some((self.secrets.iter().find(|one| one.name == name && is_bound(one))?, rest))
            });
            filled.extend(bound.map_or([PLACEHOLDER, part], |(secret, rest)| [&secret.value, rest]));
        }
        if filled == text { text.into() } else { filled.into() }
    }

    /// `None` if there was nothing to fill in.
    pub fn filled(&self, arguments: &Value, tool: &str) -> Option<Value> {
        let mut filled = arguments.clone();
        rewrite(&mut filled, false, &|text| self.fill(text, Some(tool))).then_some(filled)
    }

    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.scrubbers.iter().fold(text.into(), |text, (secret, forms)| match forms.is_match(&text) {
            true => {
                forms.replace_all(&text, NoExpand(&format!("{PLACEHOLDER}{}}}}}", secret.name))).into_owned().into()
            }
            false => text,
        })
    }

    /// Whether these arguments name a secret that this server is never given.
    pub(crate) fn leaves_placeholder(&self, arguments: &Value) -> bool {
        let mut is_left = false;
        crate::rules::each_string(arguments, "", &mut |_, text| {
            let mut others = self.secrets.iter().filter(|secret| secret.tools.is_empty());
            is_left |= others.any(|secret| text.contains(&format!("{PLACEHOLDER}{}}}}}", secret.name)));
        });
        is_left
    }

    /// True if it held a secret.
    pub fn scrub_value(&self, value: &mut Value) -> bool {
        rewrite(value, true, &|text| self.scrub(text))
    }
}

/// Changes every string, and with `is_thorough` the keys and numbers too. True if any changed.
pub(crate) fn rewrite(value: &mut Value, is_thorough: bool, change: &dyn Fn(&str) -> Cow<str>) -> bool {
    let changed = |text: &str| if let Cow::Owned(new) = change(text) { Some(new) } else { None };
    let new = match value {
        Value::String(text) => changed(text),
        Value::Number(number) if is_thorough => changed(number.as_str()),
        Value::Array(items) => {
            return items.iter_mut().map(|item| rewrite(item, is_thorough, change)).filter(|has| *has).count() > 0;
        }
        Value::Object(members) => {
            let renamed: Vec<_> =
                members.keys().filter(|_| is_thorough).filter_map(|key| Some((key.clone(), changed(key)?))).collect();
            for (old, new) in &renamed {
                members.remove(old).map(|member| members.insert(new.clone(), member));
            }
            return members.values_mut().map(|member| rewrite(member, is_thorough, change)).filter(|has| *has).count()
                + renamed.len()
                > 0;
        }
        _ => None,
    };
    new.map(|new| *value = new.into()).is_some()
}

/// The value with any of its characters escaped as JSON, a URL or HTML would, and in base64 or hex.
fn forms_of(value: &str) -> Option<Regex> {
    let hex =
        |bytes: &[u8], lead: &str| bytes.iter().map(|byte| format!("{lead}(?i-u:{byte:02x})")).collect::<String>();
    let of_letter = |letter: char| {
        let (raw, code) = (letter.to_string(), u32::from(letter));
        let units: String =
            letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u(?i-u:{unit:04x})")).collect();
        let other = match letter {
            _ if letter.is_ascii_alphanumeric() => return format!("(?:{raw}|{}|{units})", hex(raw.as_bytes(), "%")),
            ' ' => r"\+|%2[bB]",
            '\n' => r"\\+n",
            '\r' => r"\\+r",
            '\t' => r"\\+t",
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            '"' => "&quot;",
            _ => "&apos;",
        };
        format!(
            r"(?:{other}|{}|{units}|&#0*{code};|&#x(?i-u:{code:x});|\\*{})",
            hex(raw.as_bytes(), "%(?:25)*"),
            regex::escape(&raw)
        )
    };
    let in_base64 = |offset: usize| {
        let code = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
        // The characters at both ends also depend on what stands beside the value.
        let has_open_end = !(offset + value.len()).is_multiple_of(3);
        let sign = |sign: char| match sign {
            '+' => r"(?:[+\-]|%2[bB])".to_owned(),
            '/' => r"(?:\\*/|_|%2[fF])".to_owned(),
            _ => sign.to_string(),
        };
        let core: Vec<_> = code[[0, 2, 3][offset]..code.len() - usize::from(has_open_end)].chars().map(sign).collect();
        core.join(r"(?:\r?\n|(?:\\+r)?\\+n)?") + if has_open_end { "(?:[A-Za-z0-9+/_-]={0,2})?" } else { "" }
    };
    let forms =
        [value.chars().map(of_letter).collect(), hex(value.as_bytes(), ""), in_base64(0), in_base64(1), in_base64(2)];
    RegexBuilder::new(&forms.join("|")).size_limit(64 << 20).build().ok()
}
