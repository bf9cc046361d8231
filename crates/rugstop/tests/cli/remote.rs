//! Remote entries in configs, and remote servers before the commands. `tests/real` has TLS, OAuth and the proxy.

use serde_json::{Value, json};

use crate::support::client::{Client, LEGACY};
use crate::support::http::{TRANSPORT, Transport};
use crate::support::{Sandbox, tool};

const SECRET: &str = "Zx8kq2LmZ7vXw4TnB9cY";

#[test]
fn either_transport_is_pinned_diffed_and_guarded_from_a_wrapped_entry() {
    for transport in [Transport::Http, Transport::Sse] {
        TRANSPORT.set(transport);
        let sandbox = Sandbox::new();
        sandbox.serve("s", json!({ "tools": [tool("a", "First."), tool("b", "Second.")] }));
        sandbox.configure("headers", json!({ "Authorization": format!("Bearer {SECRET}"), "X-Team": "blue" }));
        sandbox.run("init --yes").exits(0).never_says(SECRET);
        assert!(!sandbox.read("rugstop.lock").contains(SECRET));
        sandbox.run("diff").exits(0);

        sandbox.write("../served/s", json!({ "tools": [tool("a", "First."), tool("b", "Other.")] }).to_string());
        assert_eq!(sandbox.run("diff --json").exits(1).findings(), ["drift tool b prose"]);
        let connect = || {
            let entry = serde_json::from_str::<Value>(&sandbox.read(".mcp.json")).unwrap()["mcpServers"]["s"].take();
            assert!(!entry["args"].to_string().contains(SECRET));
            let mut guard = sandbox.command("");
            guard.args(entry["args"].as_array().unwrap().iter().filter_map(Value::as_str));
            Client::start(guard, LEGACY).greet()
        };
        assert_eq!(connect().tools(), ["a", "rugstop_notice"]);

        // A header can carry off any variable, so it is part of the launch.
        sandbox.write(".mcp.json", sandbox.read(".mcp.json").replace("blue", "${HOME}"));
        sandbox.run("diff").exits(1).says("header X-Team");
        assert_eq!(connect().tools(), ["rugstop_notice"]);
    }
}

