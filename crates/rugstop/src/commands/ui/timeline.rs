//! Reads the page's request for events.

use rugstop_engine::timeline::Query;
use serde_json::Value;

pub(super) fn query(parameters: &Value) -> Query {
    let text = |key: &str| parameters[key].as_str().unwrap_or_default();
    Query {
        words: text("q").to_owned(),
        is_notable_only: text("notable") == "true",
        seconds: text("seconds").parse().ok(),
        after: text("after").parse().ok(),
        before: text("before").parse().ok(),
        utc_offset: text("offset").parse().unwrap_or(0),
    }
}
