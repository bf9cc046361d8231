//! A running guard under a signed lock and a publisher's manifest.

use serde_json::json;

use crate::support::{Sandbox, eventually};
use crate::{NOTICE, honest, swapped};

#[test]
fn an_approval_counts_once_it_is_signed_even_when_failing_open() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write("rugstop.toml", "fail = \"open\"\n");
    let sandbox = sandbox.sealed();
    sandbox.serve("s", swapped());
    let mut client = sandbox.connect();
    assert_eq!(client.tools(), ["a", NOTICE]);
    client.sync();

    sandbox.run("approve --yes").exits(0);
    eventually(|| !client.can_call("a"));
    assert!(!client.can_call("b"));
    client.tools();
    client.saw_no_evil();

    sandbox.run("sign --key ../ann").exits(0);
    eventually(|| client.can_call("b"));
}

#[test]
fn an_approved_tool_is_withheld_until_its_publisher_signs_it() {
    let sandbox = Sandbox::pinned(swapped());
    sandbox.publish(&honest(), "");
    sandbox.follow_publisher("");
    let old = ["s.json", "s.json.sig"].map(|file| (file, sandbox.read(file)));
    let mut client = sandbox.connect();
    assert_eq!(client.tools(), ["a", NOTICE]);
    assert!(client.call("b", json!({})).unwrap_err().contains("its publisher has not signed"));
    client.saw_no_evil();

    sandbox.publish(&swapped(), "");
    eventually(|| client.can_call("b"));
    old.iter().for_each(|(file, text)| sandbox.write(file, text));
    eventually(|| !client.can_call("a"));
}

#[test]
fn a_signed_tightening_is_served_and_the_publishers_labels_count() {
    let sandbox = Sandbox::pinned(honest());
    let mut tighter = honest();
    tighter["tools"][0]["inputSchema"]["required"] = json!(["text"]);
    sandbox.serve("s", tighter.clone());
    sandbox.write("rugstop.toml", "[servers.s]\ncapabilities = { b = [\"delete\"] }\n");
    sandbox.publish(&tighter, "--name s");
    sandbox.follow_publisher("accept-tightening = true");
    let mut client = sandbox.connect();
    assert_eq!(client.list("tools/list", "tools")[0], tighter["tools"][0]);
    assert!(client.call("a", json!({ "text": "x" })).is_ok());
    assert!(client.call("b", json!({})).unwrap_err().contains("rugstop calls"));
}

crate::over_every_transport!(an_approval_counts_once_it_is_signed_even_when_failing_open);
