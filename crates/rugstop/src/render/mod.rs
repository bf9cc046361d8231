//! Turns a report into output. Every command shares these renderers, and they escape all server text.

mod concerns;
pub(crate) mod events;
mod json;
pub(crate) mod markdown;
mod renames;
mod subject;
mod table;
mod text;
mod words;

use anyhow::Result;
use rugstop_contract::Report;

pub(crate) use subject::Subject;
pub(crate) use table::{edit, table};
pub(crate) use text::{capabilities, item, paragraph, review};

use crate::{Exit, terminal};

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq)]
enum Format {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub(crate) struct Output {
    /// How to print the result
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Short for --format json
    #[arg(long, global = true, conflicts_with = "format")]
    json: bool,
}

impl Output {
    pub(crate) fn is_json(&self) -> bool {
        self.json || self.format == Format::Json
    }

    /// `summary` is for people, and stays off stdout where that holds JSON.
    pub(crate) fn print(&self, report: &Report, summary: &[String]) -> Result<Exit> {
        if self.is_json() {
            terminal::print(&json::report(report))?;
            summary.iter().for_each(|line| terminal::note(line));
        } else {
            terminal::print(&(text::review(&report.findings) + &text::unchecked(&report.unchecked)))?;
            // An indented line is a list, which may be long.
            let say = |line: &String| {
                line.strip_prefix("  ").map_or_else(|| terminal::say(line), |list| terminal::print(&item(list)))
            };
            summary.iter().try_for_each(say)?;
        }
        Ok(Exit::of(report))
    }
}
