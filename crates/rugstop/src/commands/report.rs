//! `rugstop report`. It describes and does not judge, so it never exits 1.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use rugstop_engine::inventory::{Fleet, FleetReport, Inventory};
use rugstop_engine::workspace::Workspace;
use rugstop_render::{DocumentFormat, Reportable};

use crate::flags::{ConfigFlags, SurveyFlags, Trust};
use crate::{Exit, terminal};

#[derive(clap::Args)]
#[command(mut_arg("config", ConfigFlags::help_for_both))]
pub(super) struct Args {
    /// Merge these JSON reports and locks, or those in these folders, in place of reporting on this machine
    #[arg(value_name = "PATH", conflicts_with_all = ["live", "config", "global", "all", "name", "machine"])]
    inputs: Vec<PathBuf>,
    /// Also start the pinned servers and check them, as `diff` does
    #[arg(long)]
    live: bool,
    /// This machine's name in the report [default: USER@HOST]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    #[command(flatten)]
    pub(super) trust: Trust,
    #[command(flatten)]
    configs: ConfigFlags,
    #[command(flatten)]
    survey: SurveyFlags,
    /// How to print the result [default: by the file extension of --output, or text]
    #[arg(long, value_enum, ignore_case = true, help_heading = "Output")]
    format: Option<DocumentFormat>,
    /// Short for --format json
    #[arg(long, conflicts_with = "format", help_heading = "Output")]
    json: bool,
    /// Write the report to this file
    #[arg(long, short, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    workspace.check_output(args.output.as_deref())?;
    if args.is_redirected() {
        console::set_colors_enabled(false);
    }
    let (has_bad_file, has_unchecked) = if args.inputs.is_empty() {
        let live = args.live.then(|| args.survey.options());
        let inventory = Inventory::take(workspace, &args.configs.configs(), args.machine.clone(), live.as_ref())?;
        args.write(&inventory, inventory.unchecked_lines())?;
        (inventory.has_bad_file, !inventory.unchecked.is_empty())
    } else {
        let fleet = Fleet::read(&args.inputs)?;
        let report = FleetReport::of(&fleet);
        args.write(&report, [report.unchecked_lines(), report.superseded_lines()].concat())?;
        (!fleet.unreadable.is_empty(), !report.unchecked_lines().is_empty())
    };
    Ok(match (has_bad_file, has_unchecked) {
        (true, _) => Exit::Unusable,
        (false, true) => Exit::Unchecked,
        (false, false) => Exit::Clean,
    })
}

impl Args {
    fn format(&self) -> DocumentFormat {
        let by_ending = || DocumentFormat::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok();
        self.json.then_some(DocumentFormat::Json).or(self.format).or_else(by_ending).unwrap_or_default()
    }

    /// Whether the report goes to a file or a program, so that nobody may read what it warns of.
    fn is_redirected(&self) -> bool {
        self.format() != DocumentFormat::Text || self.output.is_some()
    }

    fn write(&self, report: &impl Reportable, warnings: Vec<String>) -> Result<()> {
        let text = self.format().render(report)?;
        if self.is_redirected() {
            for warning in warnings {
                terminal::warn(&warning);
            }
        }
        terminal::write(self.output.as_deref(), &text)
    }
}
