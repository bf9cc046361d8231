//! `rugstop manifest sign`

use std::path::PathBuf;

use anyhow::Result;
use rugstop_clients::Scope;
use rugstop_contract::{ItemType, text};
use rugstop_engine::signing::manifest::ManifestDraft;
use rugstop_engine::workspace::Workspace;
use rugstop_engine::{survey, targets};
use rugstop_store::signing;

use crate::flags::{Selection, SurveyFlags};
use crate::{Exit, terminal};

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Start a server, and sign the digests and capability labels of what it offers
    Sign(Sign),
}

#[derive(clap::Args)]
pub(super) struct Sign {
    /// A private SSH key, or the public key of one that ssh-agent holds [default: `signing.key` in your settings]
    #[arg(long, value_name = "KEY")]
    key: Option<PathBuf>,
    /// The manifest's version, which must rise with each release [default: one more than in the file]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    version: Option<u64>,
    /// The file to write; its signature goes beside it
    #[arg(long, short, value_name = "FILE", default_value = "rugstop.manifest.json")]
    output: PathBuf,
    /// Sign this capture instead of starting the server; repeat it if the server's settings change what it offers
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "url", "config"])]
    capture: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    survey: SurveyFlags,
}

pub(super) fn run(workspace: &Workspace, Action::Sign(args): &Action) -> Result<Exit> {
    let project = workspace.project(Scope::Project)?;
    let mut draft = ManifestDraft::new(&project, &args.output, args.key.as_deref(), args.version)?;
    for path in &args.capture {
        draft.add_capture(args.selection.configs.name.first().map_or("", String::as_str), path)?;
    }
    if args.capture.is_empty() {
        let groups = args.selection.groups(workspace)?;
        let (group, target) = targets::only_server(&groups)?;
        let Some((_, contract)) = survey::one(group, target, &args.survey.options())? else {
            return Ok(Exit::Unchecked);
        };
        draft.add(&target.name, &contract);
    }
    let manifest = draft.sign()?;
    let items = text::count(manifest.items().filter(|id| id.kind != ItemType::Server).count(), "item");
    let signature = signing::signature_path(&args.output);
    let (version, file, signature) = (manifest.version, args.output.display(), signature.display());
    terminal::say(&format!("Signed {items} as version {version}. Publish {file} and {signature}."))?;
    Ok(Exit::Clean)
}
