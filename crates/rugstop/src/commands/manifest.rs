//! `rugstop manifest sign`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rugstop_clients::Scope;
use rugstop_contract::{Capture, Contract, ItemType, Limits, Manifest, json, text};
use rugstop_engine::workspace::Workspace;
use rugstop_store::signing::{self, SigningKey};
use rugstop_store::{files, publisher};

use super::capture;
use crate::flags::{Selection, SurveyFlags};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List a server, and sign its digests and capability labels
    Sign(Sign),
}

#[derive(clap::Args)]
struct Sign {
    /// A private SSH key, or the public half of one in ssh-agent [default: `signing.key` in your settings]
    #[arg(long, value_name = "KEY")]
    key: Option<PathBuf>,
    /// A whole number that rises with each release [default: one more than the file has]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    version: Option<u64>,
    /// Where it goes, with its signature beside it
    #[arg(long, short, value_name = "FILE", default_value = "rugstop.manifest.json")]
    output: PathBuf,
    /// Sign this capture and start nothing; several cover a server whose settings change what it offers
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "url", "config"])]
    capture: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    survey_options: SurveyFlags,
}

pub(super) fn run(workspace: &Workspace, Args { action: Action::Sign(args) }: &Args) -> Result<Exit> {
    let project = workspace.project(Scope::Project)?;
    let key = SigningKey::read(&args.key.clone().or(project.key_path()?).context("name a key with --key")?)?;
    let (settings, shown) = (project.settings()?, args.output.display());
    let earlier = publisher::read(&args.output)?.map_or(0, |manifest| manifest.version);
    let mut manifest = Manifest::default();
    manifest.version = args.version.unwrap_or(earlier.saturating_add(1));
    ensure!(manifest.version > earlier, "{shown} is at version {earlier}, and a version must rise");

    let mut name = args.selection.configs.name.first().cloned().unwrap_or_default();
    let mut contracts = args.capture.iter().map(|path| read(path, &settings.limits())).collect::<Result<Vec<_>>>()?;
    if contracts.is_empty() {
        let groups = args.selection.groups(workspace)?;
        let (group, target) = capture::sole(&groups)?;
        let Some((_, contract)) = capture::take(group, target, &args.survey_options.options())? else {
            return Ok(Exit::Unchecked);
        };
        (name, contracts) = (target.name.clone(), vec![contract]);
    }
    contracts.iter().for_each(|contract| manifest.add(contract, |tool| settings.capabilities(&name, tool)));
    publisher::write(&args.output, &manifest, &key)?;
    let items = text::count(manifest.items().filter(|id| id.kind != ItemType::Server).count(), "item");
    let signature = signing::signature_path(&args.output);
    terminal::say(&format!(
        "Signed {items} as version {}. Publish {shown} and {}.",
        manifest.version,
        signature.display()
    ))?;
    Ok(Exit::Clean)
}

fn read(path: &Path, limits: &Limits) -> Result<Contract> {
    let located = || path.display().to_string();
    let value = json::parse(files::read_text(path)?.as_bytes(), limits.nesting).with_context(located)?;
    Capture::from_json(value).and_then(|capture| capture.into_contract(limits)).with_context(located)
}
