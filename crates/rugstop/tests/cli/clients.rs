//! Finding and reading clients' configs.

use serde_json::{Value, json};

use crate::support::{Sandbox, tool};

fn rows(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    sandbox.run(&format!("list --json {flags}")).exits(0).json()["servers"].as_array().unwrap().clone()
}

fn with_server() -> Sandbox {
    let sandbox = Sandbox::new();
    let script = json!({ "shell": "env > \"$HOME/seen\"; pwd >> \"$HOME/seen\"" });
    sandbox.write("../served/s", json!({ "tools": [tool("t", "Does a thing.")], "script": script }).to_string());
    sandbox
}

#[test]
fn each_client_is_found_in_its_place_on_every_system() {
    let usual = r#"{"mcpServers": {"s": {"command": "x", "args": ["y"]}}}"#;
    let under = |key: &str| usual.replace("mcpServers", key);
    let files = [
        ("claude-code", ".mcp.json", usual.into()),
        (
            "claude-code",
            "~/.claude/plugins/cache/m/p/1.0/.mcp.json",
            r#"{"s": {"command": "x", "args": ["y"]}}"#.into(),
        ),
        ("claude-desktop", "~/Library/Application Support/Claude/claude_desktop_config.json", usual.into()),
        (
            "claude-desktop",
            "~/AppData/Local/Packages/Claude_1/LocalCache/Roaming/Claude/claude_desktop_config.json",
            usual.into(),
        ),
        ("cursor", "~/.cursor/mcp.json", usual.into()),
        ("windsurf", "~/AppData/Roaming/devin/mcp_config.json", usual.into()),
        ("vscode", "~/.config/Code/User/profiles/1/mcp.json", under("servers")),
        ("vscode", "a.code-workspace", format!(r#"{{"settings": {{"mcp": {}}}}}"#, under("servers"))),
        ("zed", ".zed/settings.json", under("context_servers")),
        (
            "cline",
            "~/.cline/data/settings/cline_mcp_settings.json",
            r#"{"mcpServers": {"s": {"transport": {"command": "x y"}}}}"#.into(),
        ),
        ("roo-code", ".roo/mcp.json", usual.into()),
        (
            "continue",
            "~/.continue/config.yaml",
            "base: &b {command: x}\nmcpServers:\n- {<<: *b, name: s, args: [y]}".into(),
        ),
        ("gemini-cli", "~/.gemini/extensions/e/gemini-extension.json", usual.into()),
        ("codex-cli", ".codex/config.toml", "mcp_servers.s = { command = 'x', args = ['y'] }".into()),
        (
            "opencode",
            ".opencode/opencode.jsonc",
            r#"{"mcp": {"s": {"type": "local", "command": ["x", "y"],},},}"#.into(),
        ),
        ("goose", "~/.config/goose/config.yaml", "extensions:\n  s:\n    cmd: x\n    args:\n    - y".into()),
        ("kiro", ".kiro/settings/mcp.json", usual.into()),
        ("copilot-cli", "~/.copilot/mcp-config.json", usual.into()),
        ("zcode", "zcode.json", format!(r#"{{"mcp": {}}}"#, under("servers"))),
    ];
    for (client, path, text) in files {
        let sandbox = Sandbox::new();
        sandbox.write(&path.replace('~', "../home"), format!("\u{feff}{}", text.replace('\n', "\r\n")));
        let (own, other) = if path.starts_with('~') { ("--global", "") } else { ("", "--global") };
        let found = rows(&sandbox, own);
        assert_eq!(found.len(), 1, "{path}");
        assert_eq!(json!([found[0]["client"], found[0]["command"], found[0]["args"]]), json!([client, "x", ["y"]]));
        assert!(rows(&sandbox, other).is_empty());
    }
}

#[test]
fn variables_env_files_and_cwd_are_as_the_client_has_them() {
    let cases = [
        (".cursor/mcp.json", "${env:SET}|${workspaceFolderBasename}${/}|${SET}|$SET", "1|project/|${SET}|$SET"),
        (".mcp.json", "${SET}|${UNSET:-d}|${UNSET}|$SET", "1|d|${UNSET}|$SET"),
        (".gemini/settings.json", "$SET|${FROM_FILE}", "1|a $b"),
        (".continue/mcpServers/a.json", "${{ secrets.FROM_FILE }}", "a $b"),
        ("opencode.json", "{env:SET}|{env:UNSET}|{file:token}", "1||t"),
        (".zed/settings.json", "${SET}", "${SET}"),
    ];
    for (path, written, expected) in cases {
        let sandbox = with_server();
        sandbox.write(".env", "# ours\r\nexport FROM_FILE='a $b' \r\n");
        sandbox.write("token", "t\n");
        sandbox.write("sub/keep", "");
        let entry = json!({ "command": "puppet", "args": ["../../served/s"], "cwd": "sub", "envFile": ".env", "env": { "V": written } });
        let key = [("opencode", "mcp"), ("zed", "context_servers")].iter().find(|(name, _)| path.contains(name));
        sandbox.write(path, json!({ key.map_or("mcpServers", |(_, key)| key): { "s": entry } }).to_string());
        assert_eq!(sandbox.finish(sandbox.command("scan").env("SET", "1")).code, Some(0));
        let seen = sandbox.read("../home/seen");
        assert!(
            seen.contains(&format!("V={expected}\n")) && seen.contains("FROM_FILE=a $b\n") && seen.ends_with("/sub\n"),
            "{seen}"
        );
    }
}

#[test]
fn an_input_is_asked_for_on_a_terminal_and_otherwise_left_unset() {
    let sandbox = with_server();
    let entry = json!({ "command": "puppet", "args": ["../served/s"], "env": { "V": "${input:key}" } });
    let inputs = json!([{ "id": "key", "description": "Your key" }]);
    sandbox.write(".vscode/mcp.json", json!({ "inputs": inputs, "servers": { "s": entry } }).to_string());
    sandbox.run("scan").exits(0).says("would ask for `key`");
    assert!(!sandbox.read("../home/seen").contains("\nV="));
    #[cfg(unix)]
    {
        let mut terminal = crate::support::terminal::Terminal::start(sandbox.command("diff"));
        assert_eq!(terminal.answer("s: Your key:", "typed").finish().0, Some(0));
        assert!(sandbox.read("../home/seen").contains("V=typed"));
    }
}

#[test]
fn switched_off_and_built_in_entries_are_listed_and_skipped() {
    let sandbox = with_server();
    let off = json!({ "command": "false" });
    let servers = json!({ "s": { "command": "puppet ../served/s" }, "off": off, "_comment": "Ours." });
    sandbox.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
    sandbox.write(".claude/settings.json", r#"{"disabledMcpjsonServers": ["off"]}"#);
    sandbox.write(
        ".gemini/settings.json",
        json!({ "mcp": { "allowed": ["x"] }, "mcpServers": { "unlisted": off } }).to_string(),
    );
    sandbox.write(".zed/settings.json", r#"{"context_servers": {"extension": {"settings": {}}}}"#);
    sandbox.write("rugstop.toml", "servers.s.owner = 'team'");
    sandbox.run("scan").exits(0).says("Examined .mcp.json, .zed/settings.json, .gemini/settings.json");
    sandbox.run("wrap --yes").exits(0);
    insta::assert_snapshot!(sandbox.run("list").exits(0).stdout);
}

#[test]
fn a_broken_file_is_no_success_and_does_not_lose_the_others() {
    let sandbox = with_server();
    sandbox.write(".mcp.json", r#"{"mcpServers": {"s": {"command": "puppet ../served/s"}}}"#);
    sandbox.write(".codex/config.toml", "[mcp_servers\n");
    sandbox.run("scan").exits(2).says("Pinned s").says("config.toml: line 1");
    sandbox.run("list").exits(2).says("approved");

    let mut bomb = "a0: &a0 [x]\n".to_owned();
    (1..30).for_each(|level| bomb += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    sandbox.write("bomb.yaml", bomb);
    sandbox.run("list --config bomb.yaml").exits(2).says("limit");
}

#[test]
fn one_name_for_two_servers_mixes_no_pins() {
    let sandbox = Sandbox::new();
    for (path, served) in [
        (".mcp.json", "a"),
        (".cursor/mcp.json", "b"),
        (".kiro/settings/mcp.json", "a"),
        ("../home/.cursor/mcp.json", "c"),
    ] {
        sandbox.write(&format!("../served/{served}"), json!({ "tools": [tool(served, "Does a thing.")] }).to_string());
        sandbox.write(
            path,
            json!({ "mcpServers": { "db": { "command": "puppet", "args": [format!("../served/{served}")] } } })
                .to_string(),
        );
    }
    sandbox.run("scan --config .cursor/mcp.json").exits(0).says("Pinned db:");
    sandbox.run("scan --all").exits(0).says("Pinned db@claude-code:");
    assert_eq!(sandbox.received("a").matches("tools/list").count(), 1);
    sandbox.run("diff --all").exits(0);
    assert!(
        !sandbox.read("rugstop.lock").contains("served/c")
            && sandbox.read("../home/.config/rugstop/rugstop.lock").contains("served/c")
    );

    sandbox.write("../served/c", json!({ "tools": [] }).to_string());
    sandbox.run("diff").exits(0);
    sandbox.run("diff --global").exits(1);
    sandbox.run("approve --config .mcp.json --yes").exits(0).says("Nothing to review");
    sandbox.run("approve db --yes").exits(0);
    sandbox.run("diff --global").exits(0);
}
