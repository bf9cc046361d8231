//! The computer that this runs on: its name, its user and their browser.

use std::process::{Command, Stdio};

pub fn host() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

pub fn user() -> Option<String> {
    std::env::var(if cfg!(windows) { "USERNAME" } else { "USER" }).ok().filter(|name| !name.is_empty())
}

/// No shell sees the address. If this fails, it is on the screen.
pub fn open_browser(address: &str) {
    let usual: &[&str] = match std::env::consts::OS {
        "macos" => &["open"],
        "windows" => &["rundll32", "url.dll,FileProtocolHandler"],
        _ => &["xdg-open"],
    };
    drop(
        Command::new(usual[0])
            .args(&usual[1..])
            .arg(address)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn(),
    );
}
