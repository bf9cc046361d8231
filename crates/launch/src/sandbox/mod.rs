//! Puts a program into the sandbox, with the variables and the runtime that any program needs.

mod runtime;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rugstop_contract::text::is_among;
use rugstop_contract::{Invocation, Launcher};
use rugstop_inspect::secrets;
use rugstop_sandbox::{HostRule, Spec, Support};
pub use runtime::{Runtime, find_program};

const HARMLESS: &str = "PATH HOME USER LOGNAME SHELL TERM COLORTERM NO_COLOR LANG LANGUAGE TZ PYTHONUNBUFFERED \
                        PYTHONUTF8 PYTHONIOENCODING PYTHONDONTWRITEBYTECODE PYENV_VERSION RBENV_VERSION NODENV_VERSION \
                        RUSTUP_TOOLCHAIN NVM_DIR VIRTUAL_ENV CONDA_PREFIX";
/// These name certificates, libraries and runtimes, which a program may then read.
const RUNTIME_PATHS: &str = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
                             GIT_SSL_CAINFO LD_LIBRARY_PATH PYTHONPATH NODE_PATH PYENV_ROOT RBENV_ROOT ASDF_DIR \
                             ASDF_DATA_DIR MISE_DATA_DIR VOLTA_HOME JAVA_HOME DOTNET_ROOT GOROOT RUSTUP_HOME GEM_HOME \
                             GEM_PATH UV_PYTHON_INSTALL_DIR PLAYWRIGHT_BROWSERS_PATH";
const PROXIES: &str = "http_proxy https_proxy all_proxy no_proxy";

/// Whether every confined program gets this variable of the user's.
pub fn is_harmless(name: &str) -> bool {
    is_among(HARMLESS, name) || is_among(RUNTIME_PATHS, name) || name.starts_with("LC_")
}

/// The supervisor connects through these, and keeps them from the program.
pub fn is_proxy(name: &str) -> bool {
    is_among(PROXIES, &name.to_ascii_lowercase())
}

/// A variable as the program would see it without a sandbox.
pub fn variable(invocation: &Invocation, name: &str) -> Option<String> {
    invocation.env.get(name).cloned().unwrap_or_else(|| std::env::var(name).ok())
}

/// rugstop's own variables, without those that are not UTF-8.
pub fn inherited() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// Makes the invocation start inside the sandbox, if this machine has one. It keeps its own variables, and inherits
/// only the harmless ones and those that `inherits` accepts.
pub fn confine(invocation: &mut Invocation, spec: &Spec, inherits: impl Fn(&str) -> bool) -> io::Result<()> {
    let is_kept = |name: &str| is_harmless(name) || is_proxy(name) || is_for_windows(name) || inherits(name);
    let kept = inherited().filter(|(name, _)| is_kept(name)).map(|(name, value)| (name, Some(value)));
    let mut env: BTreeMap<_, _> = kept.chain(invocation.env.clone()).collect();
    let mut words = Vec::new();
    if Support::probe().confines() {
        words = rugstop_sandbox::wrap(spec, &std::env::current_exe()?, &[], &mut env)?;
    }
    let env = env.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    invocation.launcher = Some(Launcher { words, env });
    Ok(())
}

/// Windows starts no program without these.
fn is_for_windows(name: &str) -> bool {
    cfg!(windows) && is_among("SYSTEMROOT COMSPEC PATHEXT", &name.to_ascii_uppercase())
}

