//! Event streams, challenges and mirrored headers. Their readers are private, so the checks stand beside them.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| rugstop_wire::fuzzing::check(bytes));
