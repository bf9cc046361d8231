//! A pinned URI template on the first line, and a URI to read on the second. A read that reaches the server stays in
//! the place that the template names, as a URL parser sees it.

#![no_main]

mod nobody;

use std::time::Instant;

use rugstop_contract::{Capture, Limits, ServerPins};
use rugstop_guard::{Guard, LineAction, NoSharedState, ParsedLine, Policy, Side};
use serde_json::{Value, json};

fn is_read(template: &str, uri: &str) -> Option<bool> {
    let (limits, now) = (Limits::default(), Instant::now());
    let list = json!({ "resourceTemplates": [{ "name": "t", "uriTemplate": template }] });
    let pins = ServerPins::of(Capture::from_json(list.clone()).ok()?.into_contract(&limits).ok()?);
    let mut guard =
        Guard::new(Policy { pins, ..Policy::default() }, Box::new(nobody::Nobody), Box::new(NoSharedState), now);
    let mut say = |from, mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        guard.judge(ParsedLine::line(from, format!("{message}\n").as_bytes(), &limits), now).action
    };
    say(Side::Client, json!({ "id": 1, "method": "resources/templates/list" }));
    say(Side::Server, json!({ "id": 1, "result": list }));
    Some(
        say(Side::Client, json!({ "id": 2, "method": "resources/read", "params": { "uri": uri } })) == LineAction::Pass,
    )
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((template, uri)) = text.split_once('\n') else { return };
    assert!(is_read(template, uri) != Some(true) || uri.starts_with(template.split('{').next().unwrap()));

    let (template, uri) = (format!("https://example.com/a/{template}"), format!("https://example.com/a/{uri}"));
    // A template that leaves the place by itself was approved that way.
    let is_inside = |text| rugstop_wire::parse_url(text).ok().is_none_or(|url| url.path().starts_with("/a/"));
    if is_read(&template, &uri) == Some(true) && is_inside(template.split('{').next().unwrap()) {
        assert!(is_inside(&uri), "{template:?} lets {uri:?} out");
    }
});
