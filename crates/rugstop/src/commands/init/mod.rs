//! `rugstop init`: from nothing to pinned and guarded.

mod versions;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use console::style;
use rugstop_clients::Scope;
use rugstop_contract::{Kind, Report, text};
use rugstop_engine::check::InspectOptions;
use rugstop_engine::editing::{self, Plan};
use rugstop_engine::targets::{self, Group, Target};
use rugstop_engine::workspace::Workspace;
use rugstop_engine::{deny_rules, wrapping};
use rugstop_inspect::secrets;
use rugstop_render::{self as render};
use rugstop_store::files;

use super::{scan, wrap};
use crate::flags::{ConfigFlags, ReportOutput, SurveyFlags};
use crate::{Exit, terminal};

#[derive(clap::Args)]
#[command(mut_arg("config", ConfigFlags::help_for_both))]
pub(super) struct Args {
    /// Say yes to every question
    #[arg(long, short)]
    yes: bool,
    /// Show what would be started, and stop there
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    configs: ConfigFlags,
    #[command(flatten)]
    survey_options: SurveyFlags,
}

/// The questions, and the files that the answers changed.
struct Steps<'a> {
    workspace: &'a Workspace,
    says_yes: bool,
    changed: BTreeSet<PathBuf>,
    has_failed: bool,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let configs = args.configs.configs().both_by_default();
    let mut groups = configs.groups(workspace)?;
    show_plan(workspace, &groups)?;
    if groups.iter().all(Group::is_empty) {
        bail!("nothing to pin: no server or skill was found; `--config FILE` names a config elsewhere");
    } else if args.dry_run {
        return Ok(Exit::Clean);
    } else if !args.yes && !terminal::is_interactive() {
        bail!("nothing was started: run this in a terminal, or pass --yes");
    }
    let mut steps = Steps { workspace, says_yes: args.yes, changed: BTreeSet::new(), has_failed: false };
    if !steps.asks("Start these once, to pin what they offer?")? {
        terminal::say("Nothing was started or changed.")?;
        return Ok(Exit::Clean);
    }

    let (mut report, mut pinning) = (Report::default(), scan::Pinning::default());
    for group in groups.iter_mut().filter(|group| !group.is_empty() || !group.broken.is_empty()) {
        // An agent may set up a project although the user's own lock is closed to it.
        let pinned =
            pinning.pin(group, &args.survey_options.options(), &InspectOptions::default()).inspect_err(terminal::error);
        steps.has_failed |= pinned.is_err();
        report.absorb(pinned.unwrap_or_default());
    }
    let floating = versions::floating(&groups);
    report.findings.retain(|finding| {
        finding.kind != Kind::Floating || floating.iter().all(|one| one.target.name != finding.server)
    });
    let exit = ReportOutput::default().print(&report, &pinning.summary)?;
    versions::offer(&mut steps, &floating)?;

    // The configs may have changed just now.
    let groups = configs.groups(workspace)?;
    let wrapped = offer_to_wrap(&mut steps, &groups)?;
    offer_rules(&mut steps, &groups)?;
    steps.say_what_is_next(&groups, wrapped, exit)?;
    Ok(if steps.has_failed { Exit::Unusable } else { exit })
}

fn heading(text: &str) -> Result<()> {
    terminal::print(&format!("\n{}\n", style(text).bold()))
}

fn item(text: &str) -> Result<()> {
    terminal::print(&render::item(text))
}

fn show_plan(workspace: &Workspace, groups: &[Group]) -> Result<()> {
    terminal::print(&render::paragraph(&format!("Examined {}.", targets::examined(workspace, groups))))?;
    for group in groups {
        let local: Vec<_> = group.active().filter(|target| target.invocation.is_ok()).collect();
        if !local.is_empty() || !group.skill_folders.is_empty() {
            heading(if group.scope == Scope::Project { "In this project" } else { "In your own configs" })?;
        }
        for same in local.chunk_by(|one, other| one.name == other.name && one.launch == other.launch) {
            let clients: BTreeSet<_> =
                same.iter().filter_map(|target| Some(target.entry.as_ref()?.config.client.name)).collect();
            let launch = same[0].launch.as_ref().map(ToString::to_string).unwrap_or_default().replace('\n', ", ");
            item(&format!("{} ({}): {launch}", same[0].name, Vec::from_iter(clients).join(", ")))?;
        }
        group.skill_folders.keys().try_for_each(|name| item(&format!("the skills in {name} (read, not run)")))?;
    }
    let entries = || groups.iter().flat_map(|group| &group.targets);
    let clients = entries().filter_map(|target| Some(target.entry.as_ref()?.config.client));
    let beyond = clients.map(|client| {
        format!(
            "{}: its built-in tools{}",
            client.name,
            client.hosted.map(|hosted| format!(", and {hosted}")).unwrap_or_default()
        )
    });
    let left_out = entries().filter_map(|target| Some(format!("{}: {}", target.name, wrapping::why_not(target)?)));
    let broken = groups.iter().flat_map(|group| &group.broken).map(|(_, reason)| reason.clone());
    let limits: Vec<_> = broken.chain(left_out).chain(beyond.collect::<BTreeSet<_>>()).collect();
    if !limits.is_empty() {
        heading("What rugstop cannot guard")?;
    }
    limits.iter().try_for_each(|limit| item(limit))?;
    terminal::say("")
}

