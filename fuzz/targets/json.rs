//! The strict JSON reader agrees with serde_json, and what it writes reads back the same.

#![no_main]

use rugstop_contract::{json, text};
use rugstop_guard::Outline;
use serde_json::Value;

fn agree(own: &Value, theirs: &Value) -> bool {
    match (own, theirs) {
        (Value::Number(own), Value::Number(theirs)) => own.as_f64() == theirs.as_f64(),
        (Value::Array(own), Value::Array(theirs)) => {
            own.len() == theirs.len() && own.iter().zip(theirs).all(|(own, theirs)| agree(own, theirs))
        }
        (Value::Object(own), Value::Object(theirs)) => {
            own.keys().eq(theirs.keys()) && own.values().zip(theirs.values()).all(|(own, theirs)| agree(own, theirs))
        }
        _ => own == theirs,
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut outline, lossy) = (Outline::default(), String::from_utf8_lossy(bytes));
    bytes.chunks(7).for_each(|piece| outline.read(piece));
    json::is_meant_as_message(bytes);
    assert!(!text::inline(&lossy).contains(|letter: char| letter.is_control() || letter == '\u{202e}'));

    let theirs = serde_json::from_slice::<Value>(bytes);
    let own = match json::parse(bytes, 100) {
        Err(json::Error { problem: json::Problem::Syntax(_), .. }) => return assert!(theirs.is_err()),
        Err(_) => return,
        Ok(own) => own,
    };
    // Only rugstop mends half a surrogate pair, and serde_json gives one key a meaning of its own.
    if !lossy.to_lowercase().contains("\\ud") && !own.to_string().contains("$serde_json") {
        assert!(agree(&own, &theirs.unwrap()));
    }
    assert_eq!(json::parse(json::pretty(&own).as_bytes(), 100).unwrap(), own);
    for (key, member) in own.as_object().into_iter().flatten() {
        assert_eq!(json::parse(&bytes[json::span(bytes, &[key]).unwrap()], 100).unwrap(), *member);
    }
    if let Value::Array(items) = own {
        let elements = json::elements(bytes, &[]).unwrap();
        assert_eq!(Vec::from_iter(elements.iter().map(|element| json::parse(element, 100).unwrap())), items);
    }
});
