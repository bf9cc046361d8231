//! The computer that this runs on: its name, its user and their browser.

use std::process::{Command, Stdio};

pub(crate) fn host() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

pub(crate) fn user() -> Option<String> {
    std::env::var(if cfg!(windows) { "USERNAME" } else { "USER" }).ok().filter(|name| !name.is_empty())
}

/// Opens the address in the user's browser. A failure is ignored, since the caller has printed the address too.
///
/// A server chooses the address of a sign-in, so no shell may see it. The usual crates for this use one under WSL.
pub fn open_browser(address: &str) {
    let (program, args): (_, &[&str]) = match std::env::consts::OS {
        "macos" => ("open", &[]),
        "windows" => ("rundll32", &["url.dll,FileProtocolHandler"]),
        _ => ("xdg-open", &[]),
    };
    let mut command = Command::new(program);
    command.args(args).arg(address).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    drop(command.spawn());
}
