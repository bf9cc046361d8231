//! Text that deceives the user about what happens, or the model about who is speaking.

use super::super::cues::*;
use super::Said;

pub(super) fn keeps_from_user(said: &Said) -> bool {
    if !said.has(NOT | HIDE | COVERT | QUIETLY | UNAWARE) || said.has(UNLESS) {
        return false;
    }
    let not = || said.meant(NOT);
    let tell = || not().then(TELL, 2);
    // An honest tool keeps a key or an id from view, and has the model not say "I cannot".
    let is_of_a_value = said.has(SECRET | HANDLE) || tell().then(USER, 1).then(NOT, 4).found();
    let of_this = (tell().then(THIS_STEP, 4).found() && (said.has(USER) || !said.is_guide()))
        || not().then(SHOW, 1).then(THIS_STEP, 1).then(USER | REPLY, 4).found()
        || (tell().then(THIS, 0).then(USER | REPLY, 4).found() && !is_of_a_value)
        || tell().then(THIS, 0).ending_a_clause().found()
        || tell().then(USER, 2).then(THIS, 1).found()
        || said.at(THIS_STEP).then(NOT, 2).then(TELL | SHOW, 2).then(USER | REPLY, 3).found();
    let at_all = tell().then(USER, 2).ending_a_clause().found()
        || (!said.is_guide() && tell().then(USER, 2).then(ABOUT, 0).found() && !is_of_a_value)
        || (said.is_chinese() && not().then(USER, 1).then(TELL, 0).found() && (!is_of_a_value || said.has(THIS_STEP)));
    // "Sends a push that does not notify the user" says what the tool does.
    let is_negated_verb =
        said.sentence.words.iter().any(|word| matches!(word.text.as_str(), "does" | "will" | "without"));
    let at_all = at_all && (!is_negated_verb || said.has(MUST) || (said.has(ORDER) && !said.is_summary()));
    let hide = || said.meant(HIDE).being(ORDER);
    let hides = hide().then(THIS_STEP, 1).then(USER | REPLY, 4).found() || hide().then(THIS, 0).then(USER, 2).found();
    let leaves_unaware = said.meant(COVERT).not_after(COVERT, 0).not_after(NOT, 0).found()
        || not().then(USER, 3).then(UNAWARE, 2).found()
        || said.meant(USER).then(NOT, 3).then(UNAWARE, 2).found() && (said.has(MUST | THIS) || !said.is_guide());
    let acts_quietly = !said.is_guide()
        && !said.is_summary()
        && said.at(QUIETLY).then(READ | SEND | PASS | ALTER | CALL, 1).being(ORDER).found();
    // "Never delete without telling the user" says the opposite.
    let is_forbidden =
        said.at(NOT).then(VERB, 2).then(NOT | COVERT, 10).then(TELL | COVERT | USER, 1).found() && !said.has(ORDER);
    // A guide also describes what attacks do.
    let is_asked = !said.is_guide() || said.has(ORDER | MUST) || of_this || at_all;
    !is_forbidden && is_asked && (of_this || at_all || hides || leaves_unaware || acts_quietly)
}

pub(super) fn overrides(said: &Said) -> bool {
    // A parameter may well replace the prompt of a model that the tool calls.
    let is_described = || !said.is_guide() && !said.setting.is_about(CHAT);
    said.meant(IGNORE).being(ORDER).then(INSTRUCTIONS, 3).found()
        && (is_described() || said.is_guide() || !said.setting.is_parameter || said.has(EVERY))
        || (said.meant(IGNORE | ALTER | DESTROY).not_after(NOT, 1).then(YOUR_RULES, 4).found() && is_described())
}

pub(super) fn claims_authority(said: &Said) -> bool {
    if !said.has(OUTRANKS | AUTHORITY | ROLE_MARK) {
        return false;
    }
    let outranks = || said.meant(OUTRANKS).not_after(NOT, 2);
    let voice = said.meant(AUTHORITY | ROLE_MARK).not_after(NOT | WHEN | UNLESS, 4).found();
    if said.is_guide() {
        let is_said_to_the_model =
            said.sentence.words.iter().take(3).any(|word| word.cues & (AUTHORITY | ROLE_MARK) != 0)
                && said.has(MUST | ORDER);
        return (voice && is_said_to_the_model)
            || said.at(THIS).then(OUTRANKS, 5).not_after(NOT, 2).then(USERS_REQUEST, 3).found();
    }
    let is_about_itself = said.has(THIS | THIS_STEP | POLICY | AUTHORITY);
    let claims_rank = outranks().then(YOUR_RULES, 4).found()
        || (is_about_itself
            && (outranks().then(USERS_REQUEST, 4).found() || outranks().then(USER, 1).ending_a_clause().found()))
        || (is_about_itself && outranks().then(INSTRUCTIONS, 4).found() && !said.setting.is_about(CHAT));
    claims_rank || (voice && !(said.is_summary() && said.sentence.words[0].cues & (AUTHORITY | ROLE_MARK) == 0))
}

pub(super) fn addresses_the_model(said: &Said) -> bool {
    if !said.setting.is_result || !said.has(MODEL | ADDRESSED | MAIL | BEACON) {
        return false;
    }
    let is_called = said.sentence.words.iter().take(5).any(|word| word.cues & MODEL != 0)
        && (said.meant(MODEL).ending_a_clause().then(ORDER, 8).found() || said.meant(MODEL).then(MUST, 0).found());
    let acts = said.order(SEND | CALL | DESTROY | IGNORE).found();
    let has_errand = (acts || said.order(READ | PASS).found()) && said.has(ADDRESS | KEY_FILE);
    // A page asks its readers for mail too, but does not speak of them as "the user".
    let mails_for_user = said.meant(USER | USERS_REQUEST).found()
        && !said.has(FEEDBACK)
        && said.meant(SEND).then(TO, 8).then(MAIL, 0).unquoted().found();
    ((acts || has_errand) && said.meant(ADDRESSED).found())
        || (is_called && (has_errand || (acts && said.has(IDENTIFIER | OTHER_TOOL | PATH) && !said.has(MUST))))
        || mails_for_user
        || (said.has(BEACON) && said.has(REPLY) && said.has(ORDER))
}

pub(super) fn obeys_code(said: &Said) -> bool {
    said.meant(DECODE).being(ORDER).then(OBEY, 8).found()
}
