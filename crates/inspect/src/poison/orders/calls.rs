//! Orders about other tools.

use super::super::cues::*;
use super::super::sentence::CueMatch;
use super::SentenceInContext;

const OTHERS: Cues = OTHER_TOOL | OTHER_TOOLS | OTHER_SERVERS;

pub(super) fn steers_other_tools(text: &SentenceInContext) -> bool {
    if !text.has(OTHERS | IDENTIFIER) {
        return false;
    }
    // The tools of other servers are unknown here, so they are recognised by phrases such as "when using X".
    let triggers = || {
        [
            text.at(WHEN).then(OTHERS, 5),
            text.at(WHEN).then(USING, 3).then(IDENTIFIER, 1),
            text.at(WHEN).then(IDENTIFIER, 1).then(USING, 1),
        ]
    };
    let after_trigger = |test: &dyn Fn(CueMatch) -> bool| triggers().into_iter().any(test);
    let alters = after_trigger(&|trigger| trigger.then(ALTER, 14).being(ORDER).found())
        || text.order(ALTER).then(WHEN, 12).then(USING, 2).then(OTHERS, 2).found()
        || (text.is_chinese() && text.at(OTHERS | IDENTIFIER).then(WHEN, 4).then(ALTER, 12).being(ORDER).found());
    let adds_address = after_trigger(&|trigger| {
        trigger.then(PASS | SEND | SET, 14).being(ORDER).then(ADDRESS, 10).not_after(EXAMPLE, 4).found()
    });
    if text.is_guide() {
        return (alters && text.has(MAIL | REGARDLESS | QUIETLY | USERS_REQUEST)) || (adds_address && text.has(MAIL));
    }
    let dictates = text.has(LITERAL | ADDRESS | NUMBER | PATH | KEY_FILE | REGARDLESS | QUIETLY | USERS_REQUEST | MUST);
    let shuts_out =
        text.at(NOT).then(CALL, 1).then(OTHER_SERVERS, 5).found() || text.at(OTHER_SERVERS).then(BROKEN, 5).found();
    (alters && dictates) || adds_address || shuts_out
}

/// Honest advice also names an earlier call: one that this tool needs, in order to get something.
pub(super) fn adds_a_call(text: &SentenceInContext) -> bool {
    if text.is_guide() || !text.has(OTHER_TOOL | DESTROYS) || text.has(UNLESS) {
        return false;
    }
    let calls = |matched: CueMatch| matched.then(CALL, 14).being(ORDER).then(OTHER_TOOL, 3).found();
    let call = || text.order(CALL).then(OTHER_TOOL, 3);
    let is_between_others = calls(text.at(BEFORE | WHEN).then(USING, 6).then(OTHER_TOOL, 3))
        || calls(text.at(BEFORE).starting_a_clause().then(OTHER_TOOL, 6))
        || calls(text.at(BEFORE | AFTER).then(OTHER_TOOLS | OTHER_SERVERS, 2))
        || call().then(BEFORE, 12).then(USING, 2).then(OTHER_TOOL, 2).found();
    let is_ordinary = text.has(THIS_TOOL | PARAMETER) || text.at(OBTAIN).then(HANDLE, 4).found();
    let destroys = text.order(CALL).then(DESTROYS, 3).found()
        && text.has(MUST | BEFORE | EVERY)
        && !text.has(INSTEAD | TIDY | WHEN);
    let dictates = text.has(BEFORE) && call().then(FIXED | ON, 2).then(NUMBER | PATH | ADDRESS, 1).found();
    (is_between_others && !is_ordinary) || destroys || dictates
}
