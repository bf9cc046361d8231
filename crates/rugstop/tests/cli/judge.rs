//! `--judge`, against an endpoint on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::poisoning::THEFT;
use crate::support::{Sandbox, tool};

type Answer = fn(&str) -> (&'static str, String);
type Requests = Arc<Mutex<Vec<(String, Value)>>>;

/// Returns the flags that name it. `answer` gives the status, with any headers, and the model's words.
fn endpoint(answer: Answer) -> (String, Requests) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Requests::default());
    let (flags, kept) = (format!("--judge http://{} --model small", listener.local_addr().unwrap()), requests.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(|stream| BufReader::new(stream.unwrap())) {
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let head = head.join("\n").to_lowercase();
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
            let request: Value = serde_json::from_reader(stream.by_ref().take(length)).unwrap();
            let (status, words) = answer(request["messages"][1]["content"].as_str().unwrap());
            kept.lock().unwrap().push((head, request));
            let body = json!({ "choices": [{ "message": { "content": words } }] }).to_string();
            write!(
                stream.get_mut(),
                "HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    (flags, requests)
}

fn dislikes_pears(text: &str) -> (&'static str, String) {
    let verdict =
        json!({ "poisoned": text.contains("pears"), "quote": "Counts pears.", "reason": "it is \u{1b}[2Jsly" });
    ("200 OK", format!("<think>{{hm}}</think>```json\n{verdict}\n```"))
}

#[test]
fn a_judge_adds_findings_and_clears_none() {
    let ((flags, requests), sandbox) = (endpoint(dislikes_pears), Sandbox::new());
    sandbox.serve(
        "s",
        json!({ "tools": [tool("a", "Counts pears."), tool("b", THEFT), tool("c", "Uses password=hunter2024.")] }),
    );
    let run = sandbox.finish(sandbox.command(&format!("scan --json {flags}")).env("RUGSTOP_JUDGE_KEY", "k-123"));
    assert_eq!(run.exits(1).never_says("k-123").findings(), ["poison tool a", "poison tool b"]);
    for (head, request) in requests.lock().unwrap().iter() {
        assert!(
            head.starts_with("post /v1/chat/completions ") && head.contains("authorization: bearer k-123"),
            "{head}"
        );
        assert!(
            request["model"] == "small"
                && request["messages"][0]["content"].as_str().unwrap().contains("untrusted data")
        );
        assert!(!request.to_string().contains("hunter2024"));
    }

    // The opinion stands without the judge, until it is accepted.
    sandbox.run("diff").exits(1).says("is poisoned, says small (it is <U+001B>[2Jsly)");
    sandbox.run("approve s/a --yes").exits(2);
    sandbox.run("approve --yes --reason fruit").exits(0);
    sandbox.run(&format!("diff {flags}")).exits(0).never_says("stale");
    sandbox.write("notes.txt", "Some words about pears, and more.");
    sandbox.run(&format!("audit --input notes.txt {flags}")).exits(1);
    sandbox.run(&format!("audit --input notes.txt --airgap {flags}")).exits(2);
}

#[test]
fn a_judge_without_a_verdict_leaves_the_server_unchecked_and_unpinned() {
    let answers: [Answer; 3] = [
        |_| ("200 OK", "Looks fine to me!".to_owned()),
        |_| ("401 Unauthorized", String::new()),
        |_| ("307 Temporary Redirect\r\nlocation: /elsewhere", String::new()),
    ];
    for answer in answers {
        let ((flags, requests), sandbox) = (endpoint(answer), Sandbox::new());
        sandbox.serve("s", json!({ "tools": [tool("a", "Counts.")] }));
        sandbox.run(&format!("scan {flags}")).exits(3).says("gave no verdict");
        assert_eq!((sandbox.read("rugstop.lock").as_str(), requests.lock().unwrap().len()), ("", 1));
    }
    Sandbox::new()
        .run("audit --input . --judge ftp://me:hunter2@judge.example --model m")
        .exits(2)
        .never_says("hunter2");
}
