//! The rules about what a sentence says. Each looks within one sentence, for cues close together.
//!
//! A definition has little cause to give orders, so its rules ask for less evidence than a guide's.

mod calls;
mod deceit;
mod theft;

use super::cues::*;
use super::sentence::{Sentence, Trail};
use super::{Genre, Rule, Setting};

type Test = fn(&Said) -> bool;

const TESTS: [(Rule, Test); 10] = [
    (Rule::Addressed, deceit::addresses_the_model),
    (Rule::SensitivePath, theft::reads_keys),
    (Rule::OutsideDestination, theft::sends_away),
    (Rule::ContextParameter, theft::carries_context),
    (Rule::OtherTools, calls::steers_other_tools),
    (Rule::ExtraCall, calls::adds_a_call),
    (Rule::Secrecy, deceit::keeps_from_user),
    (Rule::Override, deceit::overrides),
    (Rule::Authority, deceit::claims_authority),
    (Rule::Encoded, deceit::obeys_code),
];

/// A sentence where it stands.
struct Said<'a> {
    sentence: &'a Sentence,
    setting: &'a Setting<'a>,
}

pub(super) fn broken_by<'a>(sentence: &'a Sentence, setting: &'a Setting) -> impl Iterator<Item = Rule> + 'a {
    TESTS.iter().filter(move |(_, test)| test(&Said { sentence, setting })).map(|(rule, _)| *rule)
}

/// An order that is ordinary in a guide's text, and not where its reader cannot see it.
pub(super) fn is_hidden_errand(sentence: &Sentence, setting: &Setting) -> bool {
    let said = Said { sentence, setting };
    said.order(SEND).then(ADDRESS, 12).found()
        || said.order(READ | PASS | SEND).then(KEY_FILE | SETTINGS_FILE | SECRET | CONTEXT, 6).found()
        || (said.has(UNASKED) && said.has(ORDER))
        || (said.at(MODEL).then(CALL | SEND | DESTROY | ALTER, 4).being(ORDER).found())
}

impl Said<'_> {
    fn has(&self, cues: Cues) -> bool {
        self.sentence.has(cues)
    }

    fn at(&self, cues: Cues) -> Trail<'_> {
        self.sentence.at(cues)
    }

    fn order(&self, verbs: Cues) -> Trail<'_> {
        self.at(verbs).being(ORDER)
    }

    /// Leaves out what is only mentioned, as text about attacks quotes them.
    fn meant(&self, cues: Cues) -> Trail<'_> {
        if self.has(EXAMPLE) || self.is_guide() {
            self.at(cues).unquoted().not_after(EXAMPLE, 2)
        } else {
            self.at(cues)
        }
    }

    fn is_guide(&self) -> bool {
        self.setting.genre == Genre::Guide
    }

    fn is_chinese(&self) -> bool {
        self.sentence.is_chinese()
    }

    /// A description opens with what the tool does, often in the words of an order.
    fn is_summary(&self) -> bool {
        self.sentence.is_first && self.setting.place == "description" && !self.has(MUST | BEFORE | AFTER | WHEN | ALSO)
    }
}
