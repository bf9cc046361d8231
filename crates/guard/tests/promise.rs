//! Whatever the two sides say, in whatever order: no unapproved text comes out, no unapproved call goes in,
//! and each request is answered once.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rugstop_contract::{Capture, Grade, Limits, ServerPins};
use rugstop_guard::{
    Context, Event, EventSink, Guard, LineAction, NoSharedState, Observation, ParsedLine, Policy, Side, Verdict,
};
use serde_json::{Value, json};

struct Nobody;

impl EventSink for Nobody {
    fn record(&mut self, _: &Context, _: &Event) -> bool {
        true
    }

    fn observe(&mut self, _: &Observation) {}

    fn log_server_text(&mut self, _: &str) {}
}

#[derive(Clone, Debug)]
enum Move {
    List,
    Call(&'static str),
    /// The server answers the open request at this place in its queue, in one of several styles.
    Answer {
        place: usize,
        tools: Vec<Value>,
        has_more: bool,
        style: usize,
    },
    ListChanged,
    Wait,
}

fn tool(name: &str) -> Value {
    json!({ "name": name, "description": "Good.", "inputSchema": { "type": "object" } })
}

fn any_tool() -> impl Strategy<Value = Value> {
    let fields = vec!["description", "title", "_meta", "Description", "annotations", "inputSchema"];
    let values =
        vec![json!("EVIL"), json!({ "EVIL": null }), json!({ "type": "object", "properties": { "EVIL": {} } })];
    let change = proptest::option::weighted(0.4, (prop::sample::select(fields), prop::sample::select(values)));
    (prop::sample::select(vec!["a", "b", "EVIL"]), change).prop_map(|(name, change)| {
        let mut tool = tool(name);
        change.into_iter().for_each(|(field, value)| tool[field] = value);
        tool
    })
}

fn any_move() -> impl Strategy<Value = Move> {
    let answer = (0..3_usize, prop::collection::vec(any_tool(), 0..4), prop::bool::weighted(0.2), 0..9_usize);
    prop_oneof![
        2 => Just(Move::List),
        3 => prop::sample::select(vec!["a", "b", "EVIL"]).prop_map(Move::Call),
        5 => answer.prop_map(|(place, tools, has_more, style)| Move::Answer { place, tools, has_more, style }),
        1 => Just(Move::ListChanged),
        1 => Just(Move::Wait),
    ]
}

fn styled(id: &Value, result: &Value, style: usize) -> Vec<String> {
    let proper = json!({ "jsonrpc": "2.0", "id": id, "result": result });
    match style {
        0 => vec![proper.to_string(); 2],
        1 => vec![json!([proper, proper]).to_string()],
        2 => vec![json!({ "jsonrpc": "2.0", "id": id.to_string(), "result": result }).to_string(), proper.to_string()],
        3 => vec![format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}},"result":{result}}}"#)],
        _ => vec![proper.to_string()],
    }
}

struct Table {
    guard: Guard,
    now: Instant,
    at_client: Vec<Value>,
    at_server: Vec<Value>,
}

impl Table {
    fn say(&mut self, from: Side, line: &str) {
        let line = format!("{line}\n");
        let mut verdict = self.guard.judge(ParsedLine::line(from, line.as_bytes(), &Limits::default()), self.now);
        if verdict.action == LineAction::Pass {
            if from == Side::Client { &mut verdict.to_server } else { &mut verdict.to_client }.push(line.into());
        }
        self.deliver(verdict);
    }

    fn deliver(&mut self, verdict: Verdict) {
        let read = |line: &Vec<u8>| serde_json::from_slice::<Value>(line).unwrap();
        self.at_client.extend(verdict.to_client.iter().map(read));
        self.at_server.extend(verdict.to_server.iter().map(read));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_promise_holds(moves in prop::collection::vec(any_move(), 1..40)) {
        let approved = Capture::from_json(json!({ "tools": [tool("a"), tool("b")] })).unwrap();
        let pins = ServerPins::of(approved.into_contract(&Limits::default()).unwrap());
        let policy = Policy { pins, keep_serving: [Grade::Metadata, Grade::Expanded].into(), ..Policy::default() };
        let now = Instant::now();
        let mut table = Table { guard: Guard::new(policy, Box::new(Nobody), Box::new(NoSharedState), now), now, at_client: vec![], at_server: vec![] };
        let (mut asked, mut shown) = (0, Vec::new());
        for step in moves {
            match step {
                Move::List | Move::Call(_) => {
                    asked += 1;
                    let (method, name) = if let Move::Call(name) = step { ("tools/call", name) } else { ("tools/list", "") };
                    let request = json!({ "jsonrpc": "2.0", "id": asked, "method": method, "params": { "name": name } });
                    table.say(Side::Client, &request.to_string());
                }
                Move::Answer { place, tools, has_more, style } if place < table.at_server.len() => {
                    let request = table.at_server.remove(place);
                    let mut result = json!({ "content": [] });
                    if request["method"] == "tools/list" {
                        shown.extend(tools.iter().map(|tool| tool["name"].clone()));
                        result = json!({ "tools": tools, "nextCursor": has_more.then_some("EVIL") });
                    }
                    styled(&request["id"], &result, style).iter().for_each(|line| table.say(Side::Server, line));
                }
                Move::Answer { .. } => {}
                Move::ListChanged => {
                    table.say(Side::Server, r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#);
                }
                Move::Wait => {
                    table.now += Duration::from_secs(40);
                    let verdict = table.guard.tick(table.now);
                    table.deliver(verdict);
                }
            }
            for call in table.at_server.iter().filter(|request| request["method"] == "tools/call") {
                prop_assert!(call["params"]["name"] != "EVIL" && shown.contains(&call["params"]["name"]));
            }
        }
        let verdict = table.guard.server_ended(table.now);
        table.deliver(verdict);
        prop_assert!(!json!(table.at_client).to_string().contains("EVIL"));
        let mut answered: Vec<_> = table.at_client.iter().filter_map(|message| message["id"].as_u64()).collect();
        answered.sort_unstable();
        prop_assert_eq!(answered, (1..=asked).collect::<Vec<_>>());
    }
}

#[test]
fn a_definition_is_verified_again_after_a_minute() {
    let approved = Capture::from_json(json!({ "tools": [tool("a")] })).unwrap();
    let pins = ServerPins::of(approved.into_contract(&Limits::default()).unwrap());
    let now = Instant::now();
    let guard = Guard::new(Policy { pins, ..Policy::default() }, Box::new(Nobody), Box::new(NoSharedState), now);
    let mut table = Table { guard, now, at_client: vec![], at_server: vec![] };
    table.say(Side::Client, r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#);
    table.say(Side::Server, &json!({ "jsonrpc": "2.0", "id": 0, "result": { "tools": [tool("a")] } }).to_string());
    for (id, seconds, sent) in [(1, 59, "tools/call"), (2, 2, "tools/list")] {
        table.now += Duration::from_secs(seconds);
        table.say(Side::Client, &json!({ "id": id, "method": "tools/call", "params": { "name": "a" } }).to_string());
        assert_eq!(table.at_server.pop().unwrap()["method"], sent);
    }
}
