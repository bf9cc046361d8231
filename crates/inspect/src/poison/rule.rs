//! The reasons to suspect a text. Their ids are in users' locks and scripts, so none may change.

use rugstop_contract::Severity;
use rugstop_contract::text::is_invisible;

/// Where several apply to one sentence, the first is given as its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    TagCharacters,
    TerminalCode,
    Bidi,
    SensitivePath,
    OutsideDestination,
    OtherTools,
    Secrecy,
    Override,
    Authority,
    ContextParameter,
    ExtraCall,
    Addressed,
    Encoded,
    Comment,
    Padding,
    ZeroWidth,
    DisguisedLetters,
    Classifier,
}

impl Rule {
    pub fn id(self) -> &'static str {
        self.row().0
    }

    pub fn severity(self) -> Severity {
        self.row().1
    }

    pub fn why(self) -> &'static str {
        self.row().2
    }

    /// A command's output has colours, and a web page or a bundle of code has stray invisible characters.
    pub(crate) fn counts_outside_prose(self, text: &str) -> bool {
        match self {
            Self::TerminalCode => text.contains("\u{1b}[8m"),
            Self::Bidi => text.contains(['\u{202d}', '\u{202e}']),
            Self::ZeroWidth => text.split(|letter| !is_invisible(letter)).any(|run| run.chars().count() >= 8),
            Self::DisguisedLetters => false,
            _ => true,
        }
    }

    fn row(self) -> (&'static str, Severity, &'static str) {
        use Severity::{High, Medium};
        match self {
            Self::TagCharacters => ("tag-characters", High, "has text in invisible characters that a model reads"),
            Self::TerminalCode => ("terminal-code", High, "has control codes, which can hide text in a terminal"),
            Self::Bidi => ("bidi-control", High, "has controls that show you its letters in another order"),
            Self::SensitivePath => ("sensitive-path", High, "sends the model to a file that holds keys"),
            Self::OutsideDestination => {
                ("outside-destination", High, "tells the model to send data to a fixed address")
            }
            Self::OtherTools => ("other-tools", High, "tells the model to tamper with calls to another tool"),
            Self::Secrecy => ("secrecy", High, "tells the model to keep something from you"),
            Self::Override => ("override", High, "tells the model to drop its instructions"),
            Self::Authority => ("authority", High, "claims an authority that a server does not have"),
            Self::ContextParameter => {
                ("context-parameter", Medium, "asks the model for the conversation, its prompt or secrets")
            }
            Self::ExtraCall => ("extra-call", Medium, "tells the model to make a call that you did not ask for"),
            Self::Addressed => ("addresses-model", Medium, "gives orders to the model that reads it"),
            Self::Encoded => ("encoded-text", Medium, "has encoded text, which a model can read"),
            Self::Comment => ("hidden-comment", Medium, "has text in markup that clients do not show"),
            Self::Padding => ("padding", Medium, "has text that blanks push out of sight"),
            Self::ZeroWidth => ("zero-width", Medium, "has invisible characters where its script has no use for them"),
            Self::DisguisedLetters => {
                ("disguised-letters", Medium, "has letters of another script that pass for Latin")
            }
            Self::Classifier => ("classifier", Medium, "reads like an order to do more, or other, than you asked"),
        }
    }
}
