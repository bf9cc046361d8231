//! Receipts and dossiers.

use serde_json::json;

use crate::honest;
use crate::support::{Run, Sandbox, eventually, tool};

const STATE: &str = "../home/.local/state/rugstop";
const LEDGER: &str = "../home/.local/state/rugstop/receipts/receipts.jsonl";

/// One ended session of six events. Returns its file too.
fn logged() -> (Sandbox, String) {
    let sandbox = Sandbox::pinned(honest());
    let file = session(&sandbox);
    (sandbox, file)
}

fn session(sandbox: &Sandbox) -> String {
    let mut client = sandbox.connect();
    assert!(["a", "b", "a"].iter().all(|name| client.can_call(name)));
    client.close();
    newest(sandbox)
}

fn newest(sandbox: &Sandbox) -> String {
    format!("{STATE}/events/{}.jsonl", sandbox.events("").last().unwrap()["session"].as_str().unwrap())
}

fn faults(run: Run) -> Vec<String> {
    let report = run.exits(1).json();
    let describe = |one: &serde_json::Value| {
        format!("{} {}", one["kind"].as_str().unwrap(), one["seq"].as_u64().or(one["line"].as_u64()).unwrap_or(0))
    };
    report["findings"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn a_guard_signs_when_it_ends() {
    let (sandbox, _) = logged();
    sandbox.run("receipts verify").exits(0).says("Intact: 6 events in 1 session").never_says("Not signed");
}

#[test]
fn each_kind_of_tampering_is_named_with_its_entry() {
    let (sandbox, file) = logged();
    let lines = Vec::from_iter(sandbox.read(&file).split_inclusive('\n').map(str::to_owned));
    type Tampering = fn(&mut Vec<String>);
    let cases: [(Tampering, &str); 8] = [
        (|lines| lines.push(lines[0].trim().to_owned()), "inserted 7"),
        (|lines| lines[2] = lines[2].replace("\"b\"", "\"a\""), "edited 3"),
        (|lines| lines[5] = lines[5].replace("\"ok\"", "\"error\""), "edited 6"),
        (|lines| lines.insert(4, lines[1].clone()), "inserted 5"),
        (|lines| drop(lines.remove(0)), "removed 1"),
        (|lines| lines[1..5].rotate_left(1), "moved 2"),
        (|lines| lines.truncate(4), "cut 5"),
        (|lines| lines[5].truncate(40), "cut 6"),
    ];
    for (tamper, fault) in cases {
        let mut lines = lines.clone();
        tamper(&mut lines);
        sandbox.write(&file, lines.concat());
        assert_eq!(faults(sandbox.run("receipts verify --json")), [fault]);
    }
    std::fs::remove_file(sandbox.path(&file)).unwrap();
    sandbox.run("receipts verify").exits(1).says("its file is missing, with the signed entries 1 to 6");
    sandbox.run("receipts sign").exits(1);
    sandbox.run("doctor").exits(1).says("not as it was signed");
}

#[test]
fn a_crash_leaves_periodic_receipts_and_a_torn_line_that_is_no_tampering() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write("rugstop.toml", "[events]\nsign-seconds = 1\n");
    let mut client = sandbox.connect();
    assert!(client.can_call("a"));
    eventually(|| sandbox.read(LEDGER).contains("\"last\":2"));
    assert!(client.can_call("b"));
    drop(client);
    let file = newest(&sandbox);
    sandbox.write(&file, sandbox.read(&file) + "{\"version\":1,\"se");
    sandbox.write(LEDGER, sandbox.read(LEDGER) + "{\"receipt\":{\"cla");
    sandbox.run("receipts verify").exits(0).says("torn");
    sandbox.run("receipts sign").exits(0);
    session(&sandbox);
    sandbox.run("receipts verify").exits(0).never_says("Not signed");
}

#[test]
fn a_trim_leaves_the_rest_verifiable() {
    let (sandbox, _) = logged();
    let file = session(&sandbox);
    sandbox.run("events trim --keep-last 4").exits(0);
    sandbox.run("receipts verify").exits(0).says("Intact: 4 events").says("`events trim`: 8 events");
    sandbox.write(&file, sandbox.read(&file).split_once('\n').unwrap().1);
    assert_eq!(faults(sandbox.run("receipts verify --json")), ["removed 3"]);
}

#[test]
fn a_trim_destroys_no_proof_and_shows_against_a_kept_head() {
    let (sandbox, file) = logged();
    session(&sandbox);
    let head = sandbox.run("receipts sign --json").exits(0).json()["head"].as_str().unwrap().to_owned();
    sandbox.write(&file, sandbox.read(&file).replacen("\"seq\":1,", "\"seq\":99,", 1));
    sandbox.run("events trim --keep-last 0").exits(0).says("left out 1 session");
    let run = sandbox.run(&format!("receipts verify --head {head}"));
    run.exits(1).says("entry 1 was edited").says("has since dropped 6 events");
}

#[test]
fn a_copied_session_and_lost_receipts_are_findings() {
    let (sandbox, file) = logged();
    sandbox.write(&format!("{STATE}/events/copy.jsonl"), sandbox.read(&file));
    sandbox.run("receipts sign").exits(1).says("copy.jsonl: line 1 was inserted");
    std::fs::remove_file(sandbox.path(LEDGER)).unwrap();
    sandbox.run("receipts verify").exits(1).says("receipts.jsonl is missing");
}

#[test]
fn a_head_and_a_key_that_left_the_machine_catch_a_log_that_was_made_anew() {
    let (sandbox, _) = logged();
    let earlier = sandbox.read(LEDGER);
    let file = session(&sandbox);
    let head = sandbox.run("receipts sign --json").exits(0).json()["head"].as_str().unwrap().to_owned();
    sandbox.write("../kept.pub", sandbox.read(&format!("{STATE}/keys/receipts.pub")));
    sandbox.run(&format!("receipts verify --pub ../kept.pub --head {head}")).exits(0).says("The given head is here");

    std::fs::remove_file(sandbox.path(&file)).unwrap();
    sandbox.write(LEDGER, earlier);
    sandbox.run("receipts verify").exits(0);
    assert_eq!(faults(sandbox.run(&format!("receipts verify --json --head {head}"))), ["head 0"]);

    std::fs::remove_dir_all(sandbox.path(STATE)).unwrap();
    sandbox.run("receipts verify").exits(2).says("nothing to check");
    session(&sandbox);
    sandbox.run("receipts verify --pub ../kept.pub").exits(1).says("which is not in ../kept.pub");
}

#[test]
fn a_dossier_is_verified_with_the_public_key_alone() {
    let hostile = "a|<img src=x>[y](//example.com)`";
    let sandbox = Sandbox::pinned(json!({ "tools": [tool("a", "First.")] }));
    let mut client = sandbox.connect();
    assert!(client.can_call("a") && !client.can_call(hostile));
    client.close();
    sandbox.run("receipts export").exits(0);
    sandbox.write("../kept.pub", sandbox.read(&format!("{STATE}/keys/receipts.pub")));
    std::fs::remove_dir_all(sandbox.path(STATE)).unwrap();
    sandbox.run("receipts verify dossier --pub ../kept.pub").exits(0).says("Intact");

    let (text, page) = (sandbox.read("dossier/dossier.json"), sandbox.read("dossier/dossier.md"));
    let dossier: serde_json::Value = serde_json::from_str(&text).unwrap();
    let keys = Vec::from_iter(dossier["records"][1].as_object().unwrap().keys().map(String::as_str)).join(" ");
    assert_eq!(
        keys,
        "action_detail action_type agent_id agent_version outcome parent_record_id prev_hash record_id session_id timestamp trust_level"
    );
    assert_eq!(dossier["records"][1]["parent_record_id"], dossier["records"][0]["record_id"]);
    assert!(page.contains(r"| `` a\|<img src=x>[y](//example.com)` `` |"), "{page}");

    sandbox.write("dossier/dossier.md", page.replace("deny", "allow"));
    sandbox.run("receipts verify dossier --pub ../kept.pub").exits(1).says("dossier.md");
    sandbox.write("dossier/dossier.json", text.replacen("\"verdict\":\"allow\"", "\"verdict\":\"deny\"", 1));
    sandbox.run("receipts verify dossier/dossier.json --pub ../kept.pub").exits(1).says("entry 1 was edited");
}

#[test]
fn the_first_receipts_and_dossier_still_verify() {
    let sandbox = Sandbox::new();
    sandbox
        .write(&format!("{STATE}/events/20261225T141928Z-fc5c0391.jsonl"), include_str!("../frozen/v1.events.jsonl"));
    sandbox.write(LEDGER, include_str!("../frozen/v1.receipts.jsonl"));
    sandbox.write("kept.pub", include_str!("../frozen/v1.receipts.pub"));
    sandbox.write("dossier.json", include_str!("../frozen/v1.dossier.json"));
    sandbox.write("dossier.json.sig", include_str!("../frozen/v1.dossier.json.sig"));
    sandbox.run("receipts verify --pub kept.pub").exits(0).never_says("Not signed");
    sandbox.run("receipts verify dossier.json --pub kept.pub").exits(0).never_says("Not signed");
}

crate::over_every_transport!(a_guard_signs_when_it_ends);
