//! No text makes the readers panic, and redacting never takes a command substitution out of sight.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rugstop_contract::Launch;
use rugstop_inspect::packages::Spec;
use rugstop_inspect::{CallTargets, secrets};
use serde_json::json;

const PIECES: &str = "token|API_KEY|--password|-p|-u|curl |mysql |sshpass |Bearer |=|:|: | |\"|'|;|/|@|://|http|${|:-|}|\
                      abc123456|é|ghp_A1A1A1A1A1A1A1A1A1A1A1|\n|npx|uvx|docker|run|--from|--|[x]|==|1.2.3";

fn any_word() -> impl Strategy<Value = String> {
    let piece = prop::sample::select(PIECES.split('|').collect::<Vec<_>>());
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

#[test]
fn a_variables_default_is_not_taken_for_the_rest_of_the_line() {
    for line in ["${token:-$(other)}", "${token:-x} other ${y}"] {
        assert!(secrets::redact_setting("-c", line).contains("other"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_shell_line_keeps_what_it_would_run(before in any_word(), after in any_word()) {
        let line = format!("{before}$(other){after}");
        prop_assert!(secrets::redact_setting("-c", &line).contains("(other)"));
    }

    #[test]
    fn a_launch_does_not_differ_from_its_own_pin(args in prop::collection::vec(any_word(), 1..3)) {
        let pinned = secrets::redact_launch(&Launch { args, ..Launch::default() });
        prop_assert_eq!(secrets::redact_launch(&pinned), pinned);
    }

    #[test]
    fn any_words_can_be_read(runner in prop::sample::select(vec!["npx", "uvx", "docker"]), words in prop::collection::vec(any_word(), 1..4)) {
        let redacted = secrets::redact_quoted(&words.join("\""));
        prop_assert_eq!(redacted.is_empty(), words.len() == 1 && words[0].is_empty());
        let reach = json!(CallTargets::of(&json!({ &words[0]: words })));
        prop_assert!(reach.is_object());
        let line = [&[runner.to_owned(), "run".to_owned()][..1 + usize::from(runner == "docker")], &words].concat();
        if let Some(spec) = Spec::find(&line) {
            prop_assert!(spec.exactly("1.0.0").starts_with(spec.name));
        }
    }
}
