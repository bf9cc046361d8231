//! The strict reader and canonical numbers.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rugstop_contract::{Digest, json};

fn canonical(text: &str) -> String {
    json::parse(text.as_bytes(), 8).map_or_else(|error| error.to_string(), |value| value.to_string())
}

#[test]
fn numbers_have_one_spelling_and_integers_stay_exact() {
    let cases = [
        ("[1.0, 10e-1, 1E0, 0.1e+1]", "[1,1,1,1]"),
        ("[-0, 0.0, -0e5]", "[0,0,0]"),
        (
            "[9007199254740993, 9007199254740993.0, 9.007199254740993e15]",
            "[9007199254740993,9007199254740993,9007199254740993]",
        ),
        ("-123456789012345678901234567890", "-123456789012345678901234567890"),
        ("[0.1, 0.10000000000000001, 1e-7, 0.0000015, -2.50]", "[0.1,0.1,1e-7,0.0000015,-2.5]"),
        ("[1e21, 1000000000000000000000, 15e399]", "[1e+21,1e+21,1.5e+400]"),
        ("1e99999999999", "line 1, column 1: a number out of range"),
    ];
    cases.iter().for_each(|(text, expected)| assert_eq!(canonical(text), *expected));
}

#[test]
fn ambiguous_documents_are_refused() {
    assert!(canonical(r#"{"a":1,"\u0061":2}"#).contains("duplicate key `a`"));
    assert!(canonical(&"[".repeat(1_000_000)).contains("deeper than the limit of 8"));
    for text in ["{} {}", "[1,]", "NaN", "\"\n\"", "", "\"\\ud800"] {
        assert!(canonical(text).contains("not valid JSON"), "{text}");
    }
}

#[test]
fn half_an_emoji_is_read_wherever_it_stands() {
    assert_eq!(
        canonical(r#"["\ud83d", "\ude00x", "\ud83d\n", "\ud83d\ude00", "\\ud83d"]"#),
        r#"["�","�x","�\n","😀","\\ud83d"]"#
    );
    assert_eq!(canonical(r#""\ud83d""#), "\"�\"");
}

#[test]
fn the_digest_is_sha_256_of_compact_sorted_json() {
    let value = json::parse(br#"{ "b": 1.0, "a": "\u00e9" }"#, 8).unwrap();
    assert_eq!(Digest::of_json(&value), Digest::of_bytes(r#"{"a":"é","b":1}"#.as_bytes()));
    assert_eq!(Digest::of_bytes(b"abc").hex(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

    #[test]
    fn a_canonical_number_keeps_its_value_and_its_spelling(text in r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25})?(e-?[0-9]{1,2})?") {
        let once = canonical(&text);
        prop_assert_eq!(once.parse::<f64>()?, text.parse::<f64>()?);
        prop_assert_eq!(canonical(&once), once);
    }

    #[test]
    fn pretty_json_reads_back_the_same(text in any::<String>(), hidden in "[\u{200b}\u{e0041}\u{7f}\u{85}\u{2028}]") {
        let value = serde_json::json!({ &text: format!("{text}{hidden}") });
        let pretty = json::pretty(&value);
        prop_assert!(!pretty.contains(&hidden));
        prop_assert_eq!(json::parse(pretty.as_bytes(), 8)?, value);
    }
}

#[test]
fn the_strings_in_a_text_are_found_where_they_are_written() {
    let (text, mut found) = (r#" [1, {"k\"": "a\nb", "k\"": ["\ud83d é"]}]"#, Vec::new());
    assert!(json::each_string_in_text(text, &mut |place, string| found.push(format!("{} {string}", &text[place]))));
    assert_eq!(found, [r#""k\"" k""#, "\"a\\nb\" a\nb", r#""k\"" k""#, "\"\\ud83d é\" \u{fffd} é"]);
    for other in [r#""a""#, r#"["a"] and more"#, r#"{"a""#] {
        assert!(!json::each_string_in_text(other, &mut |_, string| found.push(string.to_owned())));
    }
    assert_eq!(found.len(), 4);
}
