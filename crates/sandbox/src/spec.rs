//! What a confined program may reach, and how that is handed to its supervisor.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{COMMAND, HostRule, Support};

/// The variable that carries the [`Spec`] and the kernel's features to the supervisor.
pub(crate) const VARIABLE: &str = "RUGSTOP_SANDBOX_SPEC";

/// Put before the name of a variable that is meant for the program, and must not act on the supervisor.
pub(crate) const DEFERRED: &str = "RUGSTOP_SANDBOX_ENV_";

/// What a confined program may reach, beyond the system's own files. All paths are absolute, and need not exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// Folders and files to read and run.
    pub read: Vec<PathBuf>,
    /// Folders and files to change too. A file comes with its journals and temporary copies, such as `NAME-wal`.
    pub write: Vec<PathBuf>,
    /// What can be neither read nor changed, even inside a grant.
    pub hidden: Vec<PathBuf>,
    /// The env files and logins that are known at the start. Each is hidden, unless a granted repository tracks it as
    /// it is. Programs load env files unasked, so most then do not look like ordinary files, or without namespaces are empty.
    pub secret_files: Vec<PathBuf>,
    /// Whether env files and registry logins are hidden at any depth of a grant. The program can still use one for as long as it holds
    /// what the program wrote, or what a granted repository tracks.
    pub hides_env_files: bool,
    /// What cannot be changed, created or removed, even inside a grant.
    pub read_only: Vec<PathBuf>,
    /// Like `hidden`, at any depth of a grant: `id_rsa`, `*.p12` or `.aws/credentials`. Letter case is ignored.
    pub hidden_names: Vec<String>,
    /// Like `read_only`, at any depth of a grant. Git's hooks and settings are protected without being named.
    pub read_only_names: Vec<String>,
    /// Those of `read` and `write` that were granted on purpose. Each lifts the protections at and above its own path,
    /// and may lead through a symbolic link that lies in a writable folder.
    pub exempt: Vec<PathBuf>,
    /// Folders of the caller's (second) that appear, writable, at other paths (first). It takes namespaces.
    pub stand_ins: Vec<(PathBuf, PathBuf)>,
    /// The private, lasting folder that appears in place of `$HOME`. It is created if it is missing.
    pub home: PathBuf,
    pub hosts: Vec<HostRule>,
    /// Whether the machine can reach the program on any free loopback port that it listens on. Otherwise that holds
    /// only for the loopback ports among `hosts`, and for a port that is picked at random if it has a public host.
    pub listens: bool,
    /// A Unix stream socket of the caller's, which gets each [`Report`](crate::Report) as a line of JSON.
    pub report: Option<PathBuf>,
    /// Whether the hosts that the program reaches are reported too, and the paths that it only looks for.
    pub learns: bool,
}

/// The command line that runs `words` confined. `env` is laid over the caller's variables, and `None` unsets one.
///
/// It fails only for a path that is not UTF-8.
pub fn wrap(
    spec: &Spec,
    own_program: &Path,
    words: &[String],
    env: &mut BTreeMap<String, Option<String>>,
) -> serde_json::Result<Vec<String>> {
    // The loader would otherwise run code from a granted folder in the supervisor, which is not confined.
    let acts_on_loader = |name: &String| name.starts_with("LD_") || name == "GCONV_PATH";
    let deferred: Vec<_> = env.iter().filter(|(name, _)| acts_on_loader(name)).map(|(name, _)| name.clone()).collect();
    for name in deferred {
        if let Some(Some(value)) = env.insert(name.clone(), None) {
            env.insert(format!("{DEFERRED}{name}"), Some(value));
        }
    }
    env.insert(VARIABLE.to_owned(), Some(serde_json::to_string(&(spec, Support::probe().0))?));
    let own = [own_program.display().to_string(), COMMAND.to_owned(), "--".to_owned()];
    Ok([&own, words].concat())
}
