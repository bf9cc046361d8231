//! The settings files of package managers, which are hidden while they hold a credential.

use std::path::Path;

use rugstop_inspect::secrets;

const NAMES: [&str; 7] = [".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".bunfig.toml", "pip.conf", "uv.toml"];

/// Whether a file of this name can hold a login to a registry.
pub fn is_registry_settings(path: &Path) -> bool {
    path.file_name().is_some_and(|own| NAMES.iter().any(|name| own.eq_ignore_ascii_case(name)))
}

/// Whether the text of such a file has a credential, and not just the name of a variable.
pub fn holds_login(text: &str) -> bool {
    text.lines().any(|line| {
        let Some((key, value)) = line.split_once('=').or_else(|| line.split_once(": ")) else { return false };
        let (key, value) = (key.to_lowercase(), value.trim().trim_matches(['"', '\'']));
        let is_login = ["_auth", "token", "password", "authident"].iter().any(|word| key.contains(word));
        !value.is_empty() && !value.starts_with('$') && (is_login || secrets::redact(line) != line)
    })
}
