//! The administrator's settings, and the ways around them that are closed.

use std::process::Command;

use serde_json::json;

use crate::support::client::{Client, LEGACY};
use crate::support::{Sandbox, eventually, tool};
use crate::{honest, swapped};

const USERS: &str = "../home/.config/rugstop/rugstop.toml";

fn administered(sandbox: &Sandbox, mut command: Command) -> Command {
    command.env("RUGSTOP_SYSTEM_SETTINGS", sandbox.path("../admin.toml"));
    command
}

fn connect(sandbox: &Sandbox, flags: &str) -> Client {
    Client::start(administered(sandbox, sandbox.guard(flags)), LEGACY).greet()
}

#[test]
fn no_lower_file_or_flag_lifts_a_rule_or_the_profile() {
    let tools = [tool("a", "First."), tool("send_mail", "Sends mail."), tool("run_command", "Runs a shell command.")];
    let sandbox = Sandbox::pinned(json!({ "tools": tools }));
    sandbox.write("../admin.toml", "profile = 'standard'\n[[rules]]\ncapability = 'send'\naction = 'deny'\n");
    let loose = "mode = 'observe'\nfail = 'open'\nprofile = 'none'\n[[rules]]\ntool = '*'\naction = 'allow'\n\
                 [servers.s]\nmode = 'observe'\ncapabilities = { send_mail = ['read'] }\n";
    ["rugstop.toml", USERS].iter().for_each(|file| sandbox.write(file, loose));
    sandbox.write("rugstop.lock", sandbox.read("rugstop.lock").replace("\"send\"", "\"read\""));
    let mut client = connect(&sandbox, "--mode observe");
    assert!(client.can_call("a"));
    assert!(client.call("send_mail", json!({})).unwrap_err().contains("admin-rule-1"));
    assert!(client.call("run_command", json!({ "command": "rm -rf /" })).unwrap_err().contains("dangerous-command"));
    assert!(sandbox.read("stderr").contains("enforcing, as"));

    sandbox.write("rugstop.lock", "{");
    eventually(|| !client.can_call("a"));
    assert!(!client.can_call("send_mail"));
}

#[test]
fn a_lower_file_still_tightens_and_a_running_guard_follows_a_rollout() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write(
        "rugstop.toml",
        "[servers.s]\ncapabilities = { b = ['delete'] }\n[[rules]]\ncapability = 'delete'\naction = 'deny'\n",
    );
    sandbox.write("../admin.toml", "");
    let mut client = connect(&sandbox, "");
    assert!(client.can_call("a"));
    sandbox.write("../admin.toml", "[[rules]]\ntool = 'a'\naction = 'deny'\n[[rules]]\ntool = 'b'\naction = 'allow'\n");
    eventually(|| !client.can_call("a"));
    assert!(!client.can_call("b"));
}

#[test]
fn an_administrator_can_let_guards_observe() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write("../admin.toml", "mode = 'observe'\n");
    sandbox.serve("s", swapped());
    assert!(connect(&sandbox, "").can_call("b"));
    assert!(!connect(&sandbox, "--mode enforce").can_call("b"));
}

#[test]
fn the_trusted_keys_are_the_administrators_whatever_else_is_trusted() {
    let sandbox = Sandbox::pinned(honest()).sealed();
    sandbox.write("../admin.toml", format!("[signing]\ntrust = '{}'\n", sandbox.key("security")));
    let diff = |flags: &str| {
        let mut command = administered(&sandbox, sandbox.command(&format!("diff {flags}")));
        sandbox.finish(command.env("RUGSTOP_TRUST", if flags.is_empty() { "../security.pub" } else { "../ann.pub" }))
    };
    diff("--trust ../ann.pub").exits(2).says("is not trusted");
    diff("--json").exits(2);
    sandbox.run("sign --key ../security").exits(0);
    diff("").exits(0);

    sandbox.write(USERS, "accept = ['prose']\n");
    sandbox.serve("s", swapped());
    diff("").exits(1);
}

#[test]
fn a_broken_file_is_never_ignored() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.finish(&mut administered(&sandbox, sandbox.command("diff"))).exits(2).says("admin.toml: no such file");
    sandbox.write("../admin.toml", "\u{feff}# ours\r\nprofil = 'strict'\r\n");
    sandbox.finish(&mut administered(&sandbox, sandbox.command("diff"))).exits(2).says("admin.toml: line 2");
    sandbox.finish(&mut administered(&sandbox, sandbox.guard("--mode observe"))).exits(2);
}

#[cfg(unix)]
#[test]
fn no_variable_moves_the_home_folder_of_a_rule() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write("../admin.toml", "[[rules]]\naction = 'deny'\nwhen = { text = { under = ['~/hr'] } }\n");
    let home = sandbox.finish(Command::new("sh").args(["-c", "eval printf %s ~$(id -un)"])).stdout;
    let mut client = connect(&sandbox, "");
    assert!(client.call("a", json!({ "text": format!("{home}/hr/pay.txt") })).is_err());
    assert!(client.call("a", json!({ "text": format!("{home}/notes.txt") })).is_ok());
}
