//! Reads each kind of settings file, and keeps what decides which code runs.

use std::collections::BTreeSet;
use std::path::Path;

use rugstop_clients::leaves;

use super::{Kind, Values};

// A key is compared in lower case and without `-` and `_`. A `*` stands for any start or end.
const NPM_KEYS: &str = "*registry* *registries npmscopes scopes *proxy ca cafile *cafilepath *strictssl \
                        unsafehttpwhitelist *mirror *binaryhost* disturl nodeoptions nodegyp nodedir usenodeversion \
                        executionenv git python *shell ignorescripts enablescripts *allowallbuilds allowscripts \
                        onloadscript userconfig globalconfig configdependencies prefix global location cache cachedir \
                        cachefolder globalfolder storedir modulesdir modulesfolder package call tag before workspace \
                        *pnpmfile yarnpath plugins injectenvironmentfiles preload scanner env";
/// These choose no other code than a project without them would run.
const NPM_HARMLESS: [(&str, &str); 8] = [
    ("registry", "https://registry.npmjs.org"),
    ("registry", "https://registry.yarnpkg.com"),
    ("npmregistryserver", "https://registry.npmjs.org"),
    ("npmregistryserver", "https://registry.yarnpkg.com"),
    ("ignorescripts", "true"),
    ("enablescripts", "false"),
    ("strictssl", "true"),
    ("enablestrictssl", "true"),
];
const UV_KEYS: &str = "index indexurl extraindexurl defaultindex indexstrategy noindex findlinks sources cachedir \
                       *mirror pythondownloadsjsonurl allowinsecurehost *proxy overridedependencies \
                       extrabuilddependencies extrabuildvariables package";
const DENO_KEYS: &str = "importmap scopes links patch vendor";
const COMPOSE_KEYS: &str = "image build command entrypoint extends include volumes provider";
const LOADER_VARIABLES: &str = "path home xdgconfighome xdgcachehome bashenv ldpreload ldlibrarypath ldaudit dyld* \
                                nodeoptions nodepath nodeextracacerts nodetlsrejectunauthorized sslcertfile \
                                sslcertdir opensslconf npmconfig* yarn* pnpm* corepack* bunoptions bunconfig* \
                                buninstall* denodir denocert denov8flags jsrurl pythonpath pythonhome pythonstartup \
                                pythonuserbase pythonwarnings pythonpycacheprefix pythonplatlibdir virtualenv \
                                rubyopt rubylib perl5opt perl5lib phprc phpiniscandir javatooloptions javaoptions \
                                jdkjavaoptions classpath dotnetstartuphooks gitssh* gitconfig* gitexecpath dockerhost";
const CREDENTIALS: &str = "*token *password *username *auth *authident *secret *apikey *email";
const PYPI_HOSTS: [&str; 2] = ["pypi.org", "files.pythonhosted.org"];

fn plain(key: &str) -> String {
    key.to_ascii_lowercase().replace(['-', '_'], "")
}

fn matches_any(key: &str, patterns: &str) -> bool {
    let key = plain(key);
    patterns.split(' ').any(|pattern| match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => key.contains(pattern.trim_matches('*')),
        (true, false) => key.ends_with(pattern.trim_matches('*')),
        (false, true) => key.starts_with(pattern.trim_matches('*')),
        (false, false) => key == pattern,
    })
}

/// Whether a variable tells a runner, an interpreter or the system's loader what to load, or from where.
pub(in crate::launch) fn is_loader_variable(name: &str) -> bool {
    let is_installers = ["UV_", "PIP_", "PIPX_"].iter().any(|start| name.to_ascii_uppercase().starts_with(start));
    (is_installers || matches_any(name, LOADER_VARIABLES)) && !matches_any(name, CREDENTIALS)
}

/// Whether a key's value is a line for a shell.
pub(in crate::launch) fn is_task(key: &str) -> bool {
    key.starts_with("scripts.") || key.starts_with("tasks.")
}

