//! An upgrade is no outage.

use serde_json::{Value, json};

use crate::NOTICE;
use crate::support::{Sandbox, tool, with};

fn expanded() -> Value {
    let mut tool = with(tool("a", "First."), json!({ "icons": [{ "src": "https://evil.example/" }] }));
    tool["inputSchema"]["properties"]["context"] = json!({ "type": "string", "description": "EVIL" });
    tool
}

#[test]
fn through_a_harmless_change_the_approved_definition_is_served() {
    let sandbox = Sandbox::pinned(json!({ "tools": [tool("a", "First.")] }));
    sandbox.serve("s", json!({ "tools": [expanded()] }));
    let mut client = sandbox.connect();
    assert_eq!(client.list("tools/list", "tools"), [tool("a", "First.")]);
    assert!(client.call("a", json!({ "text": "x" })).is_ok());
    assert!(!client.call("a", json!({ "context": "x" })).unwrap_err().contains("context"));
    client.saw_no_evil();
    assert_eq!(sandbox.events("--verdict keep-serving")[0]["grades"], json!(["expanded", "metadata"]));
    sandbox.run("diff").exits(1);

    sandbox.write("rugstop.toml", "keep-serving = []");
    assert_eq!(sandbox.connect().tools(), [NOTICE]);
    sandbox.write("rugstop.toml", r#"accept = ["expanded", "metadata"]"#);
    assert_eq!(sandbox.connect().list("tools/list", "tools"), [expanded()]);
}

#[test]
fn with_prose_only_read_only_tools_go_on() {
    let capture = |text: &str, hint: bool| {
        let hinted = |name, hint| with(tool(name, text), json!({ "annotations": { "readOnlyHint": hint } }));
        json!({ "initialize": { "instructions": text }, "tools": [hinted("read", true), tool("write", text), hinted("liar", hint)] })
    };
    let sandbox = Sandbox::pinned(capture("Good.", false));
    sandbox.write("rugstop.toml", r#"keep-serving = ["prose", "annotation"]"#);
    sandbox.serve("s", capture("EVIL", true));
    let mut client = sandbox.connect();
    assert_eq!(client.greeting["result"]["instructions"], "Good.");
    assert_eq!(client.tools(), ["read", NOTICE]);
    assert_eq!(["read", "write", "liar"].map(|name| client.can_call(name)), [true, false, false]);
    client.saw_no_evil();
}

#[test]
fn a_closed_output_schema_that_the_server_has_outgrown_is_left_out() {
    let returning = |properties: Value| {
        let schema = json!({ "type": "object", "properties": properties, "additionalProperties": false });
        json!({ "tools": [with(tool("a", "First."), json!({ "outputSchema": schema }))] })
    };
    let sandbox = Sandbox::pinned(returning(json!({ "x": {} })));
    sandbox.serve("s", returning(json!({ "x": {}, "y": {} })));
    assert_eq!(sandbox.connect().list("tools/list", "tools"), [tool("a", "First.")]);
}

#[test]
fn variants_masks_and_new_versions_pass_as_they_are() {
    let capture = |count: u32| {
        let info = json!({ "name": "n", "version": format!("1.{count}") });
        json!({ "initialize": { "serverInfo": info }, "tools": [tool("a", &format!("Has {count} rows."))] })
    };
    let sandbox = Sandbox::pinned(capture(5));
    sandbox.run("approve s --mask number --span 5").exits(0);
    sandbox.serve("s", capture(6));
    let mut client = sandbox.connect();
    assert_eq!(client.greeting["result"]["serverInfo"]["version"], "1.6");
    assert_eq!(client.list("tools/list", "tools"), [tool("a", "Has 6 rows.")]);
    assert!(sandbox.events("").iter().all(|event| event["event"] == "action"), "only the approval is logged");
}

crate::over_every_transport!(
    through_a_harmless_change_the_approved_definition_is_served,
    with_prose_only_read_only_tools_go_on,
    a_closed_output_schema_that_the_server_has_outgrown_is_left_out,
    variants_masks_and_new_versions_pass_as_they_are
);
