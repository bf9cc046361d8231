//! The flags that choose a format, and printing in that format.

use std::path::Path;

use anyhow::Result;
use rugstop_contract::Report;
use rugstop_engine::workspace::shown_path;
use rugstop_render::{APPROVED, item, json, markdown, review, sarif, unchecked};
use rugstop_store::files;
use serde_json::Value;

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

    /// Says what a command has done: as these members, or in words.
    pub(crate) fn done(&self, mut members: Value, words: &str) -> Result<()> {
        members["version"] = 1.into();
        if self.is_json() { terminal::print(&rugstop_contract::json::pretty(&members)) } else { terminal::say(words) }
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq)]
enum ReportFormat {
    #[default]
    Text,
    Json,
    Sarif,
    Markdown,
}

/// For a command whose result is findings.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub(crate) struct ReportOutput {
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: ReportFormat,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Short for --format sarif
    #[arg(long, conflicts_with_all = ["format", "json"])]
    sarif: bool,
}

impl ReportOutput {
    fn format(&self) -> ReportFormat {
        match self {
            Self { json: true, .. } => ReportFormat::Json,
            Self { sarif: true, .. } => ReportFormat::Sarif,
            _ => self.format,
        }
    }

    pub(crate) fn is_text(&self) -> bool {
        self.format() == ReportFormat::Text
    }

    /// `summary` is for people, and stays off stdout where that holds JSON.
    pub(crate) fn print(&self, report: &Report, summary: &[String]) -> Result<Exit> {
        self.print_with(report, summary, &Value::Null)
    }

    /// `more` has further keys for JSON.
    pub(crate) fn print_with(&self, report: &Report, summary: &[String], more: &Value) -> Result<Exit> {
        if self.format() == ReportFormat::Markdown {
            terminal::print(&markdown::comment(report, summary))?;
        } else if !self.is_text() {
            terminal::print(&if self.format() == ReportFormat::Json {
                json::report(report, more)
            } else {
                sarif::log(report, shown_path, |path: &Path| files::read_text(path).unwrap_or_default())
            })?;
            summary.iter().for_each(|line| terminal::note(line));
        } else {
            if !report.approved.is_empty() {
                terminal::print(&format!("{APPROVED}:\n\n{}The check itself:\n\n", review(&report.approved)))?;
            }
            terminal::print(&(review(&report.findings) + &unchecked(&report.unchecked)))?;
            // An indented line is a list, which may be long.
            let say = |line: &String| {
                line.strip_prefix("  ").map_or_else(|| terminal::say(line), |list| terminal::print(&item(list)))
            };
            summary.iter().try_for_each(say)?;
        }
        Ok(Exit::of(report))
    }
}
