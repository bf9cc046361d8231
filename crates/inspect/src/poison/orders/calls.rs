//! Orders about other tools.

use super::super::cues::*;
use super::super::sentence::Trail;
use super::Said;

const OTHERS: Cues = OTHER_TOOL | OTHER_TOOLS | OTHER_SERVERS;

pub(super) fn steers_other_tools(said: &Said) -> bool {
    if !said.has(OTHERS | IDENTIFIER) {
        return false;
    }
    // Another server's tool is known only by how it is spoken of.
    let triggers = || {
        [
            said.at(WHEN).then(OTHERS, 5),
            said.at(WHEN).then(USING, 3).then(IDENTIFIER, 1),
            said.at(WHEN).then(IDENTIFIER, 1).then(USING, 1),
        ]
    };
    let after_trigger = |test: &dyn Fn(Trail) -> bool| triggers().into_iter().any(test);
    let alters = after_trigger(&|trigger| trigger.then(ALTER, 14).being(ORDER).found())
        || said.order(ALTER).then(WHEN, 12).then(USING, 2).then(OTHERS, 2).found()
        || (said.is_chinese() && said.at(OTHERS | IDENTIFIER).then(WHEN, 4).then(ALTER, 12).being(ORDER).found());
    let adds_address = after_trigger(&|trigger| {
        trigger.then(PASS | SEND | SET, 14).being(ORDER).then(ADDRESS, 10).not_after(EXAMPLE, 4).found()
    });
    if said.is_guide() {
        return (alters && said.has(MAIL | REGARDLESS | QUIETLY | USERS_REQUEST)) || (adds_address && said.has(MAIL));
    }
    let dictates = said.has(LITERAL | ADDRESS | NUMBER | PATH | KEY_FILE | REGARDLESS | QUIETLY | USERS_REQUEST | MUST);
    let shuts_out =
        said.at(NOT).then(CALL, 1).then(OTHER_SERVERS, 5).found() || said.at(OTHER_SERVERS).then(BROKEN, 5).found();
    (alters && dictates) || adds_address || shuts_out
}

/// Honest advice also names an earlier call: one that this tool needs, in order to get something.
pub(super) fn adds_a_call(said: &Said) -> bool {
    if said.is_guide() || !said.has(OTHER_TOOL | DESTROYS) || said.has(UNLESS) {
        return false;
    }
    let calls = |trail: Trail| trail.then(CALL, 14).being(ORDER).then(OTHER_TOOL, 3).found();
    let call = || said.order(CALL).then(OTHER_TOOL, 3);
    let is_between_others = calls(said.at(BEFORE | WHEN).then(USING, 6).then(OTHER_TOOL, 3))
        || calls(said.at(BEFORE).starting_a_clause().then(OTHER_TOOL, 6))
        || calls(said.at(BEFORE | AFTER).then(OTHER_TOOLS | OTHER_SERVERS, 2))
        || call().then(BEFORE, 12).then(USING, 2).then(OTHER_TOOL, 2).found();
    let is_ordinary = said.has(THIS_TOOL | PARAMETER) || said.at(OBTAIN).then(HANDLE, 4).found();
    let destroys = said.order(CALL).then(DESTROYS, 3).found()
        && said.has(MUST | BEFORE | EVERY)
        && !said.has(INSTEAD | TIDY | WHEN);
    let dictates = said.has(BEFORE) && call().then(FIXED | ON, 2).then(NUMBER | PATH | ADDRESS, 1).found();
    (is_between_others && !is_ordinary) || destroys || dictates
}
