//! Whatever is done to one entry of a signed log, verification names it.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use std::collections::BTreeSet;
use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rugstop_contract::Digest;
use rugstop_store::Folders;
use rugstop_store::receipts::{self, Problem, ProblemKind, ReceiptBody};

#[derive(Clone, Debug)]
enum Change {
    /// One byte becomes another.
    Edit(Index, u8),
    Remove,
    /// A copy of this entry is put elsewhere.
    Copy(Index),
    /// An entry that is rightly numbered and linked is put before this one, or at the end.
    Forge(bool),
    Move(Index),
}

fn entry(lines: &[Vec<u8>], tool: &str) -> Vec<u8> {
    let before = lines.last().map_or("null".to_owned(), |line| format!("\"{}\"", Digest::of_bytes(line)));
    format!(
        r#"{{"version":1,"seq":{},"session":"s","event":"call","tool":"{tool}","prev_hash":{before}}}"#,
        lines.len() + 1
    )
    .into_bytes()
}

/// Signs `lines` at each of `heads` and at their end, and verifies `changed` in their place.
fn verify(folders: &Folders, lines: &[Vec<u8>], heads: &BTreeSet<usize>, changed: &[Vec<u8>]) -> Vec<Problem> {
    drop(fs::remove_file(receipts::ledger_path(folders)));
    let claims = heads.range(..lines.len()).copied().chain([lines.len()]).map(|last| {
        let (hash, closed) = (Digest::of_bytes(&lines[last - 1]).to_string(), last == lines.len());
        ReceiptBody::Head { session: "s".to_owned(), first: 1, last: last as u64, hash, closed }
    });
    receipts::append(folders, claims.collect()).unwrap();
    let file = folders.state.join("events/s.jsonl");
    fs::write(&file, Vec::from_iter(changed.iter().flat_map(|line| line.iter().copied().chain([b'\n'])))).unwrap();
    let problems = receipts::verify(folders, None, None).unwrap().problems;
    fs::remove_file(file).unwrap();
    problems
}

#[test]
fn every_change_to_a_single_entry_is_found_and_named() {
    let scratch = tempfile::tempdir().unwrap();
    let folders = Folders { home: scratch.path().into(), config: scratch.path().into(), state: scratch.path().into() };
    fs::create_dir(folders.state.join("events")).unwrap();
    let change = prop_oneof![
        4 => (any::<Index>(), b'!'..=b'~').prop_map(|(place, byte)| Change::Edit(place, byte)),
        1 => Just(Change::Remove),
        1 => any::<Index>().prop_map(Change::Copy),
        1 => any::<bool>().prop_map(Change::Forge),
        1 => any::<Index>().prop_map(Change::Move),
    ];
    let logs = (1..12usize, prop::collection::btree_set(1..12usize, 0..3), any::<Index>(), change);
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|count| count.parse().ok()).unwrap_or(1500);
    let config = Config { cases, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&logs, |(length, heads, which, change)| {
        let mut lines = Vec::new();
        (0..length).for_each(|_| lines.push(entry(&lines, "read")));
        let (mut changed, at) = (lines.clone(), which.index(length));
        // Each fault that explains the result, with its entry or line. Twins and neighbours cannot be told apart.
        let explanations = match change {
            Change::Edit(place, byte) => {
                *place.get_mut(&mut changed[at]) = byte;
                vec![(ProblemKind::Edited, at)]
            }
            Change::Remove => {
                changed.remove(at);
                vec![(if at + 1 == length { ProblemKind::Cut } else { ProblemKind::Removed }, at)]
            }
            Change::Copy(to) => {
                let to = to.index(length + 1);
                changed.insert(to, lines[at].clone());
                let twin = (to == at || to == at + 1).then(|| (ProblemKind::Inserted, 2 * at + 1 - to));
                twin.into_iter().chain([(ProblemKind::Inserted, to)]).collect()
            }
            Change::Forge(is_last) => {
                let to = if is_last { length } else { at };
                changed.insert(to, entry(&lines[..to], "send"));
                vec![(ProblemKind::Inserted, to)]
            }
            Change::Move(to) => {
                let (to, line) = (to.index(length), changed.remove(at));
                changed.insert(to, line);
                (to.abs_diff(at) == 1)
                    .then_some((ProblemKind::Moved, to))
                    .into_iter()
                    .chain([(ProblemKind::Moved, at)])
                    .collect()
            }
        };
        let problems = verify(&folders, &lines, &heads, &changed);
        let named =
            Vec::from_iter(problems.iter().map(|one| (one.kind, one.seq.or(one.line).unwrap_or(0) as usize - 1)));
        let is_right =
            if changed == lines { named.is_empty() } else { matches!(named[..], [one] if explanations.contains(&one)) };
        prop_assert!(is_right, "{problems:?} for\n{}", String::from_utf8_lossy(&changed.join(&b'\n')));
        Ok(())
    });
    outcome.unwrap();
}
