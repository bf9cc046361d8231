//! `rugstop completions` and `rugstop man`, both made from the commands' definitions.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use rugstop_contract::text;
use rugstop_store::files::{self, Access};

use super::help;
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Completions {
    /// The shell to print completions for
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(clap::Args)]
pub(super) struct Pages {
    /// Write a page for each command into this folder [default: print only rugstop.1]
    #[arg(long, short, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

pub(super) fn completions(args: &Completions) -> Result<Exit> {
    // The generators would offer the hidden commands too.
    let (all, mut script) = (help::command(), Vec::new());
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let mut command =
        Command::new("rugstop").version(env!("CARGO_PKG_VERSION")).args(all.get_arguments()).subcommands(shown);
    clap_complete::generate(args.shell, &mut command, "rugstop", &mut script);
    terminal::print(&String::from_utf8(script)?).map(|()| Exit::Clean)
}

pub(super) fn pages(args: &Pages) -> Result<Exit> {
    let mut command = help::command().disable_help_subcommand(true);
    command.build();
    match &args.output {
        None => terminal::print(&page(&command)?.1)?,
        Some(folder) => {
            let pages = text::count(write_all(&command, folder)?, "page");
            terminal::say(&format!("Wrote {pages} to {}.", folder.display()))?;
        }
    }
    Ok(Exit::Clean)
}

/// Its file's name, and its text.
fn page(command: &Command) -> Result<(String, String)> {
    let (page, mut text) =
        (Man::new(command.clone()).source(concat!("rugstop ", env!("CARGO_PKG_VERSION"))), Vec::new());
    page.render(&mut text)?;
    // The generator leaves flags' values out of a synopsis, and takes the examples for a section of no name.
    let (text, usage) = (String::from_utf8(text)?, command.clone().render_usage().to_string());
    let section = |section: &str| match section.split_once('\n') {
        Some(("SYNOPSIS", _)) => format!("SYNOPSIS\n{}", usage.trim_start_matches("Usage: ").replace('-', "\\-")),
        Some(("EXTRA", rest)) => {
            rest.strip_prefix("Examples:\n").map_or(format!("NOTES\n{rest}"), |rest| format!("EXAMPLES\n.nf\n{rest}"))
        }
        _ => section.to_owned(),
    };
    Ok((page.get_filename(), Vec::from_iter(text.split("\n.SH ").map(section)).join("\n.SH ")))
}

fn write_all(command: &Command, folder: &Path) -> Result<usize> {
    let (name, text) = page(command)?;
    files::write(&folder.join(name), text.as_bytes(), Access::Usual)?;
    let below = command.get_subcommands().filter(|command| !command.is_hide_set());
    below.map(|command| write_all(command, folder)).chain([Ok(1)]).sum()
}
