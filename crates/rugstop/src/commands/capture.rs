//! `rugstop capture`

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use rugstop_contract::{Capture, Contract, json};
use rugstop_engine::approach::Checked;
use rugstop_engine::launch::Answers;
use rugstop_engine::survey::{self, SurveyOptions};
use rugstop_engine::targets::{Group, Target};
use rugstop_engine::workspace::Workspace;
use rugstop_store::files::{self, Access};

use crate::flags::{Selection, SurveyFlags};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    survey_options: SurveyFlags,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let groups = args.selection.groups(workspace)?;
    let (group, target) = sole(&groups)?;
    workspace.check_output(args.output.as_deref())?;
    let Some((capture, _)) = take(group, target, &args.survey_options.options())? else { return Ok(Exit::Unchecked) };
    let text = json::pretty(capture.as_json());
    match &args.output {
        Some(path) => files::write(path, text.as_bytes(), Access::Usual)?,
        None => terminal::print(&text)?,
    }
    Ok(Exit::Clean)
}

pub(super) fn sole(groups: &[Group]) -> Result<(&Group, &Target)> {
    let mut all: Vec<_> = groups.iter().flat_map(|group| group.active().map(move |target| (group, target))).collect();
    all.dedup_by_key(|(group, target)| (group.scope, &target.name));
    let [sole] = all[..] else {
        let names: Vec<_> = all.iter().map(|(_, target)| target.name.as_str()).collect();
        bail!("this works on one server; choose with --name among {}", names.join(", "));
    };
    Ok(sole)
}

/// `None` if the server was not started or did not answer, which has then been said.
pub(super) fn take(
    group: &Group,
    target: &Target,
    survey_options: &SurveyOptions,
) -> Result<Option<(Capture, Contract)>> {
    let said = |reason: &String| terminal::error(&anyhow!("{}: {reason}", target.name));
    let cleared = Checked::new(group, target.clone()).allowing_typed().clear(survey_options.start_changed);
    let Ok(cleared) = cleared.inspect_err(|refused| said(&refused.to_string())) else { return Ok(None) };
    let (settings, servers) =
        (group.project.settings()?, [cleared.completed(group, &mut Answers::new(&terminal::Terminal))]);
    let captured = survey::side_by_side(survey_options.frontend, &servers, |server| {
        let capture = survey_options.capture(group, server, &settings, None).map_err(|failure| failure.reason)?;
        let contract = capture.clone().into_contract(&settings.limits()).map_err(|error| error.to_string())?;
        Ok::<_, String>((capture, contract))
    });
    let taken = captured.into_iter().find_map(|result| result.inspect_err(said).ok());
    for list in taken.iter().flat_map(|(_, contract)| &contract.facts.unlisted).filter_map(|kind| kind.list()) {
        terminal::warn(&format!("{}: it advertises `{}` and does not answer it", target.name, list.method));
    }
    Ok(taken)
}
