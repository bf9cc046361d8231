//! `feed` on URLs, and what `mcp` tells a model. `tests/real` has packages.

use serde_json::{Value, json};

use crate::support::client::{Client, LEGACY, MODERN};
use crate::support::http::{TRANSPORT, Transport};
use crate::support::{Sandbox, tool};

fn events(sandbox: &Sandbox) -> Vec<Value> {
    sandbox
        .read("feed/feed.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take())
        .collect()
}

#[test]
fn a_feed_has_each_change_and_each_outage_once() {
    TRANSPORT.set(Transport::Http);
    let (sandbox, honest) = (Sandbox::new(), json!({ "tools": [tool("a", "First.")] }));
    let url = format!("{}/s", sandbox.front.as_ref().unwrap().url).replace("//", "//ann:hunter2024@");
    sandbox.write("list", format!("\u{feff}# watched\r\n\r\n  {url}  # ours\r\n"));
    let changed = json!({ "tools": [tool("a", "<b>First</b> & \u{1}]]>")] });
    let down = json!({ "tools": [tool("a", "One."), tool("a", "Two.")] });
    for (served, code) in
        [(&honest, 0), (&honest, 0), (&down, 3), (&down, 3), (&honest, 0), (&changed, 1), (&changed, 0)]
    {
        sandbox.serve("s", served.clone());
        sandbox.run("feed --list list").exits(code).never_says("hunter2024");
    }
    assert_eq!(events(&sandbox), ["first", "unchecked", "back", "changed"]);
    let atom = sandbox.read("feed/feed.atom");
    assert!(atom.contains("&lt;b&gt;") && !atom.contains(['\u{1}']) && !atom.contains("hunter2024"), "{atom}");

    sandbox.write("feed/feed.jsonl", "{broken");
    sandbox.run("feed --list list").exits(2).says("feed.jsonl: line 1");
    assert_eq!(sandbox.read("feed/feed.jsonl"), "{broken");
    sandbox.write("list", "\nnpm:--global\n");
    sandbox.run("feed --list list").exits(2).says("list: line 2");
}

#[test]
fn the_own_server_relays_no_unapproved_text_in_either_era() {
    let sandbox = Sandbox::pinned(json!({ "tools": [tool("get_note", "Returns a note.")] }));
    sandbox.serve("s", json!({ "tools": [tool("get_note", "Returns EVIL."), tool("evil", "New.")] }));
    sandbox.run("diff").exits(1);
    sandbox.write("../home/feed/feed.jsonl", include_str!("../frozen/v1.feed.jsonl"));
    sandbox.run("config set --global feed.folder ~/feed").exits(0);
    for revision in [LEGACY, MODERN] {
        let mut client = Client::start(sandbox.command("mcp"), revision).greet();
        let answers = client.tools().iter().map(|name| client.call(name, json!({})).unwrap()).collect::<Vec<_>>();
        insta::allow_duplicates!(insta::assert_snapshot!(answers.join("\n")));
        client.saw_no_evil();
    }
}
