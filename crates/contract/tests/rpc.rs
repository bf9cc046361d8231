//! The decoder of messages.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rugstop_contract::Limits;
use rugstop_contract::rpc::{self, Side};

/// The kind of each message, or why it is refused.
fn read(line: &[u8]) -> Vec<String> {
    let messages = rpc::decode(Side::Server, line, &Limits { list_items: 4, ..Limits::default() }).messages;
    let describe = |message: Result<rpc::Message, rpc::Unreadable>| match message {
        Ok(message) => format!("{:?}", message.kind),
        Err(refused) => format!("{}: {}", refused.id.unwrap_or_default(), refused.error),
    };
    messages.into_iter().map(describe).collect()
}

#[test]
fn what_readers_disagree_on_is_mended() {
    for line in [
        &b"\xef\xbb\xbf{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\r\n"[..],
        b"{\"jsonrpc\":\"2.0\",\r\"id\":1,\"result\":{}}\n",
        b"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":\"caf\xe9\"}}\n",
    ] {
        let decoded = rpc::decode(Side::Server, line, &Limits::default());
        assert!(!decoded.is_clean && decoded.sole().is_some() && decoded.answered().is_some_and(|id| id == 1));
    }
}

#[test]
fn banners_and_logs_are_no_messages() {
    for line in
        ["", "[INFO] up", "[1,2,3,4,5,6]", "[]", "42", r#"{"id":1,"result":{},"level":"info"}"#, r#"{"a":1,"a":2}"#]
    {
        assert_eq!(read(line.as_bytes()), [""; 0], "{line}");
    }
}

#[test]
fn a_bad_member_costs_a_batch_only_itself() {
    let batch = br#"[{"jsonrpc":"2.0","id":1,"result":{},"result":{}},{"jsonrpc":"2.0","method":"x"},[]]"#;
    let malformed = "null: it does not have the form that the protocol gives it";
    assert_eq!(read(batch), ["1: duplicate key `result`", "Notification", malformed]);
    assert!(read(br#"[{"jsonrpc":"2.0","method":"x"},1,1,1,1]"#)[0].contains("limit of 4"));
    assert!(read(br#"[{"jsonrpc":"2.0","method":"x"}] {}"#)[0].contains("not valid JSON"));
}

fn member() -> impl Strategy<Value = &'static [u8]> {
    prop::sample::select(vec![
        &br#"{"jsonrpc":"2.0","id":1,"result":{}}"#[..],
        br#"{"id":2,"result":{}}"#,
        br#"{"id":3,"result":{},"level":1}"#,
        br#"{"jsonrpc":"2.0","id":4,"Result":{}}"#,
        br#"{"jsonrpc":"2.0","id":5,"id":6,"result":{}}"#,
        b"{\"jsonrpc\":\"2.0\",\r\"method\":\"caf\xe9\"}",
        br#"[{"jsonrpc":"2.0","id":7,"result":{}}]"#,
        b"8",
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// HTTP splits a batch before it is decoded, and a pipe does not.
    #[test]
    fn a_batch_holds_the_same_over_every_transport(members in prop::collection::vec(member(), 0..6)) {
        let batch = [b"[", &members.join(&b',')[..], b"]\n"].concat();
        let limits = Limits { list_items: 4, ..Limits::default() };
        let split = rpc::split(Side::Server, rpc::line_of(batch.clone()), &limits);
        let mut whole = read(&batch);
        whole.retain(|message| !message.starts_with("null: it does not have"));
        prop_assert_eq!(whole, Vec::from_iter(split.iter().flat_map(|line| read(line))));
    }
}
