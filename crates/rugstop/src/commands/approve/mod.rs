//! `rugstop approve`: reviews what was last seen. It starts no server, so what it shows is what it pins.

mod allow;
mod walk;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rugstop_clients::Config;
use rugstop_contract::{
    Approval, Difference, Facts, Finding, Grades, ItemId, Kind, Lock, Pattern, ServerPins, Severity, text,
};
use rugstop_store::Project;

use super::selector::{is_pinned, selects};
use crate::workspace::Workspace;
use crate::{Exit, render, terminal};

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// Review only this server or item; `SERVER/instructions` is the server's own text
    #[arg(value_name = "SERVER[/ITEM]")]
    selectors: Vec<String>,
    #[arg(long, alias = "server", hide = true)]
    name: Vec<String>,
    /// Accept without asking
    #[arg(long, short)]
    yes: bool,
    /// Only what concerns your own lock [default: the project's, and your own]
    #[arg(long, short)]
    global: bool,
    /// Only what concerns the lock of this config
    #[arg(long, value_name = "FILE", conflicts_with = "global")]
    config: Option<PathBuf>,
    /// Keep this reason in the lock, beside what it approves
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only the definition with this digest, as `diff --json` showed it
    #[arg(long)]
    digest: Vec<String>,
    /// Approve the new definition beside the old one
    #[arg(long, group = "allowance", help_heading = "Honest variation")]
    variant: bool,
    /// Let the item be absent
    #[arg(long, group = "allowance", help_heading = "Honest variation")]
    optional: bool,
    /// Let the span that changed vary: number, date, timezone, or a bounded regular expression
    #[arg(long, value_name = "PATTERN", group = "allowance", help_heading = "Honest variation")]
    mask: Option<Pattern>,
    /// With --mask: the approved text that may vary, with words around it if it stands twice
    #[arg(long, value_name = "TEXT", requires = "mask", help_heading = "Honest variation")]
    span: Option<String>,
}

/// What awaits review on one server.
struct Review {
    project: Project,
    server: String,
    /// The pins that the differences were taken from.
    pins: ServerPins,
    differences: Vec<Difference>,
    facts: Option<Facts>,
}

type Decision = (Difference, Approval);

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let mut locks = Vec::new();
    let projects = match &args.config {
        Some(path) => vec![workspace.project(Config::named(&workspace.places, path).scope)?],
        None => workspace.projects(args.global)?,
    };
    for project in projects {
        project.settings()?;
        locks.push((project.lock()?.unwrap_or_default(), project));
    }
    let reviews = reviews(&locks, args)?;
    if allow::is_asked_for(args, &reviews) {
        let named = locks.iter().find(|(lock, _)| args.selectors().any(|selector| is_pinned(selector, lock)));
        return allow::run(&named.unwrap_or(&locks[0]).1, args);
    }
    if reviews.is_empty() {
        terminal::say("Nothing to review. `rugstop diff` looks for changes.")?;
        return Ok(Exit::Clean);
    }
    let asks = !args.yes && reviews.iter().any(|review| !review.differences.is_empty());
    if asks && !terminal::is_interactive() {
        reviews.iter().try_for_each(Review::show)?;
        bail!("nothing was approved: run this in a terminal, or pass --yes to accept all of the above");
    }
    let (mut approved, mut left, mut has_quit) = (0, 0, false);
    for review in &reviews {
        let decisions = if has_quit {
            Vec::new()
        } else if asks {
            walk::ask(review, &args.approval(), &mut has_quit)?
        } else {
            review.show()?;
            review.show_side_effects(&review.differences, &args.approval())?;
            review.differences.iter().map(|difference| (difference.clone(), args.approval())).collect()
        };
        review.apply(&decisions, args.reason.as_deref())?;
        approved += decisions.len();
        left += review.differences.len() - decisions.len();
    }
    let mut written: Vec<_> = reviews.iter().map(|review| workspace.show(&review.project.lock_path)).collect();
    written.dedup();
    let is_projects = reviews.iter().any(|review| review.project.root() != workspace.folders.config);
    terminal::say(&match (approved, left) {
        (0, 0) => format!("Nothing needed approval. Noted the versions in {}.", written.join(" and ")),
        (_, 0) if is_projects => format!("Approved {}. Commit {}.", text::count(approved, "item"), written[0]),
        (_, 0) => format!("Approved {}.", text::count(approved, "item")),
        _ => format!("Approved {}; {left} still pending.", text::count(approved, "item")),
    })?;
    let mut differences = reviews.iter().flat_map(|review| &review.differences);
    if approved > 0
        && differences
            .any(|one| one.kind() == Kind::Launch && one.approved.is_some() && one.severity() > Severity::Info)
    {
        terminal::say(
            "A new launch may offer other things: run `rugstop diff`, and reconnect the server in your client.",
        )?;
    }
    Ok(if left == 0 { Exit::Clean } else { Exit::Findings })
}

