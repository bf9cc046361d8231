//! Tickets and the kill switch, when files and clocks go wrong; and what the log says of both.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::client::{Client, LEGACY};
use crate::support::{Sandbox, with};
use crate::{honest, swapped};

/// Calls to `a` about `ada` and `grace` both wait.
fn two_tickets() -> (Sandbox, Client) {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write("rugstop.toml", "[[rules]]\ntool = \"a\"\naction = \"ask\"");
    let mut client = sandbox.connect();
    assert!(!passes(&mut client, "ada") && !passes(&mut client, "grace"));
    (sandbox, client)
}

fn passes(client: &mut Client, name: &str) -> bool {
    client.call("a", json!({ "text": name })).is_ok()
}

fn stored(sandbox: &Sandbox, name: &str) -> (PathBuf, Value) {
    let files = sandbox.root.join("home/.local/state/rugstop/tickets").read_dir().unwrap();
    let read = |path: PathBuf| Some((path.clone(), serde_json::from_slice::<Value>(&fs::read(path).ok()?).ok()?));
    let mut all = files.filter_map(|entry| read(entry.unwrap().path()));
    all.find(|(_, ticket)| ticket["question"]["arguments"]["text"] == name).unwrap()
}

/// Leaves the ticket with this state and so many seconds to go.
fn set(sandbox: &Sandbox, name: &str, state: &str, seconds: u64) {
    let (path, ticket) = stored(sandbox, name);
    let until = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds;
    fs::write(path, with(ticket, json!({ "state": state, "until": until })).to_string()).unwrap();
}

#[test]
fn a_damaged_ticket_hides_no_other_and_its_call_is_asked_about_again() {
    let (sandbox, mut client) = two_tickets();
    let (path, _) = stored(&sandbox, "ada");
    fs::write(&path, "{\"state\": \"allo").unwrap();
    sandbox.run("calls").exits(2).says("grace").says(path.file_name().unwrap().to_str().unwrap());
    sandbox.run(&format!("calls deny {}", stored(&sandbox, "grace").1["id"])).exits(0);
    assert!(!passes(&mut client, "ada"));
    sandbox.run("calls").exits(0).says("ada");
    assert_eq!(fs::read_to_string(path.with_added_extension("damaged")).unwrap(), "{\"state\": \"allo");
}

#[test]
fn a_clock_that_goes_back_loses_no_ticket_and_lengthens_no_permission() {
    let (sandbox, mut client) = two_tickets();
    set(&sandbox, "ada", "waiting", 3600 + 7200);
    sandbox.run("calls").exits(0).says("ada");
    set(&sandbox, "ada", "allowed", 600 + 30);
    set(&sandbox, "grace", "allowed", 600 + 1800);
    assert_eq!(["ada", "ada", "grace"].map(|name| passes(&mut client, name)), [true, false, false]);
}

#[test]
fn a_ticket_and_its_events_name_the_project_and_the_client() {
    let (sandbox, _client) = two_tickets();
    let id = stored(&sandbox, "ada").1["id"].take();
    sandbox.run(&format!("calls deny {id}")).exits(0);
    let mut about = sandbox.events("");
    about.retain(|event| event["ticket"] == id);
    assert_eq!([&about[0]["verdict"], &about[1]["action"]], ["ask", "deny-call"]);
    about.push(sandbox.run("calls --json").json()["tickets"][0].take());
    for row in about {
        assert!(row["client"] == "tester" && row["project"].as_str().unwrap().ends_with("project"), "{row}");
    }
}

#[test]
fn a_server_of_the_users_has_a_ticket_for_each_project() {
    let sandbox = Sandbox::new();
    sandbox.serve("s", honest());
    sandbox.write("../home/.cursor/mcp.json", sandbox.read(".mcp.json"));
    sandbox.run("scan --global").exits(0);
    sandbox.write("../home/.config/rugstop/rugstop.toml", "[[rules]]\ntool = \"a\"\naction = \"ask\"");
    for folder in ["../one", "../two", "../one"] {
        sandbox.write(&format!("{folder}/stderr"), "");
        let mut guard = sandbox.guard("--lock ../home/.config/rugstop/rugstop.lock");
        guard.current_dir(sandbox.path(folder));
        assert!(!passes(&mut Client::start(guard, LEGACY).greet(), "ada"));
    }
    assert_eq!(sandbox.run("calls --json").json()["tickets"].as_array().unwrap().len(), 2);
    for command in ["calls", "events"] {
        sandbox.run(command).exits(0).says("one\n").says("two\n").never_says(".config");
    }
}

#[test]
fn a_ticket_of_the_first_release_is_still_shown() {
    let sandbox = Sandbox::new();
    let until = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 600;
    let ticket =
        with(serde_json::from_str(include_str!("../frozen/v1.ticket.json")).unwrap(), json!({ "until": until }));
    sandbox.write("../home/.local/state/rugstop/tickets/1.json", ticket.to_string());
    sandbox.run("calls").exits(0).says("3f9a61c2  notes/delete_note  waiting\n  because");
}

#[test]
fn disable_says_what_it_cannot_stop_or_check() {
    let sandbox = Sandbox::pinned(honest());
    for names in ["s", "s/a", "s/*", "--all"] {
        sandbox.run(&format!("disable {names}")).exits(0).says("s cannot be stopped").never_says("not pinned");
    }
    sandbox.run("wrap --yes").exits(0);
    sandbox.run("disable s").exits(0).says("in every project").never_says("warning");
    sandbox.run("disable t").exits(0).says("check its spelling");
    let lock = sandbox.read("rugstop.lock");
    sandbox.write("rugstop.lock", format!("<<<<<<< HEAD\n{lock}=======\n{lock}>>>>>>> other\n"));
    sandbox.run("disable s").exits(0).says("merge conflict").never_says("spelling");
}

#[test]
fn what_a_person_does_is_in_the_signed_log() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.serve("s", swapped());
    sandbox.run("diff").exits(1);
    for command in ["approve --yes --reason Harmless", "unpin s/a", "disable --all"] {
        sandbox.run(command).exits(0);
    }
    let events = sandbox.events("");
    let rows = events.iter().map(|event| json!([event["action"], event["server"], event["tool"], event["detail"]]));
    assert_eq!(
        Value::from_iter(rows),
        json!([["approve", "s", "b", "Harmless"], ["unpin", "s", "a", null], ["disable", "*", null, null]])
    );
    assert!(sandbox.read("rugstop.lock").contains(events[0]["digest"].as_str().unwrap()));
    sandbox.run("receipts verify").exits(0).says("Intact: 3 events").never_says("Not signed");
}
