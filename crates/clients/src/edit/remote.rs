//! Turns a remote entry into one that starts a guard, and back.
//!
//! `headers` becomes `env`, token for token, and a URL that could hold a secret goes there too. So the client still
//! fills in its variables and prompts, and no secret stands among the arguments, which other users can read. A key that
//! the client would reject beside the guard's command, or prefer to it, is kept in a variable until it is unwrapped.

use super::members::in_order;
use super::{EntryEditor, Splice, quoted};
use crate::Wrapper;
use crate::dialect::Dialect;
use crate::document::{Content, Format, Node};
use crate::entry::CommandNode;
use crate::keys::{BEARER_KEY, COMMAND, ENV, HEADERS, NAMED_KEY, TYPE, URL};
use crate::remote::{
    BEARER_ENV, Flags, HEADER_ENV, KEPT, TRANSPORT, URL_IN_VARIABLE, URL_VARIABLE, can_move_headers, is_local,
    is_plain_url,
};

const FORWARDED: &str = "env_vars";

fn list(words: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(words).join(", "))
}

impl EntryEditor<'_> {
    pub(super) fn wrap_remote(&self, Wrapper(words): &Wrapper, dialect: &Dialect) -> Option<Vec<Splice>> {
        let CommandNode { holder, key, command: url } = self.target;
        let (mut splices, mut flags) = (self.rename(holder, key, dialect.command)?, Vec::new());
        if let Some(kind) = holder.get_any(&TYPE).filter(|kind| !kind.text().is_some_and(is_local)) {
            flags.push((TRANSPORT, kind.text()?.to_owned()));
            splices.push((kind.span.clone(), self.spelled_like(kind, dialect.local)));
        }
        // Headers that cannot move are read by the guard from the file.
        let headers = HEADERS.iter().find_map(|key| Some((*key, holder.get(key)?)));
        let headers = headers.filter(|_| can_move_headers(holder));
        if let Some((key, headers)) = headers {
            flags.extend(headers.pairs().iter().map(|(name, _)| (HEADER_ENV, name.clone())));
            splices.extend(self.rename(holder, key, dialect.env)?);
        }
        let (mut forwarded, mut removed) = (Vec::new(), vec![BEARER_KEY, NAMED_KEY]);
        if let Some(variable) = holder.get(BEARER_KEY) {
            flags.push((BEARER_ENV, variable.text()?.to_owned()));
            forwarded.push(quoted(variable.text()?));
        }
        for (name, variable) in holder.get(NAMED_KEY).map(Node::pairs).unwrap_or_default() {
            flags.push((HEADER_ENV, format!("{name}={}", variable.text()?)));
            forwarded.push(quoted(variable.text()?));
        }

        let (flag, address) = (URL.iter().find(|(known, _)| *known == key)?.1, url.text()?);
        let mut variables = Vec::from_iter((!is_plain_url(address)).then(|| self.pair(URL_VARIABLE, address)));
        flags.push((flag, if variables.is_empty() { address } else { URL_IN_VARIABLE }.to_owned()));
        let stays = |name: &str| name.eq_ignore_ascii_case(key) || headers.is_some_and(|(moved, _)| moved == name);
        for (name, value) in in_order(holder).into_iter().filter(|(name, _)| !stays(name)) {
            if conflicts_with_guard(name, holder, dialect) {
                variables.push(self.pair(&format!("{KEPT}{name}"), &self.written(value)));
                removed.push(name);
            }
        }
        splices.extend(self.remove(holder, &removed));

        let tokens =
            words.iter().map(String::as_str).chain(flags.iter().flat_map(|(flag, value)| [*flag, value])).map(quoted);
        if dialect.has_one_list {
            splices.push((url.span.clone(), list(tokens)));
        } else {
            splices.extend([(url.span.clone(), quoted(&words[0])), self.with("args", &list(tokens.skip(1)))?]);
        }
        if !forwarded.is_empty() {
            splices.push(self.with(FORWARDED, &list(forwarded))?);
        }
        if !variables.is_empty() {
            let env = headers.map(|(_, headers)| headers).or(holder.get_any(&ENV));
            splices.push(match env {
                Some(env) => self.prepend_pairs(env, dialect.env, &variables)?,
                None => self.with(dialect.env, &format!("{{ {} }}", variables.join(", ")))?,
            });
        }
        Some(splices)
    }

    pub(super) fn unwrap_remote(&self, url: &str) -> Option<Vec<Splice>> {
        let CommandNode { holder, key, command } = self.target;
        let args = holder.get("args").filter(|_| !matches!(command.content, Content::List(_)));
        let flags = Flags::take(&mut args.unwrap_or(command).texts("").ok()?);
        let (url_key, _) = URL.iter().find(|(_, flag)| flags.values(flag).next().is_some())?;
        let (mut splices, mut removed) = (self.rename(holder, key, url_key)?, Vec::from_iter(args.map(|_| "args")));
        splices.push((command.span.clone(), quoted(url)));
        if let Some(kind) = holder.get_any(&TYPE) {
            splices
                .push((kind.span.clone(), self.spelled_like(kind, flags.values(TRANSPORT).next().unwrap_or("http"))));
        }
        let (named, moved): (Vec<_>, Vec<_>) = flags.values(HEADER_ENV).partition(|header| header.contains('='));
        let bearer = flags.values(BEARER_ENV).next();
        splices.extend(bearer.and_then(|variable| self.with(BEARER_KEY, &quoted(variable))));
        if !named.is_empty() {
            let pairs = named
                .iter()
                .filter_map(|header| header.split_once('='))
                .map(|(name, variable)| format!("{} = {}", quoted(name), quoted(variable)));
            splices.push(self.with(NAMED_KEY, &format!("{{ {} }}", Vec::from_iter(pairs).join(", ")))?);
        }
        if bearer.is_some() || !named.is_empty() {
            removed.push(FORWARDED);
        }

        if let Some((env_key, env)) = ENV.iter().find_map(|key| holder.member(key)) {
            let mut added = Vec::new();
            for (name, value) in in_order(env) {
                if let Some(key) = name.strip_prefix(KEPT) {
                    splices.push(self.with(key, value.text()?)?);
                } else if name != URL_VARIABLE {
                    continue;
                }
                added.push(name.as_str());
            }
            // A map that wrapping had to add is written `{ … }`, with the spaces.
            let was_there = self.is_inline(env) && !self.text[env.span.start + 1..].starts_with(char::is_whitespace);
            if !added.is_empty() && added.len() == env.pairs().len() && !was_there {
                removed.push(env_key);
            } else {
                splices.extend(self.remove(env, &added));
                // Codex takes no `env` beside a URL.
                let is_toml = self.format == Format::Toml;
                if !moved.is_empty() || is_toml {
                    splices.extend(self.rename(holder, env_key, HEADERS[usize::from(is_toml)])?);
                }
            }
        }
        splices.extend(self.remove(holder, &removed));
        Some(splices)
    }

    fn spelled_like(&self, old: &Node, word: &str) -> String {
        if self.text[old.span.clone()].starts_with(['"', '\'']) { quoted(word) } else { word.to_owned() }
    }
}

/// Whether the client would reject this key beside the guard's command, or use it instead of that command.
fn conflicts_with_guard(key: &str, entry: &Node, dialect: &Dialect) -> bool {
    let is_of_command = COMMAND.contains(&key) || key == "args" || (key == "cwd" && entry.get("command").is_some());
    is_of_command || URL.iter().any(|(url, _)| *url == key) || dialect.remote_only.contains(&key)
}