/// The hosts of the URLs in a text. One on this machine or a private network is held to its port.
pub fn hosts_of_urls(text: &str) -> Vec<HostRule> {
    let mut rules = Vec::new();
    for (at, mark) in text.match_indices("://") {
        let scheme = text[..at].rsplit(|letter: char| !letter.is_ascii_alphanumeric() && letter != '+').next();
        let scheme = scheme.unwrap_or_default().to_ascii_lowercase();
        let is_web = scheme.split('+').any(|part| is_among("http https ws wss", part));
        let rest = &text[at + mark.len()..];
        let rest = &rest[..rest.floor_char_boundary(2000)];
        let url = rest.split(|letter: char| letter.is_whitespace() || "\"'`".contains(letter)).next().unwrap_or(rest);
        // People leave a slash in a database's password unescaped.
        let head = url.split(if is_web { &['/', '?', '#'][..] } else { &['?'] }).next().unwrap_or(url);
        let authority = head.rsplit('@').next().unwrap_or(head).split(['/', ';', '#', ')']).next().unwrap_or(head);
        if is_among("file sqlite sqlite3 duckdb unix s3 gs", scheme.split('+').next().unwrap_or_default()) {
            continue;
        }
        for place in authority.split(',') {
            let place = match place.split_once('.').filter(|_| scheme.ends_with("+srv")) {
                Some((_, domain)) => format!("*.{domain}"),
                None if place.contains('*') => continue,
                None => place.to_owned(),
            };
            let Ok(rule) = place.parse::<HostRule>() else { continue };
            let port = scheme.split('+').find_map(usual_port).filter(|_| !is_web || rule.is_local());
            let with_port =
                port.filter(|_| rule.port().is_none()).and_then(|port| format!("{place}:{port}").parse().ok());
            rules.push(with_port.unwrap_or(rule));
        }
    }
    rules
}

/// The port of a URL's scheme, or of a service that a variable is named after.
pub fn usual_port(service: &str) -> Option<u16> {
    Some(match service {
        "http" | "ws" => 80,
        "https" | "wss" => 443,
        "ssh" | "sftp" => 22,
        "pg" | "postgres" | "postgresql" => 5432,
        "mysql" | "mariadb" => 3306,
        "mssql" | "sqlserver" => 1433,
        "mongo" | "mongodb" => 27017,
        "redis" | "rediss" | "valkey" => 6379,
        "bolt" | "neo4j" => 7687,
        "amqp" => 5672,
        "ollama" => 11434,
        _ => return None,
    })
}

/// Confines a package's install script or build to `folder`. Scripts download from anywhere, so they get the public
/// internet and the mirrors that variables name, and therefore no secret.
pub(crate) fn confine_script(
    invocation: &mut Invocation,
    folder: &Path,
    programs: &[&Path],
    home: PathBuf,
) -> io::Result<()> {
    let is_plain =
        |name: &str, value: &str| is_proxy(name) || is_harmless(name) || secrets::redact_setting(name, value) == value;
    let is_setting = |name: &str| {
        let name = name.to_ascii_uppercase();
        let is_for_downloads = name.starts_with("NPM_CONFIG_") || name.contains("MIRROR") || name.contains("DOWNLOAD");
        is_for_downloads && !name.ends_with("CACHE") && !name.ends_with("CONFIG")
    };
    for (name, value) in inherited().filter(|(name, _)| is_setting(name)) {
        invocation.env.entry(name).or_insert(Some(value));
    }
    invocation.env.retain(|name, value| value.as_ref().is_none_or(|value| is_plain(name, value)));
    let may_sign_in = |flag: &str| flag.starts_with('_') || flag.contains("//");
    invocation.args.retain(|arg| !arg.strip_prefix("--").is_some_and(may_sign_in));

    let settings = invocation.env.iter().filter(|(name, _)| is_setting(name) && !name.to_lowercase().contains("proxy"));
    let mirrors = settings.filter_map(|(_, value)| value.as_deref()).flat_map(hosts_of_urls);
    let users_home = PathBuf::from(variable(invocation, "HOME").unwrap_or_default());
    let mut runtime = Runtime::of(invocation, &users_home, invocation.cwd.as_deref().unwrap_or(folder));
    for program in programs {
        runtime.add_program(&program.to_string_lossy());
    }
    for compiler in ["cc", "make"] {
        runtime.add_program(compiler);
    }
    let spec = Spec {
        read: runtime.into_paths().into_iter().collect(),
        write: vec![folder.to_owned()],
        exempt: vec![folder.to_owned()],
        hosts: mirrors.chain([HostRule::PUBLIC]).collect(),
        home,
        ..Spec::default()
    };
    confine(invocation, &spec, |_| false)
}
