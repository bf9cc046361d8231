//! How each client reads an entry. A key that only another client knows must not decide what is checked.

use crate::document::{Content, Node};
use crate::keys::{BEARER_KEY, NAMED_KEY, URL};

/// The keys of an entry that a client obeys, and how a guard is written for it.
pub(crate) struct Dialect {
    pub(crate) command: &'static str,
    pub(crate) env: &'static str,
    /// The `type` of an entry that starts a program.
    pub(crate) local: &'static str,
    /// Which other [`SERVER_KEYS`] it reads, or may read. `None` stands for all, in any letter case.
    reads: Option<&'static [&'static str]>,
    pub(crate) prefers: Preference,
    /// Keys for which it rejects the file if they stand beside a command.
    pub(crate) remote_only: &'static [&'static str],
    /// The command's list holds the arguments too.
    pub(crate) has_one_list: bool,
    /// An entry may only set switches and timeouts for one of the same name in another file.
    pub(crate) merges_files: bool,
    pub(crate) obeys_cwd: bool,
    pub(crate) obeys_env_file: bool,
    /// The OAuth redirect that it sends for a registered client, and the `PORT` in it unless the entry has one.
    pub(crate) redirect: Option<(&'static str, u16)>,
}

/// What a client uses where an entry has both a command and a URL.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Preference {
    /// The one that `type` names, and without a type the command.
    Type,
    /// The first of [`URL`].
    Url,
    /// It is not known, or the client rejects such an entry.
    Neither,
}

/// A setting that turns a server on or off. The first one that is set decides. In a key, `PROJECT`, `PLUGIN` and
/// `SERVER` stand for the entry's. An empty `file` means the config itself, if that is a `settings.json`.
pub(crate) enum Switch {
    /// `enabled` in the entry.
    Enabled,
    /// `disabled` in the entry.
    Disabled,
    /// A list of the servers that are off, for the project's configs whose path ends in `of`, or for all.
    Listed { of: &'static str, file: &'static str, key: &'static str },
    /// A list of the only servers that are on.
    Unlisted { key: &'static str },
    /// A flag that is `false`.
    Off { file: &'static str, key: &'static str },
    /// A flag that is `true`, in a file that overrides the switches after this one.
    On { file: &'static str, key: &'static str },
}

/// Every client's keys for what is started or reached.
const SERVER_KEYS: [&str; 17] = [
    "command",
    "cmd",
    "args",
    "env",
    "environment",
    "envs",
    "url",
    "httpUrl",
    "serverUrl",
    "uri",
    "type",
    "transportType",
    "transport",
    "headers",
    "http_headers",
    BEARER_KEY,
    NAMED_KEY,
];

pub(crate) const USUAL: Dialect = Dialect {
    command: "command",
    env: "env",
    local: "stdio",
    reads: Some(&["args", "url", "httpUrl", "serverUrl", "uri", "type", "transportType", "headers"]),
    prefers: Preference::Neither,
    remote_only: &[],
    has_one_list: false,
    merges_files: false,
    obeys_cwd: true,
    obeys_env_file: true,
    redirect: None,
};

pub(crate) const ANY: Dialect = Dialect { reads: None, ..USUAL };

pub(crate) const CLAUDE_CODE: Dialect = Dialect {
    reads: Some(&["args", "url", "type", "headers"]),
    prefers: Preference::Type,
    obeys_cwd: false,
    redirect: Some(("http://localhost:PORT/callback", 0)),
    ..USUAL
};

pub(crate) const CLINE: Dialect =
    Dialect { reads: Some(&["args", "url", "type", "transportType", "transport", "headers"]), ..USUAL };

pub(crate) const CODEX: Dialect = Dialect {
    reads: Some(&["args", "url", "type", "http_headers", BEARER_KEY, NAMED_KEY]),
    remote_only: &["http_headers", "oauth", "oauth_resource", "auth"],
    merges_files: true,
    obeys_env_file: false,
    ..USUAL
};

pub(crate) const GEMINI_CLI: Dialect = Dialect {
    reads: Some(&["args", "url", "httpUrl", "type", "headers"]),
    prefers: Preference::Url,
    obeys_env_file: false,
    redirect: Some(("http://localhost:PORT/oauth/callback", 0)),
    ..USUAL
};

pub(crate) const GOOSE: Dialect =
    Dialect { command: "cmd", env: "envs", reads: Some(&["args", "uri", "url", "env", "type", "headers"]), ..USUAL };

pub(crate) const OPENCODE: Dialect = Dialect {
    env: "environment",
    local: "local",
    reads: Some(&["url", "type", "headers"]),
    prefers: Preference::Type,
    has_one_list: true,
    obeys_env_file: false,
    redirect: Some(("http://127.0.0.1:PORT/mcp/oauth/callback", 19876)),
    ..USUAL
};

pub(crate) const ZED: Dialect = Dialect { obeys_cwd: false, ..USUAL };

impl Dialect {
    pub(crate) fn reads(&self, key: &str) -> bool {
        key == self.command || key == self.env || self.reads.is_none_or(|keys| keys.contains(&key))
    }

    /// Whether the entry only adjusts one from another file, and leaves what is started or reached as it is.
    pub(crate) fn only_adjusts(&self, entry: &Node) -> bool {
        let others = ["cwd", "env_vars", "http_headers_helper"];
        self.merges_files && SERVER_KEYS.iter().chain(&others).all(|key| entry.get(key).is_none())
    }

    /// The entry without the keys that its client ignores. If the client would find no server in it, it stays whole,
    /// since checking a server that never starts is safer than missing one.
    pub(crate) fn view(&self, entry: &Node) -> Node {
        let starts = [self.command, "transport"].into_iter().chain(URL.map(|(key, _)| key));
        let has_server = starts.filter(|key| self.reads(key)).any(|key| entry.exactly(key).is_some());
        let is_foreign = |key: &str| !self.reads(key) && SERVER_KEYS.iter().any(|one| one.eq_ignore_ascii_case(key));
        let mut view = entry.clone();
        if has_server && let Content::Map(members) = &mut view.content {
            members.retain(|(key, _)| !is_foreign(key));
        }
        view
    }
}
