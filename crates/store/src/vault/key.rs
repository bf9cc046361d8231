//! The vault's key: in the system's keyring, through the system's own program, or else in a private file.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use super::jwe::Key;
use crate::files::{self, Access};
use crate::{Folders, program};

pub(super) const KEYRING: &str = "keyring";
const FILE: &str = "file";
/// A locked keyring asks its user, who may be away.
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn file(folders: &Folders) -> PathBuf {
    folders.state.join("keys").join("vault.key")
}

/// Each state folder has its own key.
fn account(folders: &Folders) -> String {
    files::hashed_name(folders.state.as_os_str().as_encoded_bytes())
}

/// The key and where it is. One that is there already stays, since copies of an earlier vault need it.
pub(super) fn for_new_vault(folders: &Folders) -> Result<(Key, &'static str)> {
    if file(folders).exists() {
        return Ok((load(folders, FILE)?, FILE));
    }
    if let Ok(key) = load(folders, KEYRING) {
        return Ok((key, KEYRING));
    }
    let key: Key = crate::random::bytes()?;
    let (text, account) = (BASE64.encode(key), account(folders));
    // The key goes through a pipe, since other users can read a program's arguments.
    let stored = if cfg!(target_os = "macos") {
        run(&["/usr/bin/security", "-i"], &format!("add-generic-password -U -s rugstop -a {account} -w {text}\n"))
    } else {
        run(&["secret-tool", "store", "--label=rugstop vault", "service", "rugstop", "account", &account], &text)
    };
    if stored.is_some() && load(folders, KEYRING).is_ok_and(|kept| kept == key) {
        return Ok((key, KEYRING));
    }
    files::write(&file(folders), text.as_bytes(), Access::Private).map(|()| (key, FILE))
}

pub(super) fn load(folders: &Folders, place: &str) -> Result<Key> {
    let account = account(folders);
    let text = match place {
        KEYRING if cfg!(target_os = "macos") => {
            run(&["/usr/bin/security", "find-generic-password", "-s", "rugstop", "-a", &account, "-w"], "")
        }
        KEYRING => run(&["secret-tool", "lookup", "service", "rugstop", "account", &account], ""),
        _ => files::read_text_if_present(&file(folders))?,
    };
    let key = text.and_then(|text| BASE64.decode(text.trim()).ok()?.try_into().ok());
    key.with_context(|| match place {
        KEYRING => "the system's keyring did not give the vault's key; unlock the keyring, and try again".to_owned(),
        _ => format!(
            "the vault's key, {}, is missing or damaged; restore it, or delete it and the vault",
            file(folders).display()
        ),
    })
}

/// What the program printed, if it succeeded in time.
fn run(words: &[&str], input: &str) -> Option<String> {
    let mut command = Command::new(words.first()?);
    // Clients start servers with few variables, and the session's bus is at its usual place.
    if let (None, Ok(user)) = (std::env::var_os("XDG_RUNTIME_DIR"), std::fs::read_to_string("/proc/self/loginuid")) {
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", user.trim()));
    }
    program::run(command.args(&words[1..]).stdout(Stdio::piped()), input.as_bytes(), TIMEOUT).ok()
}