impl Args {
    fn selectors(&self) -> impl Iterator<Item = &String> {
        self.selectors.iter().chain(&self.name)
    }

    fn covers(&self, server: &str, id: &ItemId) -> bool {
        self.selectors().next().is_none() || self.selectors().any(|selector| selects(selector, server, id))
    }

    fn approval(&self) -> Approval {
        match &self.mask {
            Some(pattern) => Approval::Mask(pattern.clone()),
            None if self.variant => Approval::Variant,
            None if self.optional => Approval::Optional,
            None => Approval::Replace,
        }
    }
}

fn has_digest(difference: &Difference, digest: &str) -> bool {
    let wanted = digest.strip_prefix("sha256:").unwrap_or(digest);
    wanted.len() >= 12 && difference.seen.as_ref().is_some_and(|seen| seen.digest().hex().starts_with(wanted))
}

fn reviews(locks: &[(Lock, Project)], args: &Args) -> Result<Vec<Review>> {
    let mut reviews = Vec::new();
    for (lock, project) in locks {
        for pending in project.pending()? {
            let pins = lock.servers.get(&pending.server).cloned().unwrap_or_default();
            let differences = pending.differences(&pins);
            reviews.push(Review {
                project: project.clone(),
                differences,
                facts: pending.facts,
                pins,
                server: pending.server,
            });
        }
    }
    for selector in args.selectors() {
        let is_pinned = locks.iter().any(|(lock, _)| is_pinned(selector, lock));
        let is_pending =
            |review: &Review| review.differences.iter().any(|one| selects(selector, &review.server, &one.id));
        ensure!(is_pinned || reviews.iter().any(is_pending), "`{selector}` is neither pinned nor waiting for review");
    }
    for Review { server, pins, differences, facts, .. } in &mut reviews {
        let waiting = differences.len();
        differences.retain(|difference| {
            args.covers(server, &difference.id)
                && (args.digest.is_empty() || args.digest.iter().any(|digest| has_digest(difference, digest)))
        });
        // The version in the lock moves with the last approval, and not before.
        let is_whole = differences.len() == waiting && (waiting > 0 || args.covers(server, &ItemId::SERVER));
        facts.take_if(|facts| !is_whole || *facts == pins.facts || (waiting == 0 && pins.items.is_empty()));
    }
    for digest in &args.digest {
        let is_pending = reviews.iter().flat_map(|review| &review.differences).any(|one| has_digest(one, digest));
        ensure!(is_pending, "nothing with the digest {digest} is waiting; run `rugstop diff` and read it again");
    }
    reviews.retain(|review| !review.differences.is_empty() || review.facts.is_some());
    Ok(reviews)
}

impl Review {
    fn findings<'a>(&self, differences: impl IntoIterator<Item = &'a Difference>) -> Vec<Finding> {
        let finding =
            |difference: &Difference| Finding::of_difference(&self.server, difference.clone(), &Grades::new());
        differences.into_iter().map(finding).collect()
    }

    fn show(&self) -> Result<()> {
        terminal::print(&render::review(&self.findings(&self.differences)))
    }

    fn show_side_effects<'a>(
        &self,
        differences: impl IntoIterator<Item = &'a Difference>,
        how: &Approval,
    ) -> Result<()> {
        for difference in differences {
            for effect in self.pins.side_effects(difference, how) {
                terminal::say(&format!("  note: {}: {effect}", text::shorten(difference.id.label(), 80)))?;
            }
        }
        Ok(())
    }

    fn apply(&self, decisions: &[Decision], reason: Option<&str>) -> Result<()> {
        let project = &self.project;
        let facts = self.facts.as_ref().filter(|_| decisions.len() == self.differences.len());
        if decisions.is_empty() && facts.is_none() {
            return Ok(());
        }
        project.update_lock(|lock| {
            let pins = lock.servers.entry(self.server.clone()).or_default();
            for (difference, approval) in decisions {
                let item = format!("{}/{}", self.server, text::shorten(difference.id.label(), 80));
                let is_as_shown = pins.digests(&difference.id) == self.pins.digests(&difference.id);
                ensure!(is_as_shown, "the pin of {item} changed during this review; run `rugstop approve` again");
                pins.approve(difference, approval).with_context(|| format!("cannot mask {item}"))?;
                reason.inspect(|reason| pins.explain(difference, reason));
            }
            facts.inspect(|facts| pins.facts.clone_from(facts));
            Ok(())
        })?;
        project.update_pending(&self.server, |pending| {
            decisions.iter().for_each(|(difference, _)| pending.settle(difference));
            pending.facts.take_if(|seen| Some(&*seen) == facts);
        })
    }
}
