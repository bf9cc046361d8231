//! Two captures with a NUL between them: every difference has a grade, approving settles it, and the lock reads back.

#![no_main]

use rugstop_contract::{
    Approval, Capture, Contract, Kind, Limits, Lock, Manifest, Pending, ServerPins, Shape, describe, json,
};

fn contract(text: &str) -> Option<Contract> {
    Capture::from_json(json::parse(text.as_bytes(), 64).ok()?).ok()?.into_contract(&Limits::default()).ok()
}

fn compare(old: Contract, new: &Contract) {
    let (mut pins, mut pending) = (ServerPins::of(old.clone()), Pending::new("s"));
    assert!(pins.differences(&old).is_empty());
    for difference in pins.differences(new) {
        assert!(difference.kind() != Kind::Drift || !difference.grades().is_empty());
        difference.seen.iter().for_each(|seen| drop(describe(difference.id.kind, seen.value())));
        pending.record(&pins, &difference);
        let masked = difference.suggested_mask().map(Approval::Mask);
        pins.approve(&difference, &masked.unwrap_or(Approval::Replace)).unwrap();
    }
    assert!(pins.differences(new).is_empty());
    assert_eq!(Pending::parse(&pending.to_text()).unwrap(), pending);
    let lock = Lock { servers: [("s".to_owned(), pins)].into(), ..Lock::default() };
    assert_eq!(Lock::parse(&lock.to_text()).unwrap(), lock);
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(lock) = Lock::parse(text) {
        assert_eq!(Lock::parse(&lock.to_text()).unwrap().to_text(), lock.to_text());
    }
    drop((Pending::parse(text), Manifest::parse(text)));
    let Some((old, new)) = text.split_once('\0') else { return };
    if let Some((old, new)) = contract(old).zip(contract(new)) {
        compare(old, &new);
    }
    let shape = |text: &str| Some(Shape::of_result(&json::parse(text.as_bytes(), 64).ok()?, &|_| false));
    if let Some((old, new)) = shape(old).zip(shape(new)) {
        old.changes(&new, &old);
        assert!(new.changes(&new, &new).is_empty());
    }
});
