//! Any text as an argument, against rules and the vault. What passes is inside its bounds.

#![no_main]

use std::path::{Component, Path};
use std::sync::LazyLock;

use rugstop_contract::Capability;
use rugstop_guard::rules::{Action, Layer, LocalFiles, Owner, Profile, Rules, ToolCall, decide};
use rugstop_guard::{NoSharedState, Secret, Vault};
use serde_json::json;

const SECRET: &str = "s3cret/value+1";

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let rules = json!([
        { "tool": "write", "action": "deny", "unless": { "text": { "under": ["/work"] } } },
        { "tool": "send", "action": "deny", "unless": { "text": { "domain": ["example.com"] } } },
        { "tool": "pay", "action": "deny", "unless": { "text": { "max": 5 } } },
    ]);
    let mut layer = Layer { rules: serde_json::from_value(rules).unwrap(), home: "/home/a".into(), ..Layer::default() };
    layer.resources.deny = serde_json::from_value(json!(["file:///etc/*"])).unwrap();
    Rules { layers: vec![layer], profile: Profile::Strict, ..Rules::default() }
});

static FILES: LazyLock<LocalFiles> = LazyLock::new(|| LocalFiles {
    home: "/home/a".into(),
    working_folders: vec!["/work".into()],
    protected: vec![(Owner::Rugstop, "./rugstop.lock".to_owned()), (Owner::Client, "/home/a/*/mcp.json".to_owned())],
    ..LocalFiles::default()
});

static VAULT: LazyLock<Vault> = LazyLock::new(|| {
    let mut vault = Vault::default();
    vault.load(vec![Secret { name: "KEY".to_owned(), value: SECRET.to_owned(), tools: vec!["send".to_owned()] }]);
    vault
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (definition, arguments) = (json!({}), json!({ "text": text }));
    let passes = |tool, capability: Capability| {
        let call = ToolCall::new("s", tool, &definition, [capability].into(), &arguments).with_files(&FILES);
        decide(&RULES, &call, &mut NoSharedState).ruling.action != Action::Deny
    };
    if passes("write", Capability::Write) && text.starts_with('/') {
        let mut steps = Vec::new();
        for step in Path::new(text).components() {
            match step {
                Component::Normal(name) => steps.push(name),
                Component::ParentDir => drop(steps.pop()),
                _ => {}
            }
        }
        assert!(steps.first().is_some_and(|first| *first == "work"), "{text:?} is outside");
    }
    if let Some(url) = rugstop_wire::parse_url(text).ok().filter(|_| passes("send", Capability::Send)) {
        let host = url.host_str().unwrap().trim_end_matches('.');
        assert!(host == "example.com" || host.ends_with(".example.com"), "{text:?} goes to {host}");
    }
    assert!(!passes("pay", Capability::Write) || !text.trim().parse::<f64>().is_ok_and(|amount| amount > 5.001));
    passes("run", Capability::Execute);
    drop(RULES.on_resource(text, &FILES));

    assert!(text.contains(SECRET) || !VAULT.fill(text, Some("write")).contains(SECRET));
    let (before, after) = text.split_at(text.floor_char_boundary(text.len() / 2));
    assert!(!VAULT.scrub(&format!("{before}{SECRET}{after}")).contains(SECRET));
});
