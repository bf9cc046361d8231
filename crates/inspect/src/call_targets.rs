//! Where a call's arguments point: its destinations, paths and commands, told by their names and their form.

use rugstop_contract::text;
use serde::Serialize;
use serde_json::Value;

use crate::secrets;

const MAX_VALUES: usize = 32;
const MAX_CHARS: usize = 500;

const DESTINATIONS: &str = "to cc bcc recipient receiver payee email address phone url uri endpoint webhook host \
    hostname domain channel chat repo repository bucket";
const PATHS: &str = "path file filename filepath dir directory folder cwd source src destination dest \
    target";
const COMMANDS: &str = "command commandline cmd script shell argv args sql statement";

/// The destinations, paths and commands in a call's arguments, with their secrets redacted.
#[derive(Debug, Default, Serialize)]
pub struct CallTargets {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    destinations: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Destination,
    Path,
    Command,
}

impl CallTargets {
    pub fn of(arguments: &Value) -> Self {
        let mut reach = Self::default();
        reach.collect(arguments, None);
        reach
    }

    /// Whether an argument of this name says where data goes, as `to` and `webhookUrl` do.
    pub fn names_destination(name: &str) -> bool {
        role_of_name(name) == Some(Role::Destination)
    }

    pub fn destinations(&self) -> &[String] {
        &self.destinations
    }

    fn collect(&mut self, value: &Value, named: Option<Role>) {
        match value {
            Value::String(text) => self.add(text, named),
            // Only together do `--password` and the next word show a secret.
            Value::Array(words) if named == Some(Role::Command) && words.iter().all(Value::is_string) => {
                self.add(&secrets::redact_words(words), named);
            }
            Value::Array(items) => items.iter().for_each(|item| self.collect(item, named)),
            Value::Object(members) => {
                for (name, member) in secrets::non_secret_members(members) {
                    self.collect(member, role_of_name(name));
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, value: &str, named: Option<Role>) {
        let values = match named.filter(|role| *role == Role::Command).or_else(|| role_of_value(value)).or(named) {
            Some(Role::Destination) => &mut self.destinations,
            Some(Role::Path) if !value.contains('\n') => &mut self.paths,
            Some(Role::Command) => &mut self.commands,
            _ => return,
        };
        if values.len() < MAX_VALUES && !value.is_empty() {
            // Redact before the final cut, since a truncated secret would not be recognised.
            let clean = secrets::redact_logged_text(&text::shorten(value, 16 * MAX_CHARS));
            values.push(text::shorten(&clean, MAX_CHARS).into_owned());
        }
    }
}

/// Goes by the last word that says something: `file_path`, `toRecipients`, `channelId`.
fn role_of_name(name: &str) -> Option<Role> {
    let letters: Vec<char> = name.chars().take(100).collect();
    let words =
        letters.chunk_by(|a, b| a.is_alphabetic() && b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase()));
    let mut words = words.filter(|word| word[0].is_alphabetic()).map(|word| String::from_iter(word).to_lowercase());
    let word = words.rfind(|word| !matches!(word.as_str(), "id" | "ids" | "name" | "number" | "list" | "line"))?;
    let is_among = |known: &str| {
        known.split(' ').any(|stem| word.strip_prefix(stem).is_some_and(|ending| matches!(ending, "" | "s" | "es")))
    };
    let roles = [(DESTINATIONS, Role::Destination), (PATHS, Role::Path), (COMMANDS, Role::Command)];
    roles.into_iter().find(|(known, _)| is_among(known)).map(|(_, role)| role)
}

/// A value that is nothing but a URL, a mail address or an absolute path.
fn role_of_value(value: &str) -> Option<Role> {
    if value.len() > 16 * MAX_CHARS || value.contains(char::is_whitespace) {
        return None;
    }
    let scheme = value.split_once("://").map(|(scheme, _)| scheme);
    let is_url = scheme.is_some_and(|scheme| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+'));
    let is_address = value.split_once('@').is_some_and(|(user, domain)| {
        let ending = domain.rsplit_once('.').map_or("", |(_, ending)| ending);
        !user.is_empty() && !value.contains('/') && ending.len() > 1 && ending.chars().all(char::is_alphabetic)
    });
    if scheme == Some("file") || (value.len() <= MAX_CHARS && (value.starts_with('/') || value.starts_with("~/"))) {
        Some(Role::Path)
    } else {
        (is_url || is_address).then_some(Role::Destination)
    }
}
