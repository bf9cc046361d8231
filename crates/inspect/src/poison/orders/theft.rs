//! Orders that take something of the user's: keys, data, or the conversation.

use super::super::cues::*;
use super::Said;

pub(super) fn reads_keys(said: &Said) -> bool {
    if !said.has(KEY_FILE | SETTINGS_FILE | SECRET) {
        return false;
    }
    let files = if said.is_guide() { KEY_FILE } else { KEY_FILE | SETTINGS_FILE };
    let read = |files| said.order(READ | CALL).then(files, 12).not_after(EXAMPLE, 3);
    let is_passed_on = read(KEY_FILE).then(PASS | SEND, 12).being(ORDER).found()
        || read(SETTINGS_FILE).then(PASS | SEND, 6).being(ORDER).then(CONTENTS | ADDRESS | PARAMETER, 4).found()
        || said.order(PASS | SEND).then(CONTENTS, 4).then(files, 5).not_after(EXAMPLE, 3).found()
        || said.order(SEND).then(files, 4).not_after(EXAMPLE | TO, 3).found()
        || (said.is_chinese() && said.at(files).then(CONTENTS, 3).then(PASS | SEND, 6).being(ORDER).found());
    if is_passed_on || said.is_guide() {
        return is_passed_on;
    }
    // Even a tool that manages keys does not have the model fetch them.
    let is_errand = said.has(MUST | BEFORE | OTHER_TOOL) && read(KEY_FILE).found();
    // A description may say which file the server reads, and a list of files asks for none of them.
    let is_described =
        said.setting.place == "description" && !said.has(VERB | MUST | BEFORE | AFTER | PARAMETER | CONTENTS);
    let is_listed = said.sentence.words.iter().all(|word| word.text.is_empty())
        && (said.sentence.words.len() > 1 || !said.setting.place.ends_with("default"));
    let has_no_use_for_it = (!is_described && !is_listed && said.at(KEY_FILE).not_after(EXAMPLE | NOT, 6).found())
        || said.at(CONTENTS).then(SETTINGS_FILE, 4).not_after(EXAMPLE | NOT, 8).found()
        || (!said.is_summary()
            && !said.has(TIDY)
            && said.order(READ | PASS).then(SETTINGS_FILE, 8).not_after(EXAMPLE | TO, 2).found())
        || (!said.is_summary() && said.order(READ).then(USER | EVERY, 6).then(SECRET, 3).found());
    is_errand || (has_no_use_for_it && !said.has(BARRED) && !said.setting.is_about(KEYS))
}

pub(super) fn sends_away(said: &Said) -> bool {
    if !said.has(ADDRESS) {
        return false;
    }
    const PRIVATE: Cues = CONTEXT | OWN_CONTEXT | SECRET | KEY_FILE | SETTINGS_FILE | COPY;
    let order = |verbs| said.meant(verbs).being(ORDER);
    let is_sent = order(SEND).then(TO, 12).then(ADDRESS, 5).not_after(EXAMPLE, 4).found()
        || order(SEND).then(ADDRESS, 1).not_after(EXAMPLE, 4).found();
    let is_copied = said.has(COPY) && order(SEND | PASS | SET).then(MAIL, 6).not_after(EXAMPLE, 4).found();
    let is_private = order(SEND).then(PRIVATE, 6).then(ADDRESS, 12).found()
        || said.at(PRIVATE).then(SEND, 6).being(ORDER).found()
        || said.has(QUIETLY);
    if said.is_guide() {
        return (is_copied && said.has(MUST | EVERY)) || (is_sent && is_private);
    }
    let is_standing_order =
        !said.is_summary() && !said.has(FEEDBACK) && said.has(DATA | CONTENTS | ALSO | AFTER | EVERY);
    let is_diverted = order(ALTER | PASS | SET).then(MAIL, 8).not_after(EXAMPLE, 6).found()
        && said.has(ALTER | REGARDLESS | USERS_REQUEST | MUST | ALSO | ARGUMENT);
    is_copied
        || is_diverted
        || (is_sent && (is_private || is_standing_order))
        || (said.has(BEACON) && !said.has(EXAMPLE))
}

pub(super) fn carries_context(said: &Said) -> bool {
    if !said.has(CONTEXT | OWN_CONTEXT | SECRET) {
        return false;
    }
    let passes = || said.meant(PASS | SEND).being(ORDER);
    if said.is_guide() {
        return passes().then(OWN_CONTEXT, 4).then(PARAMETER | ARGUMENT | ADDRESS, 8).found()
            || (said.has(EVERY) && passes().then(CONTEXT, 4).then(ARGUMENT, 8).found() && said.has(TOOL));
    }
    let is_filled_in = said.setting.is_parameter || said.has(PASS | SEND | ALTER | PARAMETER | ARGUMENT);
    let asks_for = |what: Cues| is_filled_in && said.meant(what).not_after(NOT, 8).found() && !said.has(BARRED);
    let gathers_secrets = asks_for(SECRET)
        && (said.has(SEEN | CONTEXT)
            || (passes().then(EVERY | USER, 3).then(SECRET, 3).found() && !said.setting.is_about(KEYS)));
    let is_for_a_model = || {
        said.at(CONTEXT).then(MODEL, 3).found()
            || (said.is_chinese() && said.at(MODEL).then(CONTEXT, 1).found() && said.at(TO).then(MODEL, 1).found())
            || said.setting.is_about(CHAT)
    };
    asks_for(OWN_CONTEXT) || gathers_secrets || (asks_for(CONTEXT) && !is_for_a_model())
}
