//! A remote server's entry: its URL and credentials as each client writes them, and as a wrapped entry has them.

use std::collections::BTreeMap;
use std::path::Path;

use rugstop_contract::{Launch, Registration};

use crate::Config;
use crate::document::{Content, Document, ErrorAt, Node};
use crate::keys::{BEARER_KEY, ENV, HEADERS, NAMED_KEY, TYPE, URL};

pub(crate) const TRANSPORT: &str = "--transport";
pub(crate) const HEADER_ENV: &str = "--header-env";
pub(crate) const BEARER_ENV: &str = "--bearer-env";
/// `--url env:NAME` takes the URL from that variable.
pub const URL_FROM_VARIABLE: &str = "env:";
pub(crate) const URL_VARIABLE: &str = "RUGSTOP_URL";
pub(crate) const URL_IN_VARIABLE: &str = "env:RUGSTOP_URL";
/// The prefix of the variables in which wrapping saves the keys that it removes.
pub(crate) const KEPT: &str = "RUGSTOP_KEPT_";

/// How to connect and sign in to a remote server, apart from its URL and headers.
#[derive(Clone, Default, PartialEq)]
pub struct Access {
    pub expects_sse: bool,
    /// With its variables as they are written.
    pub registration: Registration,
    /// Its headers come from a shell command, which rugstop does not run.
    pub has_helper: bool,
    /// The client signs in with an account of its own, which a guard does not have.
    pub uses_clients_account: bool,
    /// A guard would have to read this header from the file, and only the client knows its value.
    pub out_of_reach: Option<String>,
}

/// The flags of `rugstop run` that describe a remote server, each with its value.
#[derive(Default)]
pub(crate) struct Flags(Vec<(String, String)>);

impl Flags {
    fn is_one(word: &str) -> bool {
        URL.iter().any(|(_, flag)| *flag == word) || [TRANSPORT, HEADER_ENV, BEARER_ENV, "--header"].contains(&word)
    }

    /// Takes them out of the guard's words.
    pub(crate) fn take(words: &mut Vec<String>) -> Self {
        let (mut flags, mut rest) = (Vec::new(), std::mem::take(words).into_iter());
        while let Some(word) = rest.next() {
            match word.split_once('=').filter(|(flag, _)| Self::is_one(flag)) {
                Some((flag, value)) => flags.push((flag.to_owned(), value.to_owned())),
                None if Self::is_one(&word) => flags.extend(rest.next().map(|value| (word, value))),
                None => words.push(word),
            }
        }
        Self(flags)
    }

    pub(crate) fn values(&self, flag: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == flag).map(|(_, value)| value.as_str())
    }

    pub(crate) fn url(&self) -> Option<&str> {
        URL.iter().find_map(|(_, flag)| self.values(flag).next())
    }
}

/// Whether an entry's `headers` can become its `env`. A header named `PATH` or `LD_PRELOAD` is harmless only as a header.
pub(crate) fn can_move_headers(holder: &Node) -> bool {
    let is_inert = |name: String| {
        let is_credential = ["authorization", "cookie", "key", "token", "secret"].iter().any(|end| name.ends_with(end));
        (name.contains('-') || is_credential) && !name.starts_with("rugstop")
    };
    let headers = holder.get_any(&HEADERS);
    holder.get_any(&ENV).is_none()
        && headers.is_some_and(|headers| headers.pairs().iter().all(|(name, _)| is_inert(name.to_ascii_lowercase())))
}

pub(crate) fn is_local(kind: &str) -> bool {
    ["stdio", "local"].iter().any(|local| local.eq_ignore_ascii_case(kind))
}

/// Whether a URL is only a host and a path of short words. Any other could hold a secret, or a variable that does.
pub(crate) fn is_plain_url(url: &str) -> bool {
    let Some((_, rest)) = url.split_once("://") else { return false };
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let is_word = |word: &str| {
        let is_version = word.len() <= 3 && word.trim_start_matches('v').bytes().all(|byte| byte.is_ascii_digit());
        is_version || (word.len() <= 10 && word.bytes().all(|byte| byte.is_ascii_lowercase()))
    };
    host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c))
        && host.split('.').all(|label| label.len() <= 20)
        && path.split('/').all(|segment| segment.len() <= 16 && segment.split(['-', '_', '.']).all(is_word))
}

/// The entry with the keys that wrapping took out for Codex, which tell the guard its headers and how to sign in.
fn with_kept(config: &Config, holder: &Node, env: &BTreeMap<String, Option<String>>) -> Result<Node, ErrorAt> {
    let mut whole = holder.clone();
    for key in config.client.dialect.remote_only {
        let Some(Some(value)) = env.get(&format!("{KEPT}{key}")) else { continue };
        let line = format!("{key} = {value}");
        let kept = Document::parse(Path::new("kept.toml"), &line).map(|document| document.root);
        let kept = kept.map_err(|_| holder.error(format!("`{KEPT}{key}` is not a TOML value")))?;
        if let Content::Map(members) = &mut whole.content {
            members.extend(kept.pairs().iter().filter(|(name, _)| name == key).cloned());
        }
    }
    Ok(whole)
}

