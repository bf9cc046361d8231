//! Clients' configs in JSON, TOML and YAML. Wrapping and unwrapping leave each server as it was.

#![no_main]

use std::path::Path;
use std::sync::{Arc, LazyLock};

use rugstop_clients::{BaseDirs, Config, DenyRules, Edit, Entry, Server, Wrapper, split_command};

const FILES: [&str; 8] = [
    ".gemini/settings.json",
    ".mcp.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
    "opencode.json",
    ".codex/config.toml",
    ".continue/mcpServers/a.yaml",
    "/nowhere/home/.config/goose/config.yaml",
];

static CONFIGS: LazyLock<[Arc<Config>; FILES.len()]> = LazyLock::new(|| {
    let dirs = BaseDirs { home: "/nowhere/home".into(), root: "/nowhere".into(), cwd: "/nowhere".into() };
    FILES.map(|file| Config::named(&dirs, Path::new(file)))
});

fn check(config: &Arc<Config>, text: &str) -> Option<()> {
    if let Some(rules) = DenyRules::of(config) {
        drop((rules.found_in(text), rules.missing(text).and_then(|missing| rules.with(text, &missing))));
    }
    let entries = config.parse(text).ok()?;
    // A config can name any file to read its variables from, and one such as /dev/stdin never ends.
    for entry in entries.iter().filter(|_| !text.contains("dev") && !text.contains("proc")) {
        entry.written().map(|launch| split_command(entry.resolve(launch, &mut |_| None).invocation));
    }
    entries.iter().all(|entry| entry.wrapper.is_none()).then_some(())?;
    let wrapper = Wrapper(["rugstop", "run", "--name", "s", "--"].map(str::to_owned).into());
    let wrap = |entry: &Entry| matches!(entry.server, Server::Stdio(_)).then(|| Edit::Wrap(wrapper.clone()));
    let wrapped = config.edit(text, wrap).ok()?;
    let unwrapped = config.edit(&wrapped, |entry| entry.wrapper.as_ref().map(|_| Edit::Unwrap)).unwrap();
    let launches = |entries: &[Entry]| Vec::from_iter(entries.iter().map(|entry| entry.written().cloned()));
    assert_eq!(launches(&config.parse(&unwrapped).unwrap()), launches(&entries));
    Some(())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    CONFIGS.iter().for_each(|config| _ = check(config, text));
});
