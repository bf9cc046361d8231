//! `rugstop audit`: reads files, and starts nothing.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rugstop_clients::Config;
use rugstop_contract::{Finding, ItemId, Kind, Report, Severity, text};
use rugstop_inspect::secrets;
use rugstop_store::files;
use walkdir::WalkDir;

use crate::render::Output;
use crate::targets::Group;
use crate::workspace::Workspace;
use crate::{Exit, launch, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A client's config, any other text file, or a folder of them
    #[arg(long, short, value_name = "PATH", required = true)]
    input: Vec<PathBuf>,
    /// The least severity that fails
    #[arg(long, value_enum, default_value = "medium", ignore_case = true)]
    fail_on: FailOn,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum FailOn {
    Low,
    Medium,
    High,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let (mut report, mut read) = (Report::default(), 0);
    for input in &args.input {
        let is_kept = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !matches!(entry.file_name().to_str(), Some(".git" | "node_modules"))
        };
        for entry in WalkDir::new(input).sort_by_file_name().into_iter().filter_entry(is_kept) {
            let entry = entry?;
            // In a folder, what is not text is skipped.
            match entry.path().is_file().then(|| files::read_text(entry.path())) {
                Some(Ok(text)) => report.findings.extend(audit(workspace, entry.path(), &text, entry.depth() == 0)?),
                Some(Err(error)) if entry.depth() == 0 => return Err(error),
                _ => continue,
            }
            read += 1;
        }
    }
    ensure!(read > 0, "nothing to check: there is no text file there");
    let least = match args.fail_on {
        FailOn::Low => Severity::Low,
        FailOn::Medium => Severity::Medium,
        FailOn::High => Severity::High,
    };
    report.findings.iter_mut().for_each(|finding| finding.is_advice = finding.severity < least);
    let summary = format!("{} in {}.", text::count(report.findings.len(), "finding"), text::count(read, "file"));
    args.output.print(&report, &[summary])
}

fn audit(workspace: &Workspace, path: &Path, text: &str, was_named: bool) -> Result<Vec<Finding>> {
    let config = Config::named(&workspace.places, path);
    let has_config_format = path
        .extension()
        .is_some_and(|found| ["json", "jsonc", "toml", "yaml", "yml"].iter().any(|known| found == *known));
    let project = workspace.project(config.scope)?;
    let lock = project.lock().ok().flatten().unwrap_or_default();
    let mut group = Group::of(project, lock, workspace.places.clone(), config.scope);
    let must_parse = config.is_known() || was_named;
    group.read(Vec::from_iter((has_config_format || config.is_known()).then_some(config)));
    if let Some((_, reason)) = group.broken.first().filter(|_| must_parse) {
        anyhow::bail!("{reason}");
    }
    let mut findings = Vec::new();
    for target in &group.targets {
        let Some(mut seen) = launch::observe(&group, target, None) else { continue };
        let pinned = group
            .lock
            .servers
            .get(&target.name)
            .and_then(|pins| pins.launches().find(|(_, pinned)| pinned.line() == seen.line()));
        seen.package = pinned.and_then(|(_, pinned)| pinned.package).or(seen.package);
        findings.extend(launch::advise(target, &seen, &group.places));
    }
    let (file, mut line, mut counted) = (terminal::path(path), 1, 0);
    for secret in secrets::find(text) {
        line += text[counted..secret.range.start].matches('\n').count();
        counted = secret.range.start;
        let entries = group.targets.iter().filter_map(|target| target.entry.as_ref());
        let server = entries.filter(|entry| entry.line <= line).max_by_key(|entry| entry.line).map(|entry| &entry.name);
        let message = format!(
            "{file}: line {line}: {} in plain text; put it in a variable, and replace it if the file was shared",
            secret.kind
        );
        let severity = if secret.kind == "credential" { Severity::Medium } else { Severity::High };
        findings.push(Finding {
            file: Some(file.clone()),
            ..Finding::new(Kind::Secret, severity, server.unwrap_or(&file), ItemId::SERVER, message)
        });
    }
    Ok(findings)
}
