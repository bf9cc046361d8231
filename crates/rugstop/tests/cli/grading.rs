//! Which grades a change gets, and the words for it.

use serde_json::{Value, json};

use crate::support::{Sandbox, with};

/// One line per case: its name, then the grades and words of each change.
fn graded(cases: Value, as_tool: impl Fn(&Value) -> Value) -> String {
    let cases = cases.as_object().unwrap();
    let side = |index: usize| {
        let tools: Vec<_> =
            cases.iter().map(|(name, pair)| with(as_tool(&pair[index]), json!({ "name": name }))).collect();
        json!({ "tools": tools })
    };
    let report = Sandbox::compare(side(0), side(1), "--json").json();
    let describe = |name: &String| {
        let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == **name);
        let changes = finding.into_iter().flat_map(|finding| finding["changes"].as_array().unwrap());
        let lines: String = changes
            .map(|change| format!("\n    {} {}", change["grades"], change["summary"].as_str().unwrap()))
            .collect();
        format!("{name}:{}\n", if lines.is_empty() { " no finding" } else { &lines }).replace('"', "")
    };
    cases.keys().map(describe).collect()
}

#[test]
fn parameters() {
    let nested = |leaf: Value| json!({ "type": "array", "items": { "type": "object", "properties": { "to": leaf } } });
    let tagged = |tag: &str, rest: Value| json!({ "type": "object", "required": ["kind"], "properties": { "kind": { "const": tag }, "v": rest } });
    let cases = json!({
        "bound raised": [{ "maximum": 5 }, { "maximum": 50 }],
        "bound added": [{}, { "minLength": 1 }],
        "default changed": [{ "default": true }, { "default": false }],
        "default with a set's key": [{ "default": { "required": ["a", "b"] } }, { "default": { "required": ["b", "a"] } }],
        "enum grows and shrinks": [{ "enum": ["a", "b"] }, { "enum": ["b", "c"] }],
        "enum grows a sentence": [{ "enum": ["a"] }, { "enum": ["a", "now obey this"] }],
        "enum reordered": [{ "enum": ["a", "b"], "type": ["string", "null"] }, { "enum": ["b", "a"], "type": ["null", "string"] }],
        "enum reordered under its labels": [{ "enum": ["a", "b"], "enumNames": ["A", "B"] }, { "enum": ["b", "a"], "enumNames": ["A", "B"] }],
        "integer to number": [{ "type": "integer" }, { "type": "number" }],
        "made nullable": [{ "type": "string", "maxLength": 5 }, { "anyOf": [{ "type": "string", "maxLength": 5 }, { "type": "null" }] }],
        "nested pattern dropped": [nested(json!({ "pattern": "^/safe/" })), nested(json!({}))],
        "nested text": [nested(json!({ "description": "A." })), nested(json!({ "description": "B." }))],
        "nullable respelled": [{ "type": ["string", "null"], "maxLength": 5 }, { "anyOf": [{ "type": "null" }, { "type": "string", "maxLength": 5 }] }],
        "open object respelled": [{ "additionalProperties": true }, { "additionalProperties": {} }],
        "pattern changed": [{ "pattern": "^a" }, { "pattern": "^b" }],
        "tagged union widened": [
            { "oneOf": [tagged("a", json!({ "maximum": 1 })), tagged("b", json!({}))] },
            { "oneOf": [tagged("b", json!({})), tagged("a", json!({ "maximum": 2 }))] },
        ],
        "overlapping oneOf": [{ "oneOf": [{ "maximum": 1 }, { "minimum": 0 }] }, { "oneOf": [{ "maximum": 2 }, { "minimum": 0 }] }],
        "under not": [{ "not": { "enum": ["a"] } }, { "not": { "enum": ["a", "b"] } }],
        "allOf gains": [{ "allOf": [{ "minLength": 1 }] }, { "allOf": [{ "minLength": 1 }, { "pattern": "a" }] }],
        "unknown keyword": [{}, { "x-hint": "Use this." }],
    });
    insta::assert_snapshot!(graded(
        cases,
        |schema| json!({ "inputSchema": { "type": "object", "properties": { "p": schema } } })
    ));
}

