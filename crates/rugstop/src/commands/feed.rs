//! `rugstop feed`

use std::path::PathBuf;

use anyhow::Result;
use rugstop_clients::Scope;
use rugstop_engine::releases::feed::{self, Source};
use rugstop_engine::workspace::Workspace;

use crate::Exit;
use crate::flags::{ReleaseFlags, ReportOutput};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to check: npm:PACKAGE, pypi:PACKAGE or a URL
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Read sources from this file, one per line; a package may be followed by its arguments [default: `feed.list` in your settings]
    #[arg(long, value_name = "FILE")]
    list: Option<PathBuf>,
    /// The folder for feed.jsonl and feed.atom [default: `feed.folder` in your settings, or feed]
    #[arg(long = "output", short = 'o', value_name = "FOLDER")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    release_options: ReleaseFlags,
    #[command(flatten)]
    output: ReportOutput,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let settings = workspace.project(Scope::User)?.settings()?;
    let list = args.list.clone().or(settings.feed_list().filter(|_| args.sources.is_empty()));
    let sources = Source::all(&args.sources, list.as_deref())?;
    let folder = args.folder.clone().or(settings.feed_folder()).unwrap_or("feed".into());
    let (report, summary) = feed::update(workspace, &folder, &sources, &args.release_options.options(), &Terminal)?;
    args.output.print(&report, &[summary])
}
