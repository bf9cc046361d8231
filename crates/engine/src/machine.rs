//! The computer that this runs on: its name, its user and their browser.

pub(crate) fn host() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

pub(crate) fn user() -> Option<String> {
    std::env::var(if cfg!(windows) { "USERNAME" } else { "USER" }).ok().filter(|name| !name.is_empty())
}

/// Opens the address in the user's browser. A failure is ignored, since the caller has printed the address too.
pub fn open_browser(address: &str) {
    let address = address.to_owned();
    // Some browsers return only when they are closed.
    drop(std::thread::Builder::new().spawn(move || webbrowser::open(&address)));
}
