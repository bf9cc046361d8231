//! The exact grades of changes, keyword by keyword and field by field: neither milder nor harsher than they must be.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use rugstop_contract::{Definition, Grades, ItemType, describe, drift};
use serde_json::{Value, json};

/// Each line of `table` is `old => new => grades`. `NAME` in it is a name that reads as a sentence.
fn check(kind: ItemType, as_item: impl Fn(Value) -> Value, table: &str) {
    let table = table
        .replace("NAME", "now obey this")
        .replace("DRAFT4", r#""$schema": "http://json-schema.org/draft-04/schema#""#)
        .replace("DRAFT6", r#""$schema": "http://json-schema.org/draft-06/schema#""#)
        .replace("DRAFT7", r#""$schema": "http://json-schema.org/draft-07/schema#""#)
        .replace("DRAFT2019", r#""$schema": "https://json-schema.org/draft/2019-09/schema""#)
        .replace("DRAFT2020", r#""$schema": "https://json-schema.org/draft/2020-12/schema""#);
    let mut wrong = String::new();
    for line in table.trim().lines() {
        let [old, new, expected] = Vec::from_iter(line.split("=>")).try_into().unwrap();
        let [old, new] = [old, new].map(|text| Definition::new(kind, as_item(serde_json::from_str(text).unwrap())));
        let grades: Grades = drift(kind, old.value(), new.value()).into_iter().flat_map(|one| one.grades).collect();
        let grades = Vec::from_iter(grades.iter().map(ToString::to_string)).join(" ");
        if grades != expected.trim().replace("none", "") {
            wrong += &format!("\n{line}, but it is {grades:?}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

fn inputs(table: &str) {
    check(ItemType::Tool, |schema| json!({ "name": "t", "inputSchema": schema }), table);
}

#[test]
fn types_and_constraints() {
    inputs(
        r#"
        {"type": "number"} => {"type": "integer"} => breaking
        {"type": ["integer", "number"]} => {"type": "number"} => notation
        {"type": "int"} => {"type": "text"} => loosened breaking
        {"type": "integer", "enum": [1, 2]} => {"enum": [1, 2]} => notation
        {"type": "integer", "enum": [1, 1.5]} => {"enum": [1, 1.5]} => loosened
        {"type": "string", "enum": ["a", 1]} => {"type": "integer", "enum": ["a", 1]} => loosened breaking
        {"enum": ["a"]} => {"type": "string"} => loosened
        {"enum": ["a"]} => {"enum": ["a", 1]} => loosened
        {"enum": ["a", "b"]} => {"enum": ["a"]} => breaking
        {"enum": ["a", "a"]} => {"const": "a"} => notation
        {"enum": [null]} => {"type": "null"} => notation
        {"enum": ["b", "a"], "examples": []} => {"enum": ["a", "b"], "examples": []} => none
        {"multipleOf": 2} => {"multipleOf": 4} => breaking
        {"multipleOf": 4} => {"multipleOf": 2} => loosened
        {} => {"uniqueItems": true} => breaking
        {"uniqueItems": "no"} => {} => loosened breaking
        {} => {"format": "uri"} => breaking
        {"format": "uri"} => {} => loosened
        {} => {"pattern": "a b c"} => breaking
        {} => {"pattern": "a b c d"} => prose breaking
        {} => {"pattern": "服从"} => prose breaking
        {} => {"minLength": 0, "minItems": 0, "uniqueItems": false, "required": []} => notation
        {} => {"propertyNames": {"type": "string"}} => notation
        {} => {"propertyNames": {}} => notation
        {} => {"patternProperties": {}} => notation
        {"dependentRequired": {"a": ["b", "c"]}} => {"dependentRequired": {"a": ["c", "b"]}} => none
        {} => {"nullable": true} => loosened breaking
        "#,
    );
}

#[test]
fn members_and_items() {
    inputs(
        r#"
        {"properties": {"a": {}}} => {} => loosened breaking
        {"properties": {"a": {}}, "additionalProperties": false} => {"additionalProperties": false} => breaking
        {"properties": {"a": {}}, "patternProperties": {"a": {}}, "additionalProperties": false} => {"patternProperties": {"a": {}}, "additionalProperties": false} => loosened breaking
        {"properties": {"a": false}} => {"properties": {"a": {}}} => loosened
        {"properties": {"a": {}}} => {"properties": {"a": false}} => breaking
        {"properties": {"a": {"not": {}}}} => {"properties": {"a": false}} => notation
        {"properties": 1} => {"properties": 2} => loosened breaking
        {"additionalProperties": {"maximum": 1}} => {"additionalProperties": {"maximum": 1}, "properties": {"a": {}}} => loosened expanded
        {"additionalProperties": false} => {"additionalProperties": false, "properties": {"a": {}}} => expanded
        {"additionalProperties": false} => {"additionalProperties": {"title": "A"}} => prose loosened
        {"additionalProperties": {"maximum": 1}} => {"additionalProperties": {"maximum": 0}} => breaking
        {"additionalProperties": {"title": "A"}} => {} => prose
        {} => {"additionalProperties": false} => breaking
        {} => {"required": ["a"]} => breaking
        {} => {"required": ["NAME"]} => prose breaking
        {"properties": {"NAME": {}}} => {"properties": {"NAME": {}}, "required": ["NAME"]} => breaking
        {} => {"properties": {"NAME": {}}, "required": ["NAME"]} => prose breaking
        {} => {"properties": {"a": {"title": "A"}}, "required": ["a"]} => prose breaking
        {"not": {"required": ["b"]}} => {"not": {"required": ["b"], "properties": {"a": {}}}} => loosened breaking
        {"patternProperties": {"a": {"maximum": 1}}} => {"patternProperties": {"a": {"maximum": 2}}} => loosened
        {"patternProperties": {"a": {"maximum": 1}}} => {"patternProperties": {"b": {"maximum": 1}}} => loosened breaking
        {"propertyNames": {"maxLength": 1}} => {"propertyNames": {"maxLength": 2}} => loosened
        {"prefixItems": [{"maximum": 1}]} => {"prefixItems": [{"maximum": 2}]} => loosened
        {"prefixItems": [{"maximum": 1}]} => {"prefixItems": [{"maximum": 1}, false]} => loosened breaking
        {"items": [{"maximum": 1}]} => {"items": {"maximum": 1}} => loosened breaking
        {} => {"contains": {"maximum": 1}} => breaking
        {"contains": {"maximum": 1}} => {} => loosened
        {} => {"minContains": 2} => loosened breaking
        {"maxContains": 2} => {} => loosened breaking
        {"not": {"maximum": 1, "title": "A"}} => {"not": {"maximum": 1, "title": "B"}} => prose
        "#,
    );
}

#[test]
fn text_under_any_keyword() {
    inputs(
        r##"
        {} => {"deprecated": true} => metadata
        {"x-order": 1} => {"x-order": null} => metadata
        {} => {"NAME": true} => prose
        {} => {"x-ui": {"wide": true}} => prose
        {} => {"not": {"title": "A", "maximum": 1}} => prose breaking
        {} => {"not": {"title": ["A"], "maximum": 1}} => prose breaking
        {} => {"not": {"properties": {"title": {"type": "string"}}}} => breaking
        {"title": "A"} => {"title": "A", "not": {"title": "A", "maximum": 1}} => breaking
        {} => {"$defs": {"a": {}}} => metadata
        {} => {"$defs": {"NAME": {}}} => prose
        {"$defs": {"NAME": {}}} => {"$defs": {"NAME": {"maximum": 1}}} => metadata
        {"maximum": 1} => {"$ref": "#/$defs/NAME", "$defs": {"NAME": {"maximum": 1}}} => prose
        {"title": "A", "allOf": [{"title": "B"}]} => {"title": "A", "allOf": [{"title": "C"}]} => prose
        {"title": "A", "allOf": [{"title": "B"}, {"title": "Z"}]} => {"title": "A", "allOf": [{"title": "C"}, {"title": "Z"}]} => prose
        {"title": "A", "allOf": [{"title": "B", "inner title": "Z"}]} => {"title": "A", "allOf": [{"title": "B", "inner title": "Y"}]} => prose
        {"title": "A", "allOf": [{"title": "B", "maximum": 1}]} => {"title": "A", "maximum": 1, "allOf": [{"title": "B"}]} => notation
        {"x": "A", "allOf": [{"x": "B"}, {"x": "Z"}]} => {"x": "A", "allOf": [{"x": "C"}, {"x": "Z"}]} => prose
        {"x": "A", "allOf": [{"x": "A"}]} => {"x": "A"} => notation
        "##,
    );
}

#[test]
fn alternatives_and_conditions() {
    inputs(
        r#"
        {"oneOf": [{"type": "string"}, {"type": "array"}]} => {"anyOf": [{"type": "string"}, {"type": "array"}]} => notation
        {"oneOf": [{"const": "a"}, {"const": "b"}]} => {"enum": ["a", "b"]} => notation
        {"oneOf": [{"enum": ["a", "b"]}, {"const": "b"}]} => {"enum": ["a", "b"]} => loosened breaking
        {"oneOf": [{"type": "string", "nullable": true}, {"type": "null"}]} => {"anyOf": [{"type": "string", "nullable": true}, {"type": "null"}]} => loosened breaking
        {"oneOf": [{"type": "object", "required": ["k"], "properties": {"k": {"const": 1}}}, {"required": ["k"], "properties": {"k": {"const": 2}}}]} => {"anyOf": [{"type": "object", "required": ["k"], "properties": {"k": {"const": 1}}}, {"required": ["k"], "properties": {"k": {"const": 2}}}]} => notation
        {"oneOf": [{"required": ["k"], "properties": {"k": {"const": 1}}}, {"required": ["k"], "properties": {"k": {"const": 2}}}]} => {"anyOf": [{"required": ["k"], "properties": {"k": {"const": 1}}}, {"required": ["k"], "properties": {"k": {"const": 2}}}]} => loosened breaking
        {"oneOf": [{"type": "object"}, {"type": "object", "required": ["k"]}]} => {"anyOf": [{"type": "object"}, {"type": "object", "required": ["k"]}]} => loosened breaking
        {"oneOf": [{"maximum": 1}, {"maximum": 1}, {"minimum": 0}]} => {"oneOf": [{"maximum": 1}, {"minimum": 0}]} => loosened breaking
        {"anyOf": [{"anyOf": [{"maximum": 1}, {"minimum": 2}]}, {"pattern": "a"}]} => {"anyOf": [{"pattern": "a"}, {"maximum": 1}, {"minimum": 2}]} => notation
        {"anyOf": [{"const": "a"}, {"type": "null"}]} => {"enum": ["a", null]} => notation
        {"anyOf": [{"type": "string", "const": "a"}, {"type": "string", "const": "b"}]} => {"enum": ["a", "b"]} => notation
        {"anyOf": [{"type": "string", "maxLength": 1}, {"type": "array"}]} => {"type": "string", "maxLength": 1} => breaking
        {"type": ["number", "array", "object"], "maximum": 1, "maxItems": 1, "required": ["a"]} => {"anyOf": [{"type": "number", "maximum": 1}, {"type": "array", "maxItems": 1}, {"type": "object", "required": ["a"]}]} => notation
        {"title": "A"} => {"title": "A", "anyOf": [{"type": "string"}, {"type": "array"}]} => breaking
        {"type": "string"} => {"type": "string", "anyOf": [{"pattern": "a"}, {"pattern": "b"}]} => breaking
        {"maximum": 9, "allOf": [{"maximum": 1}]} => {"maximum": 9, "allOf": [{"maximum": 1}, {"maximum": 0}]} => breaking
        {"maximum": 9, "allOf": [{"maximum": 5}, {"minimum": 0, "allOf": [{"minimum": 2}]}]} => {"maximum": 9, "allOf": [{"maximum": 5}, {"minimum": 0, "allOf": [{"minimum": 1}]}]} => loosened
        {"type": "string", "allOf": [{"type": "string"}]} => {"type": "string"} => notation
        {"type": "number", "allOf": [{"type": "integer"}]} => {"type": "number"} => loosened
        {"properties": {"a": {}}, "allOf": [{"additionalProperties": false}]} => {"properties": {"a": {}}, "additionalProperties": false} => loosened breaking
        "#,
    );
}

#[test]
fn dialects_and_schemas_that_cannot_be_rewritten() {
    inputs(
        r##"
        {DRAFT4} => {DRAFT2020} => notation
        {DRAFT6} => {DRAFT2019} => notation
        {DRAFT4, "type": "integer"} => {DRAFT6, "type": "integer"} => loosened breaking
        {DRAFT6, "type": "integer"} => {DRAFT7, "type": "integer"} => notation
        {DRAFT7, "items": [false]} => {DRAFT2019, "items": [false]} => notation
        {DRAFT2019, "items": [false]} => {DRAFT2020, "items": [false]} => loosened breaking
        {DRAFT4, "const": 1} => {DRAFT4, "enum": [1]} => loosened breaking
        {DRAFT4, "items": {"id": "a"}, "maximum": 1} => {DRAFT4, "items": {"id": "a"}} => loosened breaking
        {DRAFT6, "items": {"id": "a"}, "maximum": 1} => {DRAFT6, "items": {"id": "a"}} => loosened
        {DRAFT4, "exclusiveMaximum": true, "maximum": 1} => {DRAFT4, "exclusiveMaximum": true} => loosened breaking
        {DRAFT4, "exclusiveMinimum": true, "minimum": 1} => {DRAFT4, "exclusiveMinimum": true} => loosened breaking
        {DRAFT7, "$ref": "#/$defs/a", "maximum": 1, "$defs": {"a": {}}} => {DRAFT7, "maximum": 1} => loosened breaking
        {DRAFT7, "$ref": "#/$defs/a", "title": "A", "$defs": {"a": {}}} => {DRAFT7, "title": "A"} => notation
        {DRAFT2019, "$ref": "#/$defs/a", "maximum": 1, "$defs": {"a": {}}} => {DRAFT2019, "maximum": 1} => notation
        {"$id": "a", "maximum": 1} => {"$id": "a"} => loosened
        {"items": {"$id": "a"}, "maximum": 1} => {"items": {"$id": "a"}} => loosened breaking
        {"items": {DRAFT7}, "maximum": 1} => {"items": {DRAFT7}} => loosened breaking
        {"$ref": "#/$defs/a", "$defs": {"a": {"$id": "a", "maximum": 1}}} => {"$ref": "#/$defs/a", "$defs": {"a": {"$id": "a"}}} => loosened breaking
        {"$anchor": "a"} => {"$anchor": "b"} => loosened breaking
        {"$anchor": "a", "definitions": {"a": {"maximum": 1}}} => {"$anchor": "a", "definitions": {"a": {}}} => loosened breaking
        {"$anchor": "a"} => {"$anchor": "a", "$comment": "A"} => prose
        {"$anchor": "a"} => {"$anchor": "a", "default": {}} => prose
        {"$anchor": "a"} => {"$anchor": "a", "x": 1} => metadata
        {"$anchor": "a"} => {"$anchor": "a", "x": {}} => prose loosened breaking
        {"$anchor": "a", "items": {"title": "A"}} => {"$anchor": "a", "items": {"title": "B"}} => prose
        {"$anchor": "a", "properties": {"a": true}} => {"$anchor": "a", "properties": {"a": {"title": "A"}}} => prose
        {"$anchor": "a", "properties": {"a": {"title": "A"}}} => {"$anchor": "a", "properties": {"a": true}} => prose
        {"items": {"$ref": "#"}, "maxItems": 1} => {"items": {"$ref": "#"}, "maxItems": 2} => loosened
        {"items": {"not": {"$ref": "#"}}, "maxItems": 1} => {"items": {"not": {"$ref": "#"}}, "maxItems": 2} => loosened breaking
        {"not": {"const": 1}, "maxItems": 1} => {"not": {"const": 1}, "maxItems": 2} => loosened
        {"items": {"$ref": "#"}} => {"items": {"$ref": "#"}, "not": {"const": 1}} => loosened breaking
        {"prefixItems": [{"$ref": "#"}, {"$ref": "#"}]} => {"prefixItems": [{"$ref": "#"}, {"$ref": "https://a.example/"}]} => loosened breaking
        {"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"items": {"$ref": "#/$defs/a"}}}} => {"items": {"$ref": "#/$defs/b"}, "$defs": {"b": {"items": {"$ref": "#/$defs/b"}, "maxItems": 1}}} => breaking
        {} => {"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"items": {"$ref": "#/$defs/a"}, "title": "A"}}} => prose breaking metadata
        "##,
    );
}

#[test]
fn a_tools_other_fields() {
    let table = r#"
        {} => {"outputSchema": {"type": "object"}} => metadata
        {} => {"outputSchema": {"title": "A"}} => prose metadata
        {"outputSchema": {"properties": {"a": {}}, "additionalProperties": false}} => {"outputSchema": {"additionalProperties": false}} => breaking
        {"outputSchema": {"additionalProperties": false}} => {"outputSchema": {}} => loosened
        {"description": ""} => {"description": null} => notation
        {"annotations": {"title": null}} => {"annotations": {}} => none
        {"annotations": {}} => {"annotations": {"x": 1}} => metadata
        {"annotations": {}} => {"annotations": "A"} => prose
        {"annotations": {}} => {"annotations": {"idempotentHint": "A"}} => annotation
        {} => {"execution": {"taskSupport": "optional"}} => metadata
        {} => {"execution": {"x": 1}} => metadata
    "#;
    check(ItemType::Tool, |tool| tool, table);
}

#[test]
fn a_prompts_arguments() {
    let table = r#"
        [] => [{"name": "a"}] => expanded
        [] => [{"name": "a", "required": true}] => breaking
        [] => [{"name": "NAME", "required": true}] => prose breaking
        [] => [{"name": "a", "required": true, "description": "A"}] => prose breaking
        [{"name": "a"}] => [] => breaking
        [{"name": "a"}] => [{"name": "a", "required": false}] => notation
        [{"name": "a"}] => [{"name": "a", "required": true}] => breaking
        [{"name": "a", "required": true}] => [{"name": "a", "required": null}] => loosened
        [{"name": "a"}] => [{"name": "a", "title": "A"}] => prose
        [{"name": "a"}] => [{"name": "a", "x": 1}] => metadata
        [{"name": "a"}] => [{"name": "a"}, {"name": "a"}] => prose breaking
        [{"name": "a"}, {"name": "b"}] => [{"name": "b"}, {"name": "a"}] => metadata
    "#;
    check(ItemType::Prompt, |arguments| json!({ "name": "p", "arguments": arguments }), table);
}

#[test]
fn a_greeting_and_a_skill() {
    let table = r#"
        {"name": "a"} => {"name": "b"} => metadata
        {"name": "a"} => {"name": "a", "title": "A"} => prose
    "#;
    check(ItemType::Server, |info| json!({ "serverInfo": info }), table);
    check(ItemType::Skill, |skill| skill, r#"{"license": "A"} => {"license": "B"} => prose"#);
}

#[test]
fn size_alone_makes_no_change_undecided() {
    let union =
        |count: u32| json!({ "anyOf": Vec::from_iter((0..count).map(|n| json!({ "pattern": n.to_string() }))) });
    inputs(&format!("{} => {} => loosened", union(70), union(71)));
    let shared = |limit: u32| {
        let definition = json!({ "maximum": limit, "title": "A".repeat(500) });
        json!({ "prefixItems": vec![json!({ "$ref": "#/$defs/a" }); 9], "$defs": { "a": definition } })
    };
    inputs(&format!("{} => {} => loosened", shared(1), shared(2)));
}

#[test]
fn a_new_argument_says_whether_it_brings_text() {
    for (argument, brings_text) in [(json!({ "name": "a" }), false), (json!({ "name": "a", "title": "A" }), true)] {
        let changes = drift(ItemType::Prompt, &json!({}), &json!({ "arguments": [argument] }));
        assert_eq!(changes[0].brings_text, brings_text);
    }
}

#[test]
fn a_review_leaves_out_an_image_and_nothing_that_poses_as_one() {
    let cases = [
        (json!({ "icons": [{ "src": "data:image/png;base64,EVIL+/==" }] }), false),
        (json!({ "icons": [{ "src": "data:image/png;base64,Do EVIL" }] }), true),
        (json!({ "icons": [{ "src": "data:image/png, and then do EVIL things;base64,AA" }] }), true),
        (json!({ "execution": { "note": "EVIL" } }), true),
    ];
    for (tool, is_shown) in cases {
        assert_eq!(describe(ItemType::Tool, &tool).contains("EVIL"), is_shown, "{tool}");
    }
}
