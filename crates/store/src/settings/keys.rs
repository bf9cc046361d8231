//! Settings by dotted key, for `rugstop config`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use rugstop_contract::Trust;
use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, Key, Table, TableLike, Value};

use super::{Author, File, Settings};

impl Settings {
    /// Every setting as it applies, defaults included: the general ones, and those of the servers that have any.
    pub fn effective(&self, also_server: Option<&str>) -> BTreeMap<String, serde_json::Value> {
        let of_server = |name: &str| {
            let policy = self.policy(name, None, None);
            [
                ("mode", json!(policy.mode)),
                ("fail", json!(policy.fail)),
                ("keep-serving", json!(policy.keep_serving)),
                ("pin-bodies", json!(policy.pins_bodies)),
                ("canary-record", json!(self.records_calls(name))),
            ]
        };
        let (limits, detail) = (self.limits(), self.event_detail());
        let general = [
            ("accept", json!(self.accepted())),
            ("limits.message-mib", json!(limits.message_mib())),
            ("limits.nesting", json!(limits.nesting)),
            ("limits.list-items", json!(limits.list_items)),
            ("events.arguments", json!(detail.arguments)),
            ("events.results", json!(detail.results)),
            ("events.sign-seconds", json!(self.signing_period().as_secs())),
            ("signing.key", json!(self.signing_key().unwrap_or_default().display().to_string())),
            ("signing.trust", json!(self.trusted_keys().unwrap_or_default().display().to_string())),
            ("feed.list", json!(self.feed_list().unwrap_or_default().display().to_string())),
            ("feed.folder", json!(self.feed_folder().unwrap_or_default().display().to_string())),
            ("profile", json!(self.profile())),
            ("ask-seconds", json!(self.ask_timeout().as_secs())),
            ("approve-needs-terminal", json!(self.approval_needs_terminal())),
            ("agents-may-approve", json!(self.agents_may_approve())),
            ("events.keep-days", json!(self.keep_days())),
            ("events.keep-mib", json!(self.keep_mib())),
            ("results.injections", json!(self.rules("").injections)),
            ("results.secrets", json!(self.rules("").secrets)),
            ("results.flag-minutes", json!(self.flags_last().as_secs() / 60)),
            ("text.max-length", json!(self.max_length().unwrap_or(0))),
            ("text.banned-phrases", json!(Vec::from_iter(self.banned_phrases()))),
            ("alerts.desktop", json!(self.alerts_on_desktop())),
            ("alerts.command", json!(self.alert_command())),
            // Its path is its secret.
            (
                "alerts.webhook",
                json!(
                    self.webhook()
                        .map(|url| Vec::from_iter(
                            url.split(['/', '?']).take(3).filter_map(|part| part.rsplit('@').next())
                        )
                        .join("/")
                            + "/…")
                        .unwrap_or_default()
                ),
            ),
        ];
        let mut all: BTreeMap<_, _> =
            general.into_iter().chain(of_server("")).map(|(key, value)| (key.to_owned(), value)).collect();
        let named = self.files().flat_map(|file| file.servers.keys()).map(String::as_str);
        for name in named.chain(also_server).collect::<BTreeSet<_>>() {
            let own = [
                ("owner", json!(self.owner(name).unwrap_or_default())),
                ("live-resources", json!(self.has_live_resources(name))),
                (
                    "reserve",
                    json!(Vec::from_iter(
                        self.reservations().filter(|(owner, _)| *owner == name).map(|(_, pattern)| pattern)
                    )),
                ),
            ];
            let Trust { ca_file, client_cert, client_key, pin, allows_http } = self.trust(name, Trust::default());
            let files = [("ca-file", ca_file), ("client-cert", client_cert), ("client-key", client_key)];
            let files = files
                .into_iter()
                .chain([("publisher", self.publisher_keys(name)), ("manifest", self.manifest_path(name))]);
            let trust = files.map(|(key, path)| (key, json!(path.map(|path| path.display().to_string()))));
            let trust = trust.chain([("pin", json!(pin)), ("allow-http", json!(allows_http.then_some(true)))]);
            let trust = trust.chain([("accept-tightening", json!(self.accepts_tightening(name).then_some(true)))]);
            let own = own.into_iter().chain(trust.filter(|(_, value)| !value.is_null()));
            let rules = self.rules(name);
            let lists =
                rules.layers.iter().flat_map(|layer| [("tools", &layer.tools), ("resources", &layer.resources)]);
            let set = lists.flat_map(|(what, lists)| {
                let denied = Some(&lists.deny).filter(|patterns| !patterns.0.is_empty());
                [(format!("allow-{what}"), lists.allow.as_ref()), (format!("deny-{what}"), denied)]
            });
            for (key, patterns) in set.filter_map(|(key, patterns)| Some((key, patterns?))) {
                let listed = all.entry(format!("servers.{}.{key}", Key::new(name))).or_insert(json!([]));
                listed
                    .as_array_mut()
                    .into_iter()
                    .for_each(|listed| listed.extend(patterns.0.iter().map(|one| json!(one))));
            }
            all.extend(rules.sampling.map(|action| (format!("servers.{}.sampling", Key::new(name)), json!(action))));
            let tools = self.corrected_tools(name);
            all.extend(tools.map(|tool| {
                (
                    format!("servers.{}.capabilities.{}", Key::new(name), Key::new(tool)),
                    json!(self.capabilities(name, tool)),
                )
            }));
            all.extend(
                own.chain(of_server(name)).map(|(key, value)| (format!("servers.{}.{key}", Key::new(name)), value)),
            );
        }
        all
    }

