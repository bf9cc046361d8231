//! `rugstop history`

use anyhow::Result;
use rugstop_contract::{Report, Unchecked};
use rugstop_engine::releases::history::{ReleaseComparer, ReleaseRange};
use rugstop_engine::releases::{InstallOptions, Package};
use rugstop_engine::workspace::Workspace;

use crate::flags::{ReleaseFlags, ReportOutput};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The package, as npm:PACKAGE or pypi:PACKAGE
    package: Package,
    /// Compare only the latest N releases [default: 10, or all with --from]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    last: Option<u32>,
    /// Start at this release
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// End at this release
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// Include prereleases
    #[arg(long)]
    pre: bool,
    /// The command to run, if the package has several
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// Install each release's dependencies in the versions that were current when it was published
    #[arg(long)]
    as_released: bool,
    /// Ignore cached results, and run each release again
    #[arg(long)]
    refresh: bool,
    /// Arguments for the server, which starts in an empty folder
    #[arg(last = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    release_options: ReleaseFlags,
    #[command(flatten)]
    output: ReportOutput,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let unchecked = |error: anyhow::Error| {
        let unchecked = vec![Unchecked { server: args.package.to_string(), reason: format!("{error:#}") }];
        args.output.print(&Report { unchecked, ..Report::default() }, &[])
    };
    let range =
        ReleaseRange { from: args.from.clone(), to: args.to.clone(), last: args.last, with_prereleases: args.pre };
    let releases = match args.package.releases() {
        Ok(all) => range.choose(&args.package, all)?,
        Err(error) => return unchecked(error),
    };
    let install_options =
        InstallOptions { bin: args.bin.clone(), arguments: args.arguments.clone(), as_released: args.as_released };
    let comparer = ReleaseComparer {
        workspace,
        package: &args.package,
        install_options,
        release_options: args.release_options.options(),
        refresh: args.refresh,
        // A terminal has the progress bar.
        logs_progress: !console::user_attended_stderr(),
    };
    let history = match comparer.capture(&releases, &terminal::Terminal) {
        Ok(captures) => comparer.compare(&releases, &captures)?,
        Err(error) => return unchecked(error),
    };
    if !args.output.is_text() {
        return args.output.print_with(&history.report(), &history.summary(), &history.json());
    }
    terminal::print(&history.text())?;
    terminal::say_all(&history.summary())?;
    Ok(Exit::of(&history.report()))
}