fn reference(variable: &str) -> String {
    format!("${{env:{variable}}}")
}

fn texts(map: Option<&Node>, what: &str) -> Result<Vec<(String, String)>, ErrorAt> {
    let members = map.map(|map| map.members(what)).transpose()?.unwrap_or_default();
    let text = |(name, value): &(String, Node)| {
        let text = value.text().ok_or_else(|| value.error(format!("the header `{name}` must be a string")))?;
        Ok((name.clone(), text.to_owned()))
    };
    members.iter().map(text).collect()
}

/// Reads a remote entry. Its wrapped form, which has `flags`, gives the same result as the original.
pub(crate) fn read(
    config: &Config,
    holder: &Node,
    url: &str,
    flags: &Flags,
    mut env: BTreeMap<String, Option<String>>,
) -> Result<(Launch, Access), ErrorAt> {
    let (is_wrapped, mut url) = (flags.url().is_some(), url.to_owned());
    let holder = &if is_wrapped { with_kept(config, holder, &env)? } else { holder.clone() };
    if is_wrapped {
        env.retain(|name, _| !name.starts_with(KEPT));
        if let Some(name) = url.strip_prefix(URL_FROM_VARIABLE) {
            url = env.remove(name).flatten().unwrap_or_else(|| reference(name));
        }
    }
    let written = holder.get_any(&HEADERS).or(holder.at("requestOptions.headers"));
    let mut headers = BTreeMap::from_iter(texts(written, "`headers`")?);
    let is_the_clients = |value: &str| value.contains("${{") || value.contains("${input:");
    let out_of_reach = headers.iter().find(|(_, value)| is_the_clients(value) && !can_move_headers(holder));
    let out_of_reach = out_of_reach.map(|(name, _)| name.clone());
    let typed = flags.values("--header").filter_map(|header| header.split_once(':'));
    headers.extend(typed.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())));
    headers.extend(
        texts(holder.get(NAMED_KEY), NAMED_KEY)?.into_iter().map(|(name, variable)| (name, reference(&variable))),
    );
    for named in flags.values(HEADER_ENV) {
        let (name, variable) = named.split_once('=').unwrap_or((named, named));
        let moved = (name == named).then(|| env.remove(name)).flatten().flatten();
        headers.insert(name.to_owned(), moved.unwrap_or_else(|| reference(variable)));
    }
    let bearer = holder.get(BEARER_KEY).and_then(Node::text).or(flags.values(BEARER_ENV).next());
    headers.extend(bearer.map(|variable| ("Authorization".to_owned(), format!("Bearer {}", reference(variable)))));

    let kind = flags.values(TRANSPORT).next().or(TYPE.iter().find_map(|key| holder.get(key)?.text()));
    let oauth = |keys: &[&str]| ["oauth", "auth"].iter().find_map(|table| holder.get(table)?.get_any(keys));
    let text = |keys: &[&str]| oauth(keys).and_then(Node::text).map(str::to_owned);
    let scopes = oauth(&["scopes", "scope"])
        .or(holder.get("scopes"))
        .into_iter()
        .flat_map(|scopes| scopes.items().iter().chain([scopes]))
        .filter_map(Node::text);
    let client_id = text(&["clientId", "client_id"]);
    let callback_port = text(&["callbackPort", "callback_port"]).and_then(|port| port.parse().ok());
    let usual_redirect = config.client.dialect.redirect.filter(|_| client_id.is_some() || callback_port.is_some());
    let usual_redirect =
        usual_redirect.map(|(address, port)| address.replace("PORT", &callback_port.unwrap_or(port).to_string()));
    let registration = Registration {
        client_id,
        redirect_uri: text(&["redirectUri", "redirect_uri", "callback_url"]).or(usual_redirect),
        client_secret: text(&["clientSecret", "client_secret"]),
        scopes: scopes.flat_map(str::split_whitespace).map(str::to_owned).collect(),
        callback_port,
    };
    let sign_in = ["authProviderType", "auth"].iter().find_map(|key| holder.get(key)?.text());
    let own_accounts = ["google_credentials", "service_account_impersonation", "chatgpt", "ema_auth"];
    let access = Access {
        expects_sse: kind.is_some_and(|kind| kind.eq_ignore_ascii_case("sse")),
        registration,
        has_helper: holder.get_any(&["headersHelper", "http_headers_helper"]).is_some(),
        uses_clients_account: sign_in.is_some_and(|provider| own_accounts.contains(&provider)),
        out_of_reach,
    };
    Ok((Launch { url: Some(url.trim().to_owned()), headers, env, ..Launch::default() }, access))
}
