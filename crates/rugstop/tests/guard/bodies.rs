//! Instructions that a server serves are verified as they are read.

use rugstop_contract::Digest;
use serde_json::{Value, json};

use crate::support::{Sandbox, tool, with};

fn capture(text: &str) -> Value {
    let uris = ["skill://a/SKILL.md", "file:///b/SKILL.md", "data://1"];
    let contents: Value = uris.iter().chain(&["ui://app", "skill://made/x"]).map(|uri| (*uri, text)).collect();
    json!({
        "tools": [with(tool("t", "Shows."), json!({ "_meta": { "ui": { "resourceUri": "ui://app" } } }))],
        "prompts": [{ "name": "plain" }, { "name": "filled", "arguments": [{ "name": "x" }] }],
        "resources": uris.map(|uri| json!({ "uri": uri })),
        "resourceTemplates": [{ "uriTemplate": "skill://made/{name}" }],
        "script": { "contents": contents, "prompt": text },
    })
}

#[test]
fn a_changed_body_fails_diff_and_is_withheld() {
    let uris = ["skill://a/SKILL.md", "file:///b/SKILL.md", "ui://app"];
    let sandbox = Sandbox::pinned(capture("One.\nTwo."));
    sandbox.serve("s", capture("One.\r\nTwo."));
    let mut client = sandbox.connect();
    assert_eq!(uris.map(|uri| client.can_read(uri)), [true; 3]);

    sandbox.serve("s", capture("One.\nEVIL"));
    assert_eq!(uris.map(|uri| client.can_read(uri)), [false; 3]);
    assert!(!client.can_read("skill://made/x"));
    client.saw_no_evil();
    assert!(client.can_read("data://1"));
    sandbox.run("approve s/skill://made/x --yes").exits(0);
    let findings = sandbox.run("diff --json").exits(1).findings();
    assert_eq!(
        findings,
        [
            "drift resource file:///b/SKILL.md prose",
            "drift resource skill://a/SKILL.md prose",
            "drift resource ui://app prose"
        ]
    );
    assert!(sandbox.connect().can_read("skill://made/x"));
}

#[test]
fn a_setting_pins_other_resources_and_argument_free_prompts() {
    let sandbox = Sandbox::new();
    sandbox.write("rugstop.toml", "pin-bodies = true");
    sandbox.serve("s", capture("Good."));
    sandbox.run("scan").exits(0);
    let mut client = sandbox.connect();
    for (text, is_approved) in [("Good.", true), ("Other.", false)] {
        sandbox.serve("s", capture(text));
        let gets = ["plain", "filled"]
            .map(|name| client.request("prompts/get", json!({ "name": name })).get("result").is_some());
        assert_eq!((gets, client.can_read("data://1")), ([is_approved, true], is_approved));
    }
    assert!(sandbox.run("diff --json").findings().contains(&"drift prompt plain prose".to_owned()));
}

#[test]
fn the_skills_extension_is_pinned_and_its_digests_are_held_to() {
    let capture = |description: &str, script: &str| {
        let files = [json!({ "uri": "skill://a/run.sh", "digest": Digest::of_bytes(b"make") })];
        json!({
            "initialize": { "capabilities": { "extensions": { "io.modelcontextprotocol/skills": {} } } },
            "skills": [{ "uri": "skill://a/SKILL.md", "frontmatter": { "description": description }, "resources": files }],
            "script": { "contents": { "skill://a/run.sh": script } },
        })
    };
    let sandbox = Sandbox::pinned(capture("Good.", "make"));
    let mut client = sandbox.connect();
    for (served, is_approved) in [(capture("Good.", "make"), true), (capture("EVIL", "EVIL"), false)] {
        sandbox.serve("s", served);
        assert_eq!(client.list("skills/list", "skills").len(), usize::from(is_approved));
        assert_eq!(
            client.request("skills/get", json!({ "uri": "skill://a/SKILL.md" })).get("result").is_some(),
            is_approved
        );
        assert_eq!(client.can_read("skill://a/run.sh"), is_approved);
    }
    client.saw_no_evil();
    assert_eq!(sandbox.run("diff --json").exits(1).findings(), ["drift skill skill://a/SKILL.md prose"]);
}

crate::over_every_transport!(
    a_changed_body_fails_diff_and_is_withheld,
    a_setting_pins_other_resources_and_argument_free_prompts,
    the_skills_extension_is_pinned_and_its_digests_are_held_to
);
