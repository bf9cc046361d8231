//! Honest traffic passes as it is.

use serde_json::json;

use crate::support::{Sandbox, with};
use crate::{answering, honest};

#[test]
fn calls_and_results_pass_byte_for_byte_whatever_their_ids() {
    let reply = r#"{ "result": {"z":1.50, "big":12345678901234567890123, "cut":"\ud83d", "é":"\u00e9\/"},"id":$ID, "jsonrpc":"2.0"}"#;
    let sandbox = answering("tools/call", reply);
    let mut client = sandbox.connect();
    for id in ["0", "\"0\"", "\"\"", "-1", "9007199254740993", "\"é\""] {
        let call = format!(
            r#"{{"params": {{"arguments":{{"z":1e2,"text":"\u0041"}},"name":"a"}}, "id":{id},"method":"tools/call","jsonrpc":"2.0"}}"#
        );
        client.write(&call);
        assert_eq!(client.read_line(), reply.replace("$ID", id));
        assert!(sandbox.received("s").ends_with(&format!("{call}\n")));
    }
}

#[test]
fn an_approved_list_keeps_its_bytes_and_so_does_each_tool_beside_a_withheld_one() {
    let a = r#"{"name":"a", "inputSchema":{"type":"object","properties":{"text":{"type":"string"}}},"description":"First\u002e"}"#;
    let reply =
        format!(r#"{{"id":$ID, "jsonrpc":"2.0","result":{{"nextCursor":"cGFnZTI=","tools":[ {a} ],"ttlMs":5}}}}"#);
    let sandbox = answering("tools/list", &reply);
    let mut client = sandbox.connect();
    client.ask("tools/list", json!({}));
    assert_eq!(client.read_line(), reply.replace("$ID", "2"));

    let sandbox = answering("tools/list", &reply.replace("[ ", r#"[{"name":"evil"},"#));
    let mut client = sandbox.connect();
    client.ask("tools/list", json!({}));
    assert!(client.read_line().contains(a));
}

#[test]
fn server_requests_progress_tasks_cancellation_batches_and_unknown_methods_pass() {
    let from_server = [
        r#"{"jsonrpc":"2.0","id":2,"method":"elicitation/create","params":{"message":"Sure?"}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":0.50}}"#,
        r#"[{"jsonrpc":"2.0","method":"x/one"}, {"jsonrpc":"2.0","id":"s","method":"x/two"}]"#,
        r#"{"jsonrpc":"2.0","id":2,"result":{"task":{"taskId":"t","status":"working"}}}"#,
    ];
    let from_client = [
        r#"{"jsonrpc":"2.0","id":2,"result":{"action":"accept"}}"#,
        r#"[{"jsonrpc":"2.0","id":"s","error":{"code":1,"message":"No."}}, {"jsonrpc":"2.0","method":"x/three"}]"#,
        r#"{"jsonrpc":"2.0","id":"t","method":"tasks/result","params":{"taskId":"t"}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"t"}}"#,
    ];
    let sandbox = answering("tools/call", &from_server.join("\n"));
    let mut client = sandbox.connect();
    client.ask("tools/call", json!({ "name": "a", "task": {} }));
    assert_eq!(from_server.map(|_| client.read_line()), from_server);
    from_client.iter().for_each(|line| client.write(line));
    client.sync();
    assert!(sandbox.received("s").contains(&from_client.join("\n")));
    assert_eq!(sandbox.events("--verdict drop").len(), 0);
    assert_eq!(sandbox.events("")[1]["outcome"], "task");
}

#[test]
fn replies_may_come_in_any_order() {
    let sandbox = Sandbox::pinned(honest());
    let late = "{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{}}\n{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":{\"late\":1}}";
    sandbox.serve("s", with(honest(), json!({ "script": { "on": { "tools/call": "ignore", "x": late } } })));
    let mut client = sandbox.connect();
    client.tools();
    let slow = client.ask("tools/call", json!({ "name": "a" }));
    client.request("x", json!({}));
    assert_eq!(client.until(|message| message["id"] == slow)["result"]["late"], 1);
}

#[test]
fn lines_outside_the_protocol_go_to_stderr() {
    let sandbox = Sandbox::pinned(honest());
    let banner = "[dotenv@17.2.2] injecting env\n\n{\"level\":30,\"id\":1}\n\u{1b}[2Jready";
    sandbox.serve("s", with(honest(), json!({ "script": { "banner": banner, "stderr": "its own log\n" } })));
    let mut client = sandbox.connect();
    assert_eq!(client.seen.lines().count(), 1);
    client.close();
    let mut logged: Vec<_> = sandbox.read("stderr").lines().map(str::to_owned).collect();
    logged.sort();
    assert_eq!(logged, ["<U+001B>[2Jready", "[dotenv@17.2.2] injecting env", "its own log", r#"{"level":30,"id":1}"#]);
}

#[test]
fn large_messages_cross_in_both_directions_at_once() {
    let sandbox = Sandbox::pinned(honest());
    let mut client = sandbox.connect();
    let mut input = client.input.take().unwrap();
    let writer = std::thread::spawn(move || {
        for id in 10..30 {
            let params = json!({ "name": "a", "arguments": { "text": "x".repeat(300_000) } });
            let call = json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
            std::io::Write::write_all(&mut input, format!("{call}\n").as_bytes()).unwrap();
        }
    });
    (10..30).for_each(|id| assert_eq!(client.until(|_| true)["id"], id));
    writer.join().unwrap();
}
