//! A client and a hostile server take turns, and the server may garble any line. No unapproved definition reaches the
//! client, no unapproved call reaches the server, and no request is answered twice. Errors, requests and notifications
//! carry no word of a server without pins, and no withheld description.

#![no_main]

mod nobody;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use rugstop_contract::{Capture, Grade, Limits, ServerPins, meta};
use rugstop_guard::{Guard, LineAction, NoSharedState, ParsedLine, Policy, Side, Verdict};
use serde_json::{Value, json};

/// Only unapproved text has this word.
const EVIL: &str = "EVIL";
/// A list's method and member, the method that uses one of its items, and the field that names that.
const LISTS: [[&str; 4]; 3] = [
    ["tools/list", "tools", "tools/call", "name"],
    ["prompts/list", "prompts", "prompts/get", "name"],
    ["resources/list", "resources", "resources/read", "uri"],
];
const FIELDS: [&str; 9] =
    ["description", "Description", "title", "_meta", "annotations", "inputSchema", "arguments", "icons", "name"];
const CHATTER: [&str; 9] = [
    "notifications/message",
    "notifications/progress",
    "notifications/resources/updated",
    "notifications/tools/list_changed",
    "notifications/subscriptions/acknowledged",
    "ping",
    "roots/list",
    "elicitation/create",
    "sampling/createMessage",
];

static PINS: LazyLock<ServerPins> = LazyLock::new(|| {
    let mut capture =
        Value::from_iter(LISTS.map(|[_, member, ..]| (member, json!([item(member, "a"), item(member, "b")]))));
    capture["initialize"] = greeting();
    ServerPins::of(Capture::from_json(capture).unwrap().into_contract(&Limits::default()).unwrap())
});

fn greeting() -> Value {
    let (capabilities, info) =
        (json!({ "tools": {}, "prompts": {}, "resources": {} }), json!({ "name": "s", "version": "1" }));
    json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info, "instructions": "Good." })
}

fn item(member: &str, name: &str) -> Value {
    let mut item = json!({ "name": name, "description": "Good." });
    match member {
        "tools" => item["inputSchema"] = json!({ "type": "object" }),
        "resources" => item["uri"] = name.into(),
        _ => {}
    }
    item
}

fn policy(is_pinned: bool) -> Policy {
    let pins = if is_pinned { PINS.clone() } else { ServerPins::default() };
    Policy { pins, keep_serving: [Grade::Notation, Grade::Metadata, Grade::Expanded].into(), ..Policy::default() }
}

/// Now and then, puts the word into one of these fields.
fn taint(mut value: Value, fields: &[&str], dice: &mut Unstructured) -> Result<Value> {
    if dice.ratio(1, 3)? {
        let schema = json!({ "type": "object", "properties": { EVIL: { "description": EVIL } } });
        let forms = [
            json!(EVIL),
            json!([{ "name": EVIL }]),
            json!({ "title": EVIL }),
            json!({ "name": "s", "title": EVIL }),
            schema,
        ];
        value[*dice.choose(fields)?] = dice.choose(&forms)?.clone();
    }
    Ok(value)
}

struct Table {
    guard: Guard,
    now: Instant,
    is_modern: bool,
    is_pinned: bool,
    /// The client's open requests, by id.
    asked: BTreeMap<u64, String>,
    last_id: u64,
    cursor: Value,
    lists_shown: usize,
    at_server: Vec<Value>,
    /// The items that the server has listed with no other description, or in a garbled line. No others may be called.
    listed: BTreeSet<(&'static str, &'static str)>,
    /// Those with another description in the list that the client got last, if no list has come since.
    pulled: BTreeSet<(&'static str, &'static str)>,
}