    pub fn get(&self, key: &str) -> Result<serde_json::Value> {
        let steps = steps(key)?;
        let server = steps.get(1).filter(|_| steps[0] == "servers").map(String::as_str);
        let spelled: Vec<_> = steps.iter().map(|step| Key::new(step).to_string()).collect();
        let value = self.effective(server).remove(&spelled.join("."));
        value.with_context(|| format!("there is no setting `{key}`; `rugstop config list` shows them"))
    }

    pub fn check(path: &Path, text: &str, is_users: bool) -> Result<()> {
        File::parse(path, text, if is_users { Author::User } else { Author::Project }).map(drop)
    }

    pub fn is_set(text: &str, key: &str) -> bool {
        text.parse::<DocumentMut>()
            .is_ok_and(|document| key.split('.').try_fold(document.as_item(), Item::get).is_some())
    }

    /// A key's value in a file's text, as TOML.
    pub(super) fn written_value(text: &str, key: &str) -> Option<String> {
        let document: DocumentMut = text.parse().ok()?;
        let item = steps(key).ok()?.iter().try_fold(document.as_item(), |item, step| item.get(step))?;
        Some(item.as_value()?.clone().decorated("", "").to_string())
    }

    /// The file's text with one key set, or removed, and all else as it was. It is valid as a whole.
    pub fn edited(path: &Path, original: &str, is_users: bool, key: &str, value: Option<&str>) -> Result<String> {
        let document: DocumentMut = original.parse().or_else(|error| {
            Self::check(path, original, is_users)?;
            Err(anyhow!("{}: {error}", path.display()))
        })?;
        let steps = steps(key)?;
        let attempt = |value: Option<Value>| {
            let mut document = document.clone();
            put(document.as_table_mut(), &steps, value).with_context(|| format!("there is no setting `{key}`"))?;
            let text = document.to_string();
            let text = if original.contains("\r\n") { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text };
            Self::check(path, &text, is_users).with_context(|| format!("`{key}` was not set"))?;
            Ok(text)
        };
        let Some(typed) = value else { return attempt(None) };
        // On a command line, people leave out quotes and brackets.
        let list: Array =
            typed.trim_matches(['[', ']']).split(',').map(str::trim).filter(|word| !word.is_empty()).collect();
        let first = attempt(Some(typed.parse().unwrap_or_else(|_| typed.into())));
        first.or_else(|error| match format!("{error:#}").contains("expected a sequence") {
            true => attempt(Some(list.into())),
            false => attempt(Some(typed.into())).map_err(|_| error),
        })
    }
}

/// A server's name and a tool's stay as they are typed. The other words may be in any case, and have `_` for `-`.
fn steps(key: &str) -> Result<Vec<String>> {
    let quoted = Key::parse(key).map(|steps| steps.iter().map(|step| step.get().to_owned()).collect());
    let mut steps: Vec<String> = quoted.unwrap_or_else(|_| key.split('.').map(str::to_owned).collect());
    ensure!(!key.is_empty(), "name a setting");
    let is_of_server = steps[0].eq_ignore_ascii_case("servers");
    for (_, step) in steps.iter_mut().enumerate().filter(|(index, _)| !is_of_server || !matches!(index, 1 | 3)) {
        *step = step.to_lowercase().replace('_', "-");
    }
    Ok(steps)
}

fn put(table: &mut dyn TableLike, steps: &[String], value: Option<Value>) -> Option<()> {
    let (step, rest) = steps.split_first()?;
    match (rest, value) {
        ([], None) => drop(table.remove(step)),
        ([], Some(mut value)) => {
            let item = table.entry(step).or_insert(Item::None);
            item.as_value().inspect(|old| *value.decor_mut() = old.decor().clone());
            *item = Item::Value(value);
        }
        (_, value) => {
            let mut fresh = Table::new();
            fresh.set_implicit(true);
            put(table.entry(step).or_insert(Item::Table(fresh)).as_table_like_mut()?, rest, value)?;
        }
    }
    Some(())
}
