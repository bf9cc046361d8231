//! Results go to stdout, everything else to stderr, and nothing waits where there is no terminal.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use rugstop_contract::{json, text};
use rugstop_engine::frontend::{Frontend, Progress};
use rugstop_store::files::{self, Access};

/// Prints text that is already safe to show. A reader that has gone, as `head` does, is no error.
pub(crate) fn print(output: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// Prints one line of a result, whoever wrote parts of it.
pub(crate) fn say(line: &str) -> Result<()> {
    print(&(text::inline(line) + "\n"))
}

pub(crate) fn say_all(lines: &[String]) -> Result<()> {
    lines.iter().try_for_each(|line| say(line))
}

/// Prints these members, with the version of the format.
pub(crate) fn print_json(mut members: serde_json::Value) -> Result<()> {
    members["version"] = 1.into();
    print(&json::pretty(&members))
}

/// Writes to the file that `--output` names, or else to stdout.
pub(crate) fn write(file: Option<&Path>, output: &str) -> Result<()> {
    match file {
        Some(path) => files::write(path, output.as_bytes(), Access::Usual),
        None => print(output),
    }
}

pub(crate) fn note(message: &str) {
    to_stderr(&format!("{}\n", text::inline(message)));
}

pub(crate) fn warn(message: &str) {
    to_stderr(&format!("{} {}\n", style("warning:").yellow().for_stderr(), text::inline(message)));
}

pub(crate) fn error(error: &anyhow::Error) {
    let message = text::visible(&format!("{error:#}")).replace('\n', "\n  ");
    to_stderr(&format!("{} {message}\n", style("error:").red().bold().for_stderr()));
}

fn to_stderr(text: &str) {
    drop(io::stderr().write_all(text.as_bytes()));
}

pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// An agent's shell has no terminal, so this keeps it from simply running what only a person should.
pub(crate) fn require(doing: &str) -> Result<()> {
    anyhow::ensure!(is_interactive(), "{doing} needs a terminal, so that only a person can do it; nothing was changed");
    Ok(())
}

/// Keeps an agent's shell from approving, where the settings ask for that.
pub(crate) fn require_if_set(project: &rugstop_store::Project) -> Result<()> {
    if project.settings()?.approval_needs_terminal() {
        require("with `approve-needs-terminal`, changing pins")?;
    }
    Ok(())
}

/// The answer, trimmed. `None` at the end of input.
pub(crate) fn ask(question: &str) -> Result<Option<String>> {
    print(&format!("{} ", style(question).bold().blue()))?;
    let mut answer = String::new();
    let length = io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    Ok((length > 0).then(|| answer.trim().to_owned()))
}

/// Enter means yes, and the end of input no.
pub(crate) fn confirm(question: &str) -> Result<bool> {
    loop {
        match ask(&format!("{question} [Y/n]"))?.map(|answer| answer.to_lowercase()).as_deref() {
            Some("" | "y" | "yes") => return Ok(true),
            None | Some("n" | "no" | "q") => return Ok(false),
            Some(_) => {}
        }
    }
}

/// Puts the engine's questions, progress and warnings on the terminal.
pub(crate) struct Terminal;

impl Frontend for Terminal {
    /// Asks on stderr, as stdout may be a result. `None` without a terminal, or for an empty answer.
    fn ask_for_value(&self, question: &str, is_secret: bool) -> Option<String> {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        to_stderr(&format!("{} ", style(text::inline(question)).bold().blue().for_stderr()));
        let answer = if is_secret { Term::stderr().read_secure_line().ok() } else { io::stdin().lines().next()?.ok() };
        answer.filter(|answer| !answer.is_empty())
    }

    fn confirm(&self, question: &str) -> bool {
        let answer = is_interactive().then(|| ask(&format!("{question} [y/N]")).ok().flatten()).flatten();
        answer.is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes"))
    }

    fn progress(&self, total: usize) -> Progress {
        let style = ProgressStyle::with_template("{spinner} {pos}/{len} checked, {elapsed}, waiting for {wide_msg}");
        let bar = ProgressBar::new(total as u64).with_style(style.unwrap_or(ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(100));
        Box::new(move |done, waiting| {
            bar.set_position(done as u64);
            bar.set_message(text::inline(&waiting[..waiting.len().min(10)].join(", ")));
        })
    }
}

impl log::Log for Terminal {
    /// What the libraries log is not meant for users, and may hold secrets.
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("rugstop")
    }

    fn log(&self, record: &log::Record) {
        match record.level() {
            _ if !self.enabled(record.metadata()) => {}
            log::Level::Error => error(&anyhow::anyhow!("{}", record.args())),
            log::Level::Warn => warn(&record.args().to_string()),
            _ => note(&record.args().to_string()),
        }
    }

    fn flush(&self) {}
}