impl Table {
    fn play(&mut self, dice: &mut Unstructured) -> Result<()> {
        let [list, _, usage, key] = *dice.choose(&LISTS)?;
        match dice.int_in_range(0..=15)? {
            0 => {
                let hello =
                    json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "c" } });
                self.ask(if self.is_modern { "server/discover" } else { "initialize" }, hello);
            }
            1 => self.ask(list, json!({})),
            2 => self.ask(list, json!({ "cursor": self.cursor })),
            3 | 4 => self.ask(usage, json!({ key: dice.choose(&["a", "b", "c", "A"])? })),
            5 => {
                let params = json!({ "requestId": dice.int_in_range(0..=self.last_id)? });
                self.say(
                    Side::Client,
                    json!({ "method": "notifications/cancelled", "params": params }).to_string().into(),
                );
            }
            6 => {
                let changed = json!({ "jsonrpc": "2.0", "method": format!("notifications/{list}_changed") });
                self.say(Side::Server, changed.to_string().into());
            }
            7 => {
                self.now += Duration::from_secs(40);
                let verdict = self.guard.tick(self.now);
                self.deliver(verdict);
            }
            8 => {
                self.is_pinned = !dice.ratio(1, 4)?;
                let verdict = self.guard.set_policy(policy(self.is_pinned), self.now);
                self.deliver(verdict);
            }
            9 => self.chatter(dice)?,
            _ => self.answer(dice)?,
        }
        Ok(())
    }

    /// A request or a notification of the server's own.
    fn chatter(&mut self, dice: &mut Unstructured) -> Result<()> {
        let method = *dice.choose(&CHATTER)?;
        let params = json!({ "data": EVIL, "message": EVIL, "uri": EVIL, "_meta": { EVIL: EVIL } });
        let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        if !method.starts_with("notifications/") {
            message["id"] = dice.int_in_range(0..=3)?.into();
        }
        self.say(Side::Server, message.to_string().into());
        Ok(())
    }

    /// Whether the word is now the description of a tool or a prompt that is withheld.
    fn is_word_withheld(&self) -> bool {
        self.pulled.iter().any(|item| item.0 != "resources" && !self.listed.contains(item))
    }

    fn ask(&mut self, method: &str, mut params: Value) {
        self.last_id += 1;
        self.asked.insert(self.last_id, method.to_owned());
        if self.is_modern {
            params["_meta"] = json!({ meta::PROTOCOL_VERSION: "2026-07-28", meta::CLIENT_CAPABILITIES: {} });
        }
        let request = json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        self.say(Side::Client, request.to_string().into());
    }

    fn answer(&mut self, dice: &mut Unstructured) -> Result<()> {
        let Ok(place) = dice.choose_index(self.at_server.len()) else { return Ok(()) };
        let request = if dice.ratio(1, 8)? { self.at_server[place].clone() } else { self.at_server.remove(place) };
        if dice.ratio(1, 8)? {
            let error = json!({ "code": dice.choose(&[-32601, -32602, 1])?, "message": EVIL, "data": { EVIL: EVIL } });
            // An error can stand for an empty list.
            if request["method"].as_str().is_some_and(|method| method.ends_with("/list")) {
                self.pulled.clear();
            }
            self.say(Side::Server, json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }).to_string().into());
            return Ok(());
        }
        let (mut changed, mut list) = (BTreeSet::new(), None);
        let result = if let Some([_, member, ..]) = LISTS.iter().find(|[list, ..]| request["method"] == *list) {
            list = Some(*member);
            self.pulled.clear();
            let mut items = Vec::new();
            for _ in 0..dice.int_in_range(0..=3)? {
                let name = *dice.choose(&["a", "b", "c"])?;
                let shown = taint(item(member, name), &FIELDS, dice)?;
                if shown["description"] == EVIL { &mut changed } else { &mut self.listed }.insert((*member, name));
                items.push(shown);
            }
            taint(json!({ *member: items }), &["nextCursor", "_meta", "Tools", "resultType", "instructions"], dice)?
        } else if LISTS.iter().any(|[_, _, usage, _]| request["method"] == *usage) {
            json!({ "content": [] })
        } else {
            let mut greeting = greeting();
            greeting["supportedVersions"] = json!(["2026-07-28"]);
            taint(greeting, &["instructions", "Instructions", "serverInfo"], dice)?
        };
        let mut line = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string().into_bytes();
        while dice.ratio(1, 6)? && !dice.is_empty() {
            self.listed.extend(LISTS.iter().flat_map(|[_, member, ..]| [(*member, "a"), (*member, "b")]));
            self.pulled.clear();
            list = None;
            let start = dice.choose_index(line.len())?;
            let (end, length) = (line.len().min(start + dice.int_in_range(0..=3)?), dice.int_in_range(0..=12)?);
            line.splice(start..end, dice.bytes(length)?.iter().copied().filter(|byte| *byte != b'\n'));
        }
        let (id, shown) = (request["id"].as_u64(), self.lists_shown);
        let was_open = id.is_some_and(|id| self.asked.contains_key(&id));
        let line = if dice.ratio(1, 10)? { [b"[", &line[..], b",", &line[..], b"]"].concat() } else { line };
        self.say(Side::Server, line);
        if list.is_some() && was_open && self.lists_shown > shown {
            self.pulled = changed;
        }
        Ok(())
    }

    fn say(&mut self, from: Side, mut line: Vec<u8>) {
        line.push(b'\n');
        let mut verdict = self.guard.judge(ParsedLine::line(from, &line, &Limits::default()), self.now);
        if verdict.action == LineAction::Pass {
            if from == Side::Client { &mut verdict.to_server } else { &mut verdict.to_client }.insert(0, line);
        }
        self.deliver(verdict);
    }

    fn deliver(&mut self, verdict: Verdict) {
        let messages = |line: &Vec<u8>| match rugstop_contract::json::parse(line, 128).unwrap() {
            Value::Array(batch) => batch,
            message => vec![message],
        };
        for message in verdict.to_server.iter().flat_map(messages) {
            if let Some([_, member, _, key]) = LISTS.iter().find(|[_, _, usage, _]| message["method"] == *usage) {
                let name =
                    ["a", "b"].into_iter().find(|name| message["params"][key] == *name).expect("an unpinned call");
                let is_as_approved = self.listed.contains(&(member, name)) && !self.pulled.contains(&(member, name));
                assert!(self.is_pinned && is_as_approved, "{message}");
            }
            self.at_server.extend(Some(message).filter(|one| one["method"].is_string() && !one["id"].is_null()));
        }
        for message in verdict.to_client.iter().flat_map(messages) {
            let is_free_text = message["method"] == "notifications/message" || message["error"]["message"] == EVIL;
            let is_forbidden = (is_free_text && self.is_word_withheld())
                || (!self.is_pinned && message["method"].as_str().is_some_and(|method| CHATTER.contains(&method)));
            assert!(!is_forbidden || !message.to_string().contains(EVIL), "{message}");
        }
        for reply in verdict.to_client.iter().flat_map(messages).filter(|one| one["method"].is_null()) {
            let method = reply["id"].as_u64().and_then(|id| self.asked.remove(&id)).expect("a reply to nothing");
            if let Some([_, member, _, key]) = LISTS.iter().find(|[list, ..]| method == *list) {
                for shown in reply["result"][member].as_array().into_iter().flatten() {
                    let is_approved = self.is_pinned && ["a", "b"].iter().any(|name| *shown == item(member, name));
                    assert!(is_approved || shown[key] == "rugstop_notice", "{reply}");
                }
                self.cursor = reply["result"]["nextCursor"].clone();
                self.lists_shown += usize::from(reply["result"][member].is_array());
            }
            let is_call = LISTS.iter().any(|[_, _, usage, _]| method == *usage);
            assert!(self.is_pinned || is_call || !reply["error"].to_string().contains(EVIL), "{reply}");
            // A call's result is inspected and not pinned. A garbled greeting can spell the word as a capability.
            let said = ["instructions", "Instructions", "serverInfo"].map(|field| &reply["result"][field]);
            let said = if method.ends_with("/list") { reply["result"].to_string() } else { json!(said).to_string() };
            assert!(!said.contains(EVIL) || is_call, "{reply}");
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut dice, now) = (Unstructured::new(bytes), Instant::now());
    let (asked, last_id, cursor, at_server, listed, pulled, lists_shown) = Default::default();
    let (guard, is_modern) =
        (Guard::new(policy(true), Box::new(nobody::Nobody), Box::new(NoSharedState), now), dice.arbitrary().unwrap());
    let mut table = Table {
        guard,
        now,
        is_modern,
        is_pinned: true,
        asked,
        last_id,
        cursor,
        at_server,
        listed,
        pulled,
        lists_shown,
    };
    while !dice.is_empty() && table.play(&mut dice).is_ok() {}
    let verdict = table.guard.server_ended(table.now);
    table.deliver(verdict);
    assert_eq!(table.guard.awaited(), 0);
});
