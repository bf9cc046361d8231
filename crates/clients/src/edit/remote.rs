//! Turns a remote entry into one that starts a guard, and back.
//!
//! `headers` becomes `env`, token for token. So the client still fills in its variables and prompts, and no secret
//! stands among the arguments, which other users can read.

use std::ops::Range;

use super::{Line, Splice, quoted};
use crate::Wrapper;
use crate::document::{Content, Format, Node};
use crate::entry::{ENV, Spot};
use crate::remote::{
    BEARER_ENV, BEARER_KEY, Flags, HEADER_ENV, HEADERS, NAMED_KEY, TRANSPORT, TYPE, URL, can_move_headers,
};

const FORWARDED: &str = "env_vars";

fn list(words: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(words).join(", "))
}

impl Line<'_> {
    pub(super) fn wrap_remote(&self, Wrapper(words): &Wrapper, client: &str) -> Option<Vec<Splice>> {
        let Spot { holder, key, command: url } = self.spot;
        let (command_key, env_key, local) = match client {
            "goose" => ("cmd", "envs", "stdio"),
            "opencode" => ("command", "environment", "local"),
            _ => ("command", "env", "stdio"),
        };
        let (mut splices, mut flags, mut variables) =
            (vec![(self.key_of(key)?, command_key.to_owned())], Vec::new(), Vec::new());
        if let Some(kind) = TYPE.iter().find_map(|key| holder.get(key)) {
            flags.push((TRANSPORT, kind.text()?.to_owned()));
            splices.push((kind.span.clone(), self.spelled_like(kind, local)));
        }
        // Headers that cannot move stay, and the guard reads them from the file.
        let headers = HEADERS.iter().find_map(|key| Some((key, holder.get(key)?)));
        if let Some((key, headers)) = headers.filter(|_| can_move_headers(holder)) {
            flags.extend(headers.pairs().iter().map(|(name, _)| (HEADER_ENV, name.clone())));
            splices.push((self.key_of(key)?, env_key.to_owned()));
        }
        if let Some(variable) = holder.get(BEARER_KEY) {
            flags.push((BEARER_ENV, variable.text()?.to_owned()));
            variables.push(quoted(variable.text()?));
            splices.push(self.without(BEARER_KEY)?);
        }
        if let Some(named) = holder.get(NAMED_KEY) {
            for (name, variable) in named.pairs() {
                flags.push((HEADER_ENV, format!("{name}={}", variable.text()?)));
                variables.push(quoted(variable.text()?));
            }
            splices.push(self.without(NAMED_KEY)?);
        }
        flags.push((URL.iter().find(|(known, _)| *known == key)?.1, url.text()?.to_owned()));
        let tokens =
            words.iter().map(String::as_str).chain(flags.iter().flat_map(|(flag, value)| [*flag, value])).map(quoted);
        if client == "opencode" {
            splices.push((url.span.clone(), list(tokens)));
        } else {
            splices.extend([(url.span.clone(), quoted(&words[0])), self.with("args", list(tokens.skip(1)))?]);
        }
        if !variables.is_empty() {
            splices.push(self.with(FORWARDED, list(variables))?);
        }
        Some(splices)
    }

    pub(super) fn unwrap_remote(&self) -> Option<Vec<Splice>> {
        let Spot { holder, key, command } = self.spot;
        let args = holder.get("args").filter(|_| !matches!(command.content, Content::List(_)));
        let flags = Flags::take(&mut args.unwrap_or(command).texts("").ok()?);
        let (url_key, url) = URL.iter().find_map(|(key, flag)| Some((*key, flags.values(flag).next()?)))?;
        let mut splices = vec![(self.key_of(key)?, url_key.to_owned()), (command.span.clone(), quoted(url))];
        splices.extend(args.and_then(|_| self.without("args")));
        if let Some(kind) = TYPE.iter().find_map(|key| holder.get(key)) {
            splices
                .push((kind.span.clone(), self.spelled_like(kind, flags.values(TRANSPORT).next().unwrap_or("http"))));
        }
        let (named, moved): (Vec<_>, Vec<_>) = flags.values(HEADER_ENV).partition(|header| header.contains('='));
        if let Some(key) = ENV.iter().find(|key| holder.get(key).is_some()).filter(|_| !moved.is_empty()) {
            splices.push((self.key_of(key)?, HEADERS[usize::from(self.format == Format::Toml)].to_owned()));
        }
        let bearer = flags.values(BEARER_ENV).next();
        splices.extend(bearer.and_then(|variable| self.with(BEARER_KEY, quoted(variable))));
        if !named.is_empty() {
            let pairs = named
                .iter()
                .filter_map(|header| header.split_once('='))
                .map(|(name, variable)| format!("{} = {}", quoted(name), quoted(variable)));
            splices.push(self.with(NAMED_KEY, format!("{{ {} }}", Vec::from_iter(pairs).join(", ")))?);
        }
        splices.extend(self.without(FORWARDED).filter(|_| bearer.is_some() || !named.is_empty()));
        Some(splices)
    }

    fn spelled_like(&self, old: &Node, word: &str) -> String {
        if self.text[old.span.clone()].starts_with(['"', '\'']) { quoted(word) } else { word.to_owned() }
    }

    fn member(&self, key: &str) -> Option<&(String, Node)> {
        self.spot.holder.pairs().iter().find(|(name, _)| name.eq_ignore_ascii_case(key))
    }

    /// Without its quotes. The tree knows where values stand, and a key is the last such word before its value.
    fn key_of(&self, key: &str) -> Option<Range<usize>> {
        let (name, value) = self.member(key)?;
        let is_table =
            self.format == Format::Toml && !value.pairs().is_empty() && !self.text[value.span.start..].starts_with('{');
        let start = self.text[..if is_table { value.span.end } else { value.span.start }].rfind(name)?;
        Some(start..start + name.len())
    }

    fn with(&self, key: &str, value: String) -> Option<Splice> {
        self.place_for(key).map(|(at, lead)| (at..at, lead + &value))
    }

    fn without(&self, key: &str) -> Option<Splice> {
        let (key, value) = (self.key_of(key)?, &self.member(key)?.1);
        let (before, end) =
            (self.text[..key.start].trim_end_matches(['"', '\'']), self.text[..value.span.end].trim_end().len());
        let is_inline = self.format == Format::Json || self.text[self.spot.holder.span.start..].starts_with('{');
        let range = match before.trim_end().strip_suffix(',') {
            Some(rest) if is_inline => rest.len()..end,
            None if is_inline => {
                before.len()..self.text.len() - self.text[end..].trim_start().trim_start_matches(',').trim_start().len()
            }
            _ => {
                let line_end = end + self.text[end..].find(['\r', '\n']).unwrap_or(self.text.len() - end);
                before[..before.rfind('\n')?].trim_end_matches('\r').len()..line_end
            }
        };
        Some((range, String::new()))
    }
}