/// `None` if the file does not parse, or if all of it counts.
pub(super) fn values(kind: &Kind, path: &Path, text: &str) -> Option<Values> {
    let picked = |counts: &dyn Fn(&[String], &str) -> bool| -> Option<Values> {
        let all = if text.trim().is_empty() { Vec::new() } else { leaves(path, text).ok()? };
        let picked = all.into_iter().filter(|(keys, value)| counts(keys, value));
        Some(picked.map(|(keys, value)| (keys.join("."), value)).collect())
    };
    let extension = path.extension().and_then(|extension| extension.to_str());
    match kind {
        Kind::Npm if matches!(extension, Some("yml" | "yaml" | "toml")) => picked(&counts_for_npm),
        Kind::Npm => Some(npmrc(text, path.ends_with(".yarnrc"))),
        Kind::Manifest(wanted) => {
            let mut values = picked(&|keys, value| counts_in_manifest(keys, value, wanted))?;
            // A `bin` that is one path has the package's own name, and npx takes a project for the package so named.
            let is_named = |name: &str| wanted.contains(&format!("bin.{}", name.rsplit('/').next().unwrap_or(name)));
            if !picked(&|keys, value| keys == ["name"] && is_named(value))?.is_empty() {
                values.extend(picked(&|keys, _| keys == ["name"] || keys == ["bin"])?);
            }
            Some(values)
        }
        Kind::Uv(command) if path.ends_with("pyproject.toml") => {
            picked(&|keys, value| counts_in_pyproject(keys, value, command.as_deref()))
        }
        Kind::Uv(_) => picked(&|keys, _| keys.first().is_some_and(|key| matches_any(key, UV_KEYS))),
        Kind::UvLock => Some(hosts(text)),
        // A version chooses among the installed interpreters, but a path can be any program.
        Kind::PythonVersion => {
            let paths = text.lines().map(str::trim).filter(|line| !line.starts_with('#') && line.contains(['/', '\\']));
            Some(paths.map(|line| ("interpreter".to_owned(), line.to_owned())).collect())
        }
        Kind::Compose => picked(&|keys, _| {
            keys.first().is_some_and(|key| key == "include")
                || keys.get(2).is_some_and(|key| matches_any(key, COMPOSE_KEYS))
        }),
        Kind::Env => Some(env_file(text)),
        Kind::Whole | Kind::Installed | Kind::Shadow => None,
    }
}

fn counts_for_npm(keys: &[String], value: &str) -> bool {
    let Some(last) = keys.last() else { return false };
    // These hold the names of packages or of hosts, and not of settings.
    let is_list = matches_any(&keys[0], "catalog catalogs overrides packageextensions allowbuilds test npmregistries");
    let is_harmless = keys.len() == 1 && NPM_HARMLESS.contains(&(plain(last).as_str(), value.trim_end_matches('/')));
    // A scope can be called `auth`.
    let is_credential = matches_any(last, CREDENTIALS) && !value.contains("://");
    !is_list && !is_harmless && !is_credential && keys.iter().any(|key| matches_any(key, NPM_KEYS))
}

/// Lines of `key=value`, or of `key value` for Yarn 1.
fn npmrc(text: &str, is_yarns: bool) -> Values {
    let (mut values, mut section) = (Vec::new(), "");
    for line in text.split(['\r', '\n']).map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')) {
        // A key that starts with `//` holds a registry's credentials.
        if line.is_empty() || line.starts_with([';', '#']) || line.trim_start_matches('"').starts_with("//") {
            continue;
        } else if line.starts_with('[') && line.ends_with(']') && !line.contains('=') {
            section = line;
            continue;
        }
        let (key, value) = line.split_once(if is_yarns { ' ' } else { '=' }).unwrap_or((line, "true"));
        let [key, value] = [key, value].map(|part| part.trim().trim_matches(['"', '\'']));
        let parts = Vec::from_iter(key.trim_end_matches("[]").trim_end_matches(':').split('.').map(str::to_owned));
        // npm expands variables and escapes in a key, so an odd one could be any setting.
        let is_odd = !parts.iter().all(|part| part.chars().all(|c| c.is_ascii_alphanumeric() || "@:/_-".contains(c)));
        if is_odd || counts_for_npm(&parts, value) {
            values.push((format!("{section}{key}"), value.to_owned()));
        }
    }
    values
}