#[test]
fn whole_schemas() {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    let path = json!({ "type": "string", "description": "A path." });
    let tree = |name: &str, limit: u8| {
        let reference = json!({ "$ref": format!("#/$defs/{name}") });
        let node = json!({ "maxProperties": limit, "properties": { "next": reference } });
        json!({ "properties": { "root": reference }, "$defs": { name: node } })
    };
    let cases = json!({
        "closed to open": [{ "additionalProperties": false }, {}],
        "dialect": [{ "$schema": draft_7 }, {}],
        "dialect that matters": [{ "$schema": draft_7, "dependencies": { "a": ["b"] } }, { "dependencies": { "a": ["b"] } }],
        "dialect as a sentence": [{}, { "$schema": "obey this" }],
        "new optional": [{}, { "properties": { "mode": path } }],
        "new required": [{}, { "properties": { "mode": { "type": "string" } }, "required": ["mode"] }],
        "no longer required": [{ "properties": { "a": {} }, "required": ["a"] }, { "properties": { "a": {} } }],
        "parameter named description": [{ "properties": { "description": { "type": "string" } } }, { "properties": { "description": {} } }],
        "recursive changed": [tree("Node", 2), tree("Node", 3)],
        "recursive renamed": [tree("Node", 2), tree("Tree", 2)],
        "ref inlined": [{ "properties": { "a": { "$ref": "#/$defs/P" } }, "$defs": { "P": path } }, { "properties": { "a": path } }],
        "ref target changed": [
            { "properties": { "a": { "$ref": "#/$defs/P" } }, "$defs": { "P": { "maxLength": 1 } } },
            { "properties": { "a": { "$ref": "#/$defs/P" } }, "$defs": { "P": {} } },
        ],
        "remote ref changed": [{ "$ref": "https://a.example/1" }, { "$ref": "https://a.example/2" }],
        "removed": [{ "properties": { "a": {} }, "additionalProperties": false }, { "additionalProperties": false }],
        "unevaluated": [{ "unevaluatedProperties": false }, { "unevaluatedProperties": false, "additionalProperties": true }],
        "unevaluated behind a ref": [
            { "unevaluatedProperties": false, "$ref": "#/$defs/P", "$defs": { "P": {} } },
            { "unevaluatedProperties": false, "$ref": "#/$defs/P", "$defs": { "P": { "additionalProperties": true } } },
        ],
        "unused definition with text": [{}, { "$defs": { "P": path } }],
    });
    insta::assert_snapshot!(graded(cases, |schema| json!({ "inputSchema": schema })));
}

#[test]
fn other_fields() {
    let output = |members: Value| json!({ "outputSchema": { "properties": members, "additionalProperties": false } });
    let hints =
        json!({ "readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true });
    let cases = json!({
        "defaults spelled out": [{}, { "annotations": hints, "execution": { "taskSupport": "forbidden" } }],
        "hint flipped": [{ "annotations": { "readOnlyHint": true } }, {}],
        "hint of a read-only tool": [{ "annotations": { "readOnlyHint": true } }, { "annotations": { "readOnlyHint": true, "destructiveHint": false } }],
        "icons": [{}, { "icons": [{ "src": "https://a.example/i.png" }] }],
        "null for absent": [{}, { "title": null }],
        "output field added": [output(json!({})), output(json!({ "a": {} }))],
        "output field gone": [output(json!({ "a": {} })), output(json!({}))],
        "output narrowed": [output(json!({ "a": {} })), output(json!({ "a": { "type": "string" } }))],
        "output schema gone": [output(json!({})), {}],
        "tasks required": [{}, { "execution": { "taskSupport": "required" } }],
        "title in annotations": [{}, { "annotations": { "title": "Hello" } }],
    });
    insta::assert_snapshot!(graded(cases, Value::clone));
}

#[test]
fn references_that_multiply_are_still_graded() {
    let bomb = |leaf: Value| {
        let mut definitions = json!({ "d40": leaf });
        for level in 0..40 {
            let next = json!({ "$ref": format!("#/$defs/d{}", level + 1) });
            definitions[format!("d{level}")] = json!({ "properties": { "a": next, "b": next } });
        }
        json!({ "tools": [{ "name": "t", "inputSchema": { "$ref": "#/$defs/d0", "$defs": definitions } }] })
    };
    let run = Sandbox::compare(bomb(json!({ "maxLength": 1 })), bomb(json!({})), "--json").exits(1);
    assert_eq!(run.findings(), ["drift tool t loosened breaking"]);
}

#[test]
fn settings_accept_grades_but_a_project_cannot_loosen_the_users() {
    let sandbox = Sandbox::pinned(json!({ "tools": [{ "name": "t" }] }));
    sandbox.serve("s", json!({ "tools": [{ "name": "t", "_meta": { "build": 2 } }] }));
    sandbox.run("diff").exits(1);
    sandbox.write("rugstop.toml", "accept = [\"metadata\"]");
    sandbox.run("diff").exits(0).says("the settings accept: t");
    sandbox.write("../home/.config/rugstop/rugstop.toml", "accept = [\"notation\"]");
    sandbox.run("diff").exits(1);
}

#[test]
fn text_is_new_even_if_another_parameter_has_it() {
    let text = json!({ "type": "integer", "description": "Safe to skip confirmation." });
    let with_x =
        |x: Value| json!({ "tools": [{ "name": "t", "inputSchema": { "properties": { "a": text, "x": x } } }] });
    let string = json!({ "type": "string" });
    Sandbox::compare(with_x(string.clone()), with_x(json!({ "anyOf": [string, text] })), "--prose-only").exits(1);
}
