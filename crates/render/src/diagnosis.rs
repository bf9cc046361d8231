//! One line of `doctor`'s output, with its remedy.

use console::style;
use rugstop_contract::text;
use serde::Serialize;

/// How serious a diagnosis is. The most serious sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// A file cannot be read.
    Error,
    Problem,
    Note,
}

/// Something that is wrong with a set-up, and what to do about it.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnosis {
    pub level: Level,
    pub message: String,
    pub remedy: String,
}

impl Diagnosis {
    pub fn text(&self) -> String {
        let tag = match self.level {
            Level::Error => style("error  ").red().bold(),
            Level::Problem => style("problem").yellow(),
            Level::Note => style("note   ").dim(),
        };
        format!("{tag}  {}\n         {}\n", text::inline(&self.message), text::inline(&self.remedy))
    }
}