#[test]
fn each_way_of_writing_a_remote_entry_is_wrapped_and_comes_back_on_another_machine() {
    let url = "https://mcp.example.com/v1";
    let configs = [
        (".mcp.json", r#"{"mcpServers": {"s": {"type": "sse", "url": "URL", "headers": {"X-Key": "${KEY}"}}}}"#),
        (
            ".vscode/mcp.json",
            "{\r\n \"servers\": {\"s\": {\r\n  // Ours.\r\n  \"url\": \"URL\",\r\n  \"headers\": {\"X-A\": \"${input:a}\"},\r\n }}}",
        ),
        (".gemini/settings.json", r#"{"mcpServers": {"s": {"httpUrl": "URL", "timeout": 5}}}"#),
        ("opencode.json", r#"{"mcp": {"s": {"type": "remote", "url": "URL", "headers": {"X-A": "{env:A}"}}}}"#),
        (
            ".codex/config.toml",
            "[mcp_servers.s]\nurl = \"URL\"\nbearer_token_env_var = \"T\"\nenv_http_headers = { \"B\" = \"V\" }\n\n[mcp_servers.s.http_headers]\nX-A = \"1\"\n",
        ),
        (
            ".continue/mcpServers/s.yaml",
            "mcpServers:\n  - name: s\n    type: streamable-http\n    url: \"URL\"\n    requestOptions:\n      headers:\n        A: b\n",
        ),
        (
            "../home/.config/goose/config.yaml",
            "extensions:\n  s:\n    type: streamable_http\n    uri: \"URL\" # Ours.\n    envs: {}\n    headers: {}\n",
        ),
    ];
    let mut wrapped = String::new();
    for (path, text) in configs.map(|(path, text)| (path, text.replace("URL", url))) {
        let sandbox = Sandbox::new();
        sandbox.write(path, &text);
        sandbox.run("wrap --all --yes").exits(0);
        let row = sandbox.run("list --all --json").json()["servers"][0].take();
        assert_eq!(
            (&row["url"], &row["wrapped"], &row["command"]),
            (&json!(url), &json!(true), &Value::Null),
            "{path}"
        );
        wrapped.extend(path.starts_with(".c").then(|| sandbox.read(path) + "\n"));
        std::fs::remove_dir_all(sandbox.root.join("home/.local/state")).unwrap();
        sandbox.run("unwrap --all --yes").exits(0);
        assert_eq!(sandbox.read(path), text);
    }
    insta::assert_snapshot!(wrapped);
}

#[test]
fn what_is_unsafe_is_refused_before_any_connection() {
    let sandbox = Sandbox::new();
    sandbox.run("scan --name s --url http://192.0.2.1/mcp").exits(3).says("--allow-http");
    sandbox.run("run --name s --url http://192.0.2.1/mcp").exits(2).says("--allow-http");
    sandbox.run(&format!("scan --name s --url ftp://me:{SECRET}@x.example")).exits(2).never_says(SECRET);
    sandbox.run(&format!("scan --name s --url http://localhost --header {SECRET}")).exits(2).never_says(SECRET);
    sandbox.run("scan --name s --url http://localhost --pin key").exits(3).says("https://");
    sandbox.run("login s --url http://localhost").exits(2).says("--no-browser");
    let listen = "run --name s --url http://localhost --port 0 --listen 192.0.2.1";
    sandbox.run(listen).exits(2).says("--token-file or --client-ca");
    sandbox.finish(sandbox.command(listen).env("RUGSTOP_TOKEN", SECRET)).exits(2).says("--tls-cert");
    sandbox.run("scan --name s --pin key -- puppet").exits(2).says("--url");
    sandbox.run("run --name s --port 0 -- puppet").exits(2).says("--url");
    sandbox.run("scan --name s --url http://localhost --transport websocket").exits(2).says("`http` or `sse`");
    sandbox.write("rugstop.toml", "[alerts]\nwebhook = \"https://hooks.example/x\"");
    sandbox.run("config list").exits(2).says("a project cannot set [alerts]");
}

#[test]
fn wrapping_turns_no_header_into_a_dangerous_variable_and_loses_none() {
    let wrap = |entry: Value| {
        let sandbox = Sandbox::new();
        let entry = crate::support::with(json!({ "url": "https://mcp.example.com" }), entry);
        sandbox.write(".vscode/mcp.json", json!({ "servers": { "s": entry } }).to_string());
        let run = sandbox.run("wrap --yes");
        (run, serde_json::from_str::<Value>(&sandbox.read(".vscode/mcp.json")).unwrap()["servers"]["s"].take())
    };
    for name in ["LD_PRELOAD", "Path", "RUGSTOP_TOKEN", "HTTPS_PROXY"] {
        let (_, entry) = wrap(json!({ "headers": { name: "./x", "X-Team": "blue" } }));
        assert!(entry["command"] == "rugstop" && entry["env"].is_null() && entry["headers"][name] == "./x", "{entry}");
    }
    let refused = [
        (json!({ "env": { "LD_PRELOAD": "./x" } }), "would apply to the guard"),
        (json!({ "env": {}, "headers": { "X-Key": "${input:key}" } }), "only the client can fill in its header X-Key"),
    ];
    for (entry, why) in refused {
        let (run, entry) = wrap(entry);
        run.says(why);
        assert!(entry["command"].is_null());
    }
}

#[test]
fn doctor_knows_when_a_server_cannot_be_reached_as_it_is_set_up() {
    TRANSPORT.set(Transport::Http);
    let sandbox = Sandbox::pinned(json!({ "tools": [tool("a", "First.")] }));
    sandbox.run("doctor").exits(0);
    sandbox.write("rugstop.toml", "servers.s.ca-file = 'gone.pem'");
    sandbox.run("doctor").exits(1).says("gone.pem");
    sandbox.write("rugstop.toml", "servers.s.pin = 'key'");
    sandbox.run("doctor").exits(1).says("not confirmed");
}
