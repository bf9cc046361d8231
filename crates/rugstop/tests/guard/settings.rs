//! A running guard follows an edit that tightens its settings, and never one that loosens them.

use serde_json::json;

use crate::support::client::Client;
use crate::support::{Sandbox, eventually};
use crate::{honest, swapped};

const USERS_SETTINGS: &str = "../home/.config/rugstop/rugstop.toml";
const NOT_OBEYED: &str = "is not obeyed";

/// A guard that withholds `b`.
fn withholding() -> (Sandbox, Client) {
    let sandbox = Sandbox::pinned(honest());
    sandbox.serve("s", swapped());
    let client = sandbox.connect();
    (sandbox, client)
}

/// Returns once the guard has read an edit, which it has when it obeys the tightening that comes with it.
fn edit(sandbox: &Sandbox, client: &mut Client, file: &str, settings: &str) {
    sandbox.write(file, format!("{settings}\n[[rules]]\ntool = \"a\"\naction = \"deny\"\n"));
    eventually(|| !client.can_call("a"));
}

#[test]
fn an_edit_that_loosens_raises_an_alert_and_waits_for_a_restart() {
    let edits = [
        ("rugstop.toml", "mode = \"observe\"", "mode"),
        ("rugstop.toml", "[servers.s]\nmode = \"observe\"", "mode"),
        (USERS_SETTINGS, "accept = [\"prose\"]", "accept"),
    ];
    for (file, settings, key) in edits {
        let (sandbox, mut client) = withholding();
        edit(&sandbox, &mut client, file, settings);
        assert!(!client.can_call("b"));
        client.close();
        assert!(sandbox.read("stderr").contains(&format!("({key}), and {NOT_OBEYED}")), "{}", sandbox.read("stderr"));
        let logged = sandbox.events("").into_iter().find(|event| event["action"] == "ignored-edit");
        assert_eq!(logged.unwrap()["detail"], key);
        assert!(sandbox.connect().can_call("b"));
    }
}

#[test]
fn a_rule_holds_after_it_is_deleted_or_overtaken() {
    let rule = "[[rules]]\ntool = \"b\"\naction = \"deny\"\n";
    for settings in [String::new(), format!("[[rules]]\ntool = \"b\"\naction = \"allow\"\n{rule}")] {
        let sandbox = Sandbox::pinned(honest());
        sandbox.write("rugstop.toml", rule);
        let mut client = sandbox.connect();
        edit(&sandbox, &mut client, "rugstop.toml", &settings);
        assert!(!client.can_call("b"));
    }
}

#[test]
fn a_persons_command_loosens_at_once_and_only_what_it_names() {
    let (sandbox, mut client) = withholding();
    sandbox.write("rugstop.toml", "mode = \"observe\"\n[servers.s]\ndeny-tools = [\"a\"]\n");
    eventually(|| !client.can_call("a"));
    sandbox.run("config unset servers.s.deny-tools").exits(0);
    eventually(|| client.can_call("a"));
    assert!(!client.can_call("b"));

    sandbox.run("config set mode observe").exits(0);
    eventually(|| client.can_call("b"));
    client.close();
    assert!(sandbox.read("stderr").contains("a person has loosened its settings"));
}

#[test]
fn an_earlier_command_vouches_for_no_later_edit() {
    let (sandbox, mut client) = withholding();
    sandbox.run("config set mode observe").exits(0);
    eventually(|| client.can_call("b"));
    let observing = sandbox.read("rugstop.toml");
    sandbox.run("config set mode enforce").exits(0);
    eventually(|| !client.can_call("b"));

    sandbox.write("rugstop.toml", observing);
    edit(&sandbox, &mut client, USERS_SETTINGS, "");
    assert!(!client.can_call("b"));
}

#[test]
fn an_edit_cannot_silence_its_own_alert() {
    let sandbox = Sandbox::pinned(honest());
    let alerts = sandbox.path("alerts");
    let command = json!(["sh", "-c", format!("cat >> '{}'", alerts.display())]);
    sandbox.write(USERS_SETTINGS, format!("alerts.command = {command}"));
    let mut client = sandbox.connect();
    edit(&sandbox, &mut client, USERS_SETTINGS, "profile = \"none\"");
    client.close();
    eventually(|| sandbox.read("alerts").contains(NOT_OBEYED));
}

#[test]
fn a_frozen_record_of_commands_is_added_to() {
    let (sandbox, path) = (Sandbox::new(), "../home/.local/state/rugstop/setting-changes.json");
    sandbox.write(path, include_str!("../frozen/v1.setting-changes.json"));
    sandbox.run("config set profile strict").exits(0);
    let record: serde_json::Value = serde_json::from_str(&sandbox.read(path)).unwrap();
    assert_eq!([&record["changes"][0]["key"], &record["changes"][1]["key"]], ["mode", "profile"]);
}
