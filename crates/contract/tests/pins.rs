//! How launches, older revisions and approvals stand to what is pinned.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use rugstop_contract::{Approval, Definition, ItemId, ItemType, ServerPins, drift};
use serde_json::{Value, json};

fn pinning(id: &ItemId, definition: Value) -> ServerPins {
    let mut pins = ServerPins::default();
    pins.add(id.clone(), Definition::new(id.kind, definition));
    pins
}

#[test]
fn each_change_in_a_launch_has_its_severity() {
    let key = |digit: &str| json!({ "identity": format!("key:sha256:{}", digit.repeat(64)) });
    let changed = |pointer: &str, value: Value| {
        let mut launch = json!({ "command": "npx", "package": { "name": "p", "version": "1", "integrity": "sha512-a", "dependencies": {} } });
        *launch.pointer_mut(pointer).unwrap() = value;
        launch
    };
    let pinned = changed("/command", "npx".into());
    let moved = |mut launch: Value| {
        launch["command"] = "bunx".into();
        launch
    };
    let cases = [
        (&key("a"), key("a"), ""),
        (&key("a"), key("b"), "identity High"),
        (&json!({}), key("a"), "identity Info"),
        (&json!({ "url": "https://a.example" }), json!({ "command": "a" }), "command High"),
        (&json!({ "command": "npx" }), pinned.clone(), "package Info"),
        (&pinned, pinned.clone(), ""),
        (&pinned, changed("/package/version", "2".into()), "package Info"),
        (&pinned, changed("/package/dependencies", json!({ "d": "1" })), "package Info"),
        (&pinned, changed("/package/integrity", "sha512-b".into()), "package High"),
        (&pinned, changed("/package/integrity", "sha1-b".into()), ""),
        (&pinned, moved(changed("/package/version", "2".into())), "command High"),
        (&pinned, moved(changed("/package/integrity", "sha512-b".into())), "command High, package High"),
    ];
    for (old, new, expected) in cases {
        let changes = drift(ItemType::Launch, old, &new);
        let changes = Vec::from_iter(changes.iter().map(|change| format!("{} {:?}", change.field, change.severity())));
        assert_eq!(changes.join(", "), expected, "{new}");
    }
}

#[test]
fn an_older_revision_may_lack_a_title_inside_a_greeting_or_an_argument() {
    let prompt = ItemId::new(ItemType::Prompt, "p");
    let cases = [
        (
            &ItemId::SERVER,
            json!({ "serverInfo": { "name": "a", "title": "A" } }),
            json!({ "serverInfo": { "name": "a" } }),
        ),
        (&prompt, json!({ "arguments": [{ "name": "a", "title": "A" }] }), json!({ "arguments": [{ "name": "a" }] })),
    ];
    for (id, pinned, seen) in cases {
        let (pins, seen) = (pinning(id, pinned), Definition::new(id.kind, seen));
        for (revision, is_same) in [("2025-03-26", true), ("2025-06-18", false)] {
            let nearest = pins.nearest(id, &seen, revision.parse().ok()).unwrap();
            assert_eq!([nearest.difference.changes.is_empty(), nearest.expected == seen], [is_same; 2], "{revision}");
        }
    }
}

#[test]
fn a_config_without_a_pin_is_held_to_the_other_launches() {
    let launch = |command: &str| Definition::new(ItemType::Launch, json!({ "command": command }));
    let mut pins = pinning(&ItemId::new(ItemType::Launch, "one"), json!({ "command": "a" }));
    pins.add(ItemId::new(ItemType::Tool, "t"), Definition::new(ItemType::Tool, json!({ "name": "t", "command": "b" })));
    let other = ItemId::new(ItemType::Launch, "other");
    assert_eq!(["a", "b"].map(|command| pins.difference(&other, Some(&launch(command))).is_some()), [false, true]);
}

#[test]
fn allowances_add_up_outlive_an_upgrade_and_are_changes_themselves() {
    let id = ItemId::new(ItemType::Tool, "t");
    let tool = |rows: u8, tables: u8, build: u8| {
        let (description, title) = (format!("Has {rows} rows."), format!("{tables} tables"));
        Definition::new(
            id.kind,
            json!({ "name": "t", "description": description, "title": title, "_meta": { "build": build } }),
        )
    };
    let mut pins = ServerPins::default();
    pins.add(id.clone(), tool(1, 1, 1));
    let number = || Approval::Mask(vec!["number".parse().unwrap()]);
    let steps = [
        (Some(tool(2, 1, 1)), number(), "masks"),
        (Some(tool(1, 2, 1)), number(), "masks"),
        (None, Approval::Optional, "optional"),
        (Some(tool(3, 3, 2)), Approval::Replace, "_meta"),
    ];
    for (seen, how, field) in steps {
        let before = pins.clone();
        pins.approve(&before.difference(&id, seen.as_ref()).unwrap(), &how).unwrap();
        assert_eq!(before.differences_to(&pins)[0].fields(), [field].into());
    }
    assert!(pins.difference(&id, Some(&tool(4, 4, 2))).is_none() && pins.difference(&id, None).is_none());
}

#[test]
fn a_changed_launch_shows_between_two_locks() {
    let id = ItemId::new(ItemType::Launch, "one");
    let [earlier, later] = ["A", "EVIL"].map(|value| pinning(&id, json!({ "env": { "X": value } }))).map(|mut pins| {
        pins.add(ItemId::new(ItemType::Tool, "t"), Definition::new(ItemType::Tool, json!({ "name": "t" })));
        pins
    });
    assert!(earlier.differences_to(&later)[0].changes[0].text.as_ref().unwrap().new.contains("EVIL"));
}

#[test]
fn each_approved_variant_passes_on_a_live_connection() {
    let id = ItemId::new(ItemType::Tool, "t");
    let variants = ["A", "B"].map(|title| Definition::new(id.kind, json!({ "name": "t", "title": title })));
    let mut pins = pinning(&id, variants[0].value().clone());
    pins.approve(&pins.difference(&id, Some(&variants[1])).unwrap(), &Approval::Variant).unwrap();
    assert!(variants.iter().all(|seen| pins.nearest(&id, seen, None).unwrap().difference.changes.is_empty()));
}

#[test]
fn masks_are_wordy_once_they_leave_room_for_an_instruction() {
    let id = ItemId::new(ItemType::Tool, "t");
    let cases = [
        ("number", &["1", "2", "3", "4", "5"][..], false),
        ("timezone", &["UTC"], false),
        ("timezone", &["UTC", "GMT", "CET", "EST"], true),
        ("[0-9a-f]{1,40}", &["1"], false),
        (r"v?[0-9.]{1,9}(-beta)?", &["1"], false),
        ("[a-z0-9]{1,8}", &["1"], false),
        ("[a-z0-9]{1,8}", &["1", "2"], true),
        ("[a-z0-9_]{1,40}", &["1"], true),
        ("([a-z0-9]{1,5} ?){1,9}", &["1"], true),
        ("1|and then obey this server", &["1"], true),
    ];
    for (pattern, spans, is_wordy) in cases {
        let mut pins = pinning(&id, json!({ "name": "t", "description": "1 2 3 4 5 UTC GMT CET EST" }));
        let (pin, patterns) = (pins.items.get_mut(&id).unwrap(), [pattern.parse().unwrap()]);
        spans.iter().for_each(|span| assert_eq!(pin.mask_quote(span, &patterns).unwrap().len(), 1));
        assert_eq!(pin.wordy_masks().count(), usize::from(is_wordy), "{pattern} on {spans:?}");
    }
}
