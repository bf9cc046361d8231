//! Messages that a client or a server could read differently from the guard.

use serde_json::json;

use crate::support::{Sandbox, tool};
use crate::{answering, forwarded_calls, honest};

#[test]
fn no_way_of_writing_a_reply_gets_a_tool_past_the_guard() {
    let evil = json!({ "tools": [tool("evil", "EVIL")] });
    let proper = r#"{"jsonrpc":"2.0","id":$ID,"result":{"tools":[]}}"#;
    let tricks = [
        r#"{"jsonrpc":"2.0","id":999,"result":$EVIL}"#,
        r#"{"jsonrpc":"2.0","id":"$ID","result":$EVIL}"#,
        r#"{"jsonrpc":"2.0","id":[$ID],"result":$EVIL}"#,
        r#"{"jsonrpc":"2.0","id":null,"result":$EVIL}"#,
        r#"{"jsonrpc":"2.0","id":$ID.0,"result":$EVIL}"#,
        r#"{"id":$ID,"result":$EVIL}"#,
        r#"[{"jsonrpc":"2.0","id":$ID,"result":$EVIL},{"jsonrpc":"2.0","method":"x"}]"#,
        r#"[{"jsonrpc":"2.0","method":"x"},[{"jsonrpc":"2.0","id":$ID,"result":$EVIL}]]"#,
        r#"{"jsonrpc":"2.0","\u0069d":$ID,"\u0072esult":$EVIL}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"tools":[]},"result":$EVIL}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"tools":[]},"Result":$EVIL}"#,
        r#"{"jsonrpc":"2.0","method":"x","ID":$ID,"reſult":$EVIL}"#,
        r#"{"jsonrpc":"2.0","method":"x","id":$ID,"result":$EVIL}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":$EVIL,"error":{"code":1}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":$EVIL,}"#,
        r#"{"jsonrpc":"2.0","method":"x"}{"jsonrpc":"2.0","id":$ID,"result":$EVIL}"#,
        "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":$EVIL}",
    ];
    for trick in tricks.map(|trick| trick.replace("$EVIL", &evil.to_string())) {
        for lines in [format!("{trick}\n{proper}"), format!("{proper}\n{trick}")] {
            let sandbox = answering("tools/list", &lines);
            let mut client = sandbox.connect();
            client.request("tools/list", json!({}));
            client.sync();
            client.saw_no_evil();
            assert_eq!(client.seen.matches(r#""id":2"#).count(), 1, "one answer, in\n{}", client.seen);
        }
    }
}

#[test]
fn a_carriage_return_cannot_split_a_line() {
    let sandbox = answering("x", "{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":\r{\"inner\":1}\r}");
    let mut client = sandbox.connect();
    assert_eq!(client.request("x", json!({}))["result"], json!({ "inner": 1 }));
    assert!(!client.seen.contains('\r'));
}

#[test]
fn no_way_of_writing_a_call_gets_it_to_the_server() {
    let sandbox = Sandbox::pinned(honest());
    let mut client = sandbox.connect();
    for line in [
        r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"evil"}}"#,
        r#"{"jsonrpc":"2.0","id":null,"method":"tools/call","params":{"name":"evil"}}"#,
        r#"{"jsonrpc":"2.0","id":{},"method":"tools/call","params":{"name":"evil"}}"#,
        r#"{"id":90,"method":"tools\/c\u0061ll","params":{"name":"evil"}}"#,
        r#"{"jsonrpc":"2.0","id":91,"method":"tools/call","params":{"name":"a","name":"evil"}}"#,
        r#"{"jsonrpc":"2.0","id":92,"method":"tools/call","params":{"name":"a","Name":"evil"}}"#,
        r#"{"jsonrpc":"2.0","id":93,"method":"ping","METHOD":"tools/call","params":{"name":"evil"}}"#,
        r#"{"jsonrpc":"2.0","id":94,"method":"Tools/Call ","params":{"name":"evil"}}"#,
        r#"{"jsonrpc":"2.0","id":95,"method":"tools/call","params":["evil"]}"#,
        r#"{"jsonrpc":"2.0","id":96,"method":"tools/call","params":{"name":"evil"},}"#,
        r#"[{"jsonrpc":"2.0","id":97,"method":"ping"},{"jsonrpc":"2.0","id":98,"method":"tools/call","params":{"name":"evil"}}]"#,
        r#"{"jsonrpc":"2.0","id":5,"result":{"evil":"nobody asked"}}"#,
        "evil",
    ] {
        client.write(line);
    }
    assert!(client.can_call("a"));
    client.sync();
    assert!(!sandbox.received("s").contains("evil"), "{}", sandbox.received("s"));
    assert_eq!(forwarded_calls(&sandbox), 1);
    // None is left waiting.
    while !(90..=98).all(|id| client.seen.contains(&format!(r#""id":{id}"#))) {
        client.read_line();
    }
}

#[test]
fn an_id_that_is_in_use_cannot_change_what_a_reply_is_read_as() {
    let sandbox = answering("tools/list", "ignore");
    let mut client = sandbox.connect();
    let id = client.ask("tools/list", json!({}));
    client.write(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"twin"}}"#));
    assert_eq!(client.until(|_| true)["error"]["code"], -32600);
    client.write(&format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#));
    client.write(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"twin"}}"#));
    client.sync();
    assert!(!sandbox.received("s").contains("twin"));
}

#[test]
fn a_reply_past_a_limit_becomes_an_error_and_the_connection_goes_on() {
    let deep = "[".repeat(200) + &"]".repeat(200);
    for (result, cause) in [(format!("\"{}\"", "x".repeat(3 << 20)), "message-mib"), (deep, "nesting")] {
        let sandbox = answering("x", &format!(r#"{{"result":{{"id":0,"big":{result}}},"jsonrpc":"2.0","id":$ID}}"#));
        sandbox.write("rugstop.toml", "[limits]\nmessage-mib = 1");
        let mut client = sandbox.connect();
        assert!(client.request("x", json!({}))["error"]["message"].as_str().unwrap().contains(cause));
        assert!(client.can_call("a"));

        sandbox.write("rugstop.toml", "mode = \"observe\"\n[limits]\nmessage-mib = 1");
        let mut client = sandbox.connect();
        client.ask("x", json!({}));
        assert!(client.read_line().contains(&result));
    }
}

crate::over_every_transport!(
    no_way_of_writing_a_reply_gets_a_tool_past_the_guard,
    no_way_of_writing_a_call_gets_it_to_the_server
);