fn offer_to_wrap(steps: &mut Steps, groups: &[Group]) -> Result<bool> {
    let is_ready =
        |group: &Group, target: &Target| wrapping::can_wrap(target) && group.lock.servers.contains_key(&target.name);
    let about = "A guard in front of each server withholds whatever changes, until you approve it";
    let made = steps.offer(about, "Wrap them?", |plan| {
        for group in groups {
            wrapping::wrap(plan, group, group.targets.iter().filter(|target| is_ready(group, target)));
        }
    })?;
    if !made.is_empty() {
        wrap::warn_unless_on_path(groups);
    }
    Ok(!made.is_empty())
}

fn offer_rules(steps: &mut Steps, groups: &[Group]) -> Result<()> {
    // The rules would undo the user's choice to let agents approve.
    let is_delegated = |group: &&Group| group.project.settings().is_ok_and(|settings| settings.agents_may_approve());
    let about = "Deny rules make each client keep its agent from rugstop's approving commands and files";
    let fill = |plan: &mut Plan| {
        groups.iter().filter(|group| !is_delegated(group)).for_each(|group| deny_rules::add(plan, group));
    };
    steps.offer(about, "Add them?", fill).map(drop)
}

impl Steps<'_> {
    fn asks(&self, question: &str) -> Result<bool> {
        Ok(self.says_yes || terminal::confirm(question)?)
    }

    /// Shows the changes, asks, and makes them. Returns the files that were changed.
    fn offer(&mut self, about: &str, question: &str, fill: impl FnOnce(&mut Plan)) -> Result<Vec<PathBuf>> {
        let outcome = editing::carry_out(&self.workspace.folders, !self.says_yes, fill, |changes| {
            if changes.is_empty() {
                return Ok(true);
            }
            heading(about)?;
            for change in changes {
                item(&format!("{}: {}", self.workspace.show(&change.original.path), change.subjects.join(", ")))?;
            }
            self.asks(question)
        })?;
        let made = Vec::from_iter(outcome.made.into_iter().map(|change| change.original.path));
        self.has_failed |= outcome.has_failed;
        self.changed.extend(made.iter().cloned());
        Ok(made)
    }

    fn say_what_is_next(&self, groups: &[Group], has_wrapped: bool, exit: Exit) -> Result<()> {
        heading("Next")?;
        for group in groups.iter().filter(|group| !group.lock.servers.is_empty()) {
            let lock = self.workspace.show(&group.project.lock_path);
            if group.scope == Scope::User {
                item(&format!("Your own pins are in {lock}. `rugstop diff --global` checks them."))?;
                continue;
            }
            let users: Vec<_> =
                groups.iter().filter(|group| group.scope == Scope::User).flat_map(|group| &group.examined).collect();
            let is_projects = |path: &&PathBuf| {
                path.starts_with(&group.places.root)
                    && !group.places.home.starts_with(&group.places.root)
                    && users.iter().all(|config| config.path != **path)
                    // A config that holds a credential is not one to commit.
                    && files::read_text(path).is_ok_and(|text| secrets::find(&text).is_empty())
            };
            let edited: String =
                self.changed.iter().filter(is_projects).map(|path| format!(" {}", self.workspace.show(path))).collect();
            item(&format!("Read {lock}, which is what you now trust, and commit it: git add {lock}{edited}"))?;
            item("Run `rugstop diff` in CI. It fails when a server changes, and `rugstop approve` reviews that.")?;
        }
        match exit {
            Exit::Findings => {
                item("What was found above is not approved, and guards withhold it: review it with `rugstop approve`.")?
            }
            Exit::Clean => {}
            _ => item("What could not be checked was left as it is. Fix it, and run `rugstop init` again.")?,
        }
        if has_wrapped {
            let files = text::count(self.changed.len(), "file");
            item(&format!(
                "Restart your clients. {files} changed; `rugstop unwrap --all` takes the guards and rules out again."
            ))?;
        }
        Ok(())
    }
}
