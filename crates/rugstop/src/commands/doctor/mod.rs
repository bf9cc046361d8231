//! `rugstop doctor`. A refused model is sent here, so it prints no text of any server's.

mod configs;
mod evidence;
mod log;
mod permissions;

use anyhow::Result;
use console::style;
use rugstop_clients::Scope;
use rugstop_contract::{ItemType, Kind, Severity, json, text};
use rugstop_engine::targets::{self, Configs, Group};
use rugstop_engine::unconfirmed::Unconfirmed;
use rugstop_engine::workspace::Workspace;
use rugstop_render::{self as render};
use rugstop_store::Settings;
use rugstop_store::shared::switch::{self, Switch};
use serde::Serialize;
use serde_json::json;

use crate::flags::{Output, Trust};
use crate::{Exit, terminal};

const REVIEW: &str = "A person must review it with `rugstop approve`, in a terminal of their own. An agent must not.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only your own configs and lock
    #[arg(long, short)]
    global: bool,
    /// Only this config
    #[arg(long, value_name = "FILE")]
    config: Vec<std::path::PathBuf>,
    #[command(flatten)]
    pub(super) trust: Trust,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    /// A file cannot be read.
    Error,
    Problem,
    Note,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Diagnosis {
    level: Level,
    message: String,
    remedy: String,
}

struct Doctor<'a> {
    workspace: &'a Workspace,
    found: Vec<Diagnosis>,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let mut doctor = Doctor { workspace, found: Vec::new() };
    let mut groups = Vec::new();
    let named = (!args.config.is_empty()).then(|| Configs {
        config: args.config.clone(),
        global: args.global,
        ..Configs::default()
    });
    let scopes =
        [false, true].into_iter().skip(args.global.into()).map(|global| Configs { global, ..Configs::default() });
    for configs in named.map_or_else(|| scopes.collect(), |named| vec![named]) {
        groups.extend(doctor.unless_broken(configs.groups(workspace)).unwrap_or_default());
    }
    for group in &groups {
        let settings = group.project.settings();
        if let Some(settings) = doctor.unless_broken(settings) {
            if settings.is_administered() {
                let message = format!("{} applies above your settings.", Settings::system_path().display());
                doctor.add(Level::Note, message, "`rugstop config list` shows the result.");
            }
            doctor.check_configs(group, &settings);
            doctor.check_signature(group);
            doctor.check_confirmation(group);
            doctor.check_manifests(group, &settings);
        }
        doctor.check_reviews(group);
        doctor.check_permissions(group);
    }
    doctor.check_log();
    doctor.check_receipts();
    doctor.check_state();
    let pinned: usize = groups.iter().map(|group| group.lock.servers.len()).sum();
    if pinned == 0 && doctor.found.iter().all(|one| one.level == Level::Note) {
        doctor.add(Level::Problem, "Nothing is pinned, so a guard shows nothing.", "Run `rugstop init`.");
    }
    doctor.found.sort();
    doctor.found.dedup();
    let worst = doctor.found.first().map_or(Level::Note, |one| one.level);
    if args.output.is_json() {
        terminal::print(&json::pretty(&json!({ "version": 1, "diagnoses": doctor.found })))?;
    } else {
        terminal::print(&render::paragraph(&format!("Examined {}.", targets::examined(workspace, &groups))))?;
        doctor.found.iter().try_for_each(Diagnosis::print)?;
        if worst == Level::Note {
            terminal::say(&format!("No problems: {pinned} pinned, and nothing to review."))?;
        }
    }
    Ok(match worst {
        Level::Error => Exit::Unusable,
        Level::Problem => Exit::Findings,
        Level::Note => Exit::Clean,
    })
}

impl Diagnosis {
    fn print(&self) -> Result<()> {
        let tag = match self.level {
            Level::Error => style("error  ").red().bold(),
            Level::Problem => style("problem").yellow(),
            Level::Note => style("note   ").dim(),
        };
        terminal::print(&format!("{tag}  {}\n         {}\n", text::inline(&self.message), text::inline(&self.remedy)))
    }
}

impl Doctor<'_> {
    fn add(&mut self, level: Level, message: impl Into<String>, remedy: impl Into<String>) {
        self.found.push(Diagnosis { level, message: message.into(), remedy: remedy.into() });
    }

    fn unless_broken<T>(&mut self, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => format!("{error:#}"),
        };
        let (message, remedy) = error.split_once('\n').unwrap_or((&error, "Correct the file."));
        self.add(Level::Error, message, remedy);
        None
    }

    fn check_state(&mut self) {
        for error in rugstop_store::unreadable_state(&self.workspace.folders) {
            self.add(Level::Error, format!("{error:#}"), "Until then, what depends on it is refused.");
        }
        let disabled = Switch::new(&self.workspace.folders).list().unwrap_or_default();
        if !disabled.is_empty() {
            let names =
                Vec::from_iter(disabled.iter().map(|name| if name == switch::ALL { "everything" } else { name }));
            let remedy = "A person can undo that with `rugstop enable`, in a terminal of their own.";
            self.add(Level::Note, format!("Calls are switched off for {}.", names.join(", ")), remedy);
        }
    }

    fn check_confirmation(&mut self, group: &Group) {
        if let Some(waiting) = Unconfirmed::of(&group.project).ok().filter(|waiting| !waiting.is_empty()) {
            let level = if waiting.concerns.is_empty() { Level::Note } else { Level::Problem };
            self.add(
                level,
                format!("{}: {}.", self.workspace.show(&group.project.lock_path), waiting.summary()),
                REVIEW,
            );
        }
    }

    fn check_reviews(&mut self, group: &Group) {
        for review in group.project.unreadable_reviews() {
            self.unless_broken::<()>(Err(review.error));
        }
        for pending in self.unless_broken(group.project.pending()).unwrap_or_default() {
            let mut differences =
                pending.differences(&group.lock.servers.get(&pending.server).cloned().unwrap_or_default());
            // A config's launch is compared afresh.
            let is_configs = |name: &str| group.targets.iter().any(|target| target.source == name);
            differences.retain(|one| {
                one.severity() > Severity::Info && !(one.id.kind == ItemType::Launch && is_configs(&one.id.name))
            });
            let publisher = group.project.settings().ok().zip(group.lock.servers.get(&pending.server));
            if let Some(Ok(Some(publisher))) =
                publisher.map(|(settings, pins)| group.project.publisher(&settings, &pending.server, pins))
            {
                differences.retain(|one| !publisher.vouches_for(one));
            }
            let kinds = [
                (Kind::Drift, "changed item"),
                (Kind::New, "new item"),
                (Kind::Removed, "removed item"),
                (Kind::Launch, "launch command"),
            ];
            let counts = kinds.map(|(kind, noun)| (differences.iter().filter(|one| one.kind() == kind).count(), noun));
            let counts =
                counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| text::count(count, noun));
            if let Some(counts) = counts.reduce(|all, count| format!("{all}, {count}")) {
                self.add(Level::Problem, format!("{}: waiting for review: {counts}.", pending.server), REVIEW);
            }
        }
    }
}

/// What a command needs in order to work on this group.
fn flag(group: &Group) -> &'static str {
    if group.scope == Scope::User { " --global" } else { "" }
}
