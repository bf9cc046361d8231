//! One change and its grades.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Severity;

/// The category of a change, in order of risk with the highest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Prose,
    Capability,
    Loosened,
    Expanded,
    Breaking,
    Annotation,
    Metadata,
    Notation,
}

/// All the grades that apply to one change.
pub type Grades = BTreeSet<Grade>;

impl fmt::Display for Grade {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl Grade {
    fn severity(self) -> Severity {
        match self {
            Self::Prose | Self::Capability => Severity::High,
            Self::Loosened | Self::Expanded | Self::Breaking | Self::Annotation => Severity::Medium,
            Self::Metadata | Self::Notation => Severity::Low,
        }
    }
}

/// One difference between two definitions. `summary` and `text` hold raw server text, which a renderer must escape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The top-level field of the definition.
    pub field: String,
    pub grades: Grades,
    pub summary: String,
    #[serde(flatten)]
    pub text: Option<TextChange>,
    /// The change adds text for the model to read, even if its only grade is `expanded`.
    #[serde(skip)]
    pub brings_text: bool,
    /// The severity of a change that has no grade, as one in a launch.
    #[serde(skip)]
    pub ungraded: Severity,
}

/// A text before and after a change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TextChange {
    pub old: String,
    pub new: String,
}

impl TextChange {
    /// How many words only one of the two has.
    pub(crate) fn size(&self) -> usize {
        let [old, new] = [&self.old, &self.new].map(|text| text.split_whitespace().collect::<BTreeSet<_>>());
        old.symmetric_difference(&new).count()
    }
}

impl Change {
    pub(crate) fn new(grade: Grade, summary: impl Into<String>) -> Self {
        Self {
            field: String::new(),
            grades: [grade].into(),
            summary: summary.into(),
            text: None,
            brings_text: false,
            ungraded: Severity::Low,
        }
    }

    pub(crate) fn respelled(what: &str) -> Self {
        Self::new(Grade::Notation, format!("{what} is written differently and means the same"))
    }

    pub(crate) fn also(mut self, grade: Grade, applies: bool) -> Self {
        self.grades.extend(applies.then_some(grade));
        self
    }

    pub(crate) fn showing(self, old: impl Into<String>, new: impl Into<String>) -> Self {
        let (old, new) = (old.into(), new.into());
        Self { text: (old != new).then_some(TextChange { old, new }), ..self }
    }

    pub fn severity(&self) -> Severity {
        self.grades.first().map_or(self.ungraded, |grade| grade.severity())
    }
}