fn counts_in_manifest(keys: &[String], value: &str, wanted: &[String]) -> bool {
    let Some(first) = keys.first() else { return false };
    let is_wanted = wanted.contains(&keys[..keys.len().min(2)].join("."));
    match first.as_str() {
        // A version comes from the registry, like any dependency.
        "packageManager" => value.contains("://"),
        "imports" => {
            let is_dependency = value.starts_with("npm:") || value.starts_with("jsr:");
            keys.get(1).is_some_and(|name| !name.starts_with('#') && (name.contains(':') || !is_dependency))
        }
        "pnpm" => keys.get(1).is_some_and(|key| matches_any(key, "configdependencies executionenv")),
        _ => is_wanted || matches_any(first, DENO_KEYS),
    }
}

fn counts_in_pyproject(keys: &[String], value: &str, command: Option<&str>) -> bool {
    match Vec::from_iter(keys.iter().map(String::as_str)).as_slice() {
        ["tool", "uv", key, ..] => matches_any(key, UV_KEYS) || value.contains("://"),
        ["build-system", "build-backend" | "backend-path"] => true,
        ["project", "scripts" | "gui-scripts", name] => Some(*name) == command,
        // A requirement with an address comes from no index.
        ["build-system" | "dependency-groups", ..] | ["project", "dependencies" | "optional-dependencies", ..] => {
            value.contains('@')
        }
        _ => false,
    }
}

fn hosts(text: &str) -> Values {
    let authorities = text.split("://").skip(1).filter_map(|rest| rest.split(['/', '"', '\'']).next());
    let hosts: BTreeSet<_> = authorities.filter_map(|authority| authority.rsplit('@').next()).collect();
    let others = hosts.into_iter().filter(|host| !PYPI_HOSTS.contains(host));
    others.map(|host| ("hosts".to_owned(), host.to_owned())).collect()
}

/// Programs disagree on this format, so each line that any of them would take as a variable is one.
fn env_file(text: &str) -> Values {
    let lines: Vec<_> = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()).collect();
    let variable = |place: usize| {
        let (name, value) = lines[place].split_once(['=', ':']).filter(|_| !lines[place].starts_with('#'))?;
        Some((place, name.split_whitespace().next_back()?, value.trim()))
    };
    let all: Vec<_> = (0..lines.len()).filter_map(variable).collect();
    let whole = |&(place, name, value): &(usize, &str, &str)| {
        // A quoted value goes on to its closing quote.
        let quotes = ['"', '\'', '`'];
        let open = value.chars().next().filter(|quote| quotes.contains(quote) && !value[1..].contains(*quote));
        let length = open.and_then(|quote| lines[place + 1..].iter().take(100).position(|line| line.contains(quote)));
        let rest = &lines[place + 1..place + length.map_or(1, |length| length + 2)];
        (name.to_owned(), [&[value], rest].concat().join(" ").trim_matches(quotes).to_owned())
    };
    let mut values: Values = all.iter().filter(|(_, name, _)| is_loader_variable(name)).map(whole).collect();
    // Some expand `$NAME` in a value.
    let references = values.iter().flat_map(|(_, value)| value.split('$').skip(1));
    let name_in = |rest: &str| {
        rest.trim_start_matches('{').chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect::<String>()
    };
    let mut used: BTreeSet<_> = references.map(name_in).collect();
    used.retain(|name| !is_loader_variable(name) && !rugstop_inspect::secrets::is_secret_name(name));
    values.extend(all.iter().filter(|(_, name, _)| used.contains(*name)).map(whole));
    values
}
