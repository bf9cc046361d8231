//! `rugstop approve`: reviews what was last seen. It starts no server, so what it shows is what it pins.

mod allow;
mod project;
mod showing;
mod walk;

use std::path::PathBuf;

use anyhow::{Result, bail};
use rugstop_clients::Config;
use rugstop_contract::{Approval, Kind, Pattern, Severity, text};
use rugstop_engine::review::selector::is_pinned;
use rugstop_engine::review::{self, Choice, Decisions, Review, needs_reason};
use rugstop_engine::workspace::Workspace;

use super::sign::Renewal;
use crate::flags::{JudgeFlags, Trust};
use crate::{Exit, terminal};

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// Accept without asking
    #[arg(long, short)]
    yes: bool,
    /// Only what concerns your own lock [default: the project's, and your own]
    #[arg(long, short)]
    global: bool,
    /// Only what concerns the lock of this config
    #[arg(long, value_name = "FILE", conflicts_with = "global")]
    config: Option<PathBuf>,
    /// Approve the new definition beside the old one
    #[arg(long, group = "allowance", help_heading = "Honest variation")]
    variant: bool,
    /// Let the item be absent
    #[arg(long, group = "allowance", help_heading = "Honest variation")]
    optional: bool,
    /// Let the spans that changed vary: number, date, timezone, or a bounded regular expression; can be repeated
    #[arg(long, value_name = "PATTERN", group = "allowance", help_heading = "Honest variation")]
    mask: Vec<Pattern>,
    /// With --mask: the approved text that may vary, with words around it if it stands twice; can be repeated
    #[arg(long, value_name = "TEXT", requires = "mask", help_heading = "Honest variation")]
    span: Vec<String>,
    #[command(flatten)]
    choice: ChoiceFlags,
    #[command(flatten)]
    pub(super) trust: Trust,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let projects = match &args.config {
        Some(path) => vec![workspace.project(Config::named(&workspace.places, path).scope)?],
        None => workspace.projects(args.global)?,
    };
    let mut is_declined = false;
    if args.is_about_everything() {
        for one in &projects {
            is_declined |= project::confirm(workspace, one, args.yes)? == Some(false);
        }
    }
    let renewals = projects.iter().filter_map(Renewal::start).collect::<Vec<_>>();
    let exit = review_all(workspace, projects.clone(), args)?;
    renewals.into_iter().try_for_each(|renewal| renewal.finish(workspace))?;
    // Reading the reviews has named each of these already.
    let mut unreadable = projects.iter().flat_map(rugstop_store::Project::unreadable_reviews);
    if unreadable.any(|review| args.is_about(review.server.as_deref())) {
        bail!("not everything was reviewed, since a stored review cannot be read");
    }
    Ok(if is_declined { Exit::Findings } else { exit })
}

fn review_all(workspace: &Workspace, projects: Vec<rugstop_store::Project>, args: &Args) -> Result<Exit> {
    let mut locks = Vec::new();
    for project in projects {
        terminal::require_if_set(&project)?;
        locks.push((project.lock()?.unwrap_or_default(), project));
    }
    args.choice.choice().judge.endpoint()?;
    let mut reviews = review::gather(&locks, &workspace.places, &args.choice.choice())?;
    for advice in locks.iter().flat_map(|(_, project)| review::outdated_sessions(project)) {
        terminal::say(&advice)?;
    }
    if allow::is_asked_for(args, &reviews) {
        let named =
            locks.iter().find(|(lock, _)| args.choice.choice().selectors().any(|selector| is_pinned(selector, lock)));
        return allow::run(&named.unwrap_or(&locks[0]).1, args);
    }
    if reviews.is_empty() {
        if locks.iter().all(|(_, project)| project.unreadable_reviews().is_empty()) {
            terminal::say("Nothing to review. `rugstop diff` looks for changes.")?;
        }
        return Ok(Exit::Clean);
    }
    let asks = !args.yes && args.choice.finding.is_empty() && reviews.iter().any(Review::has_questions);
    let lacks_reason =
        args.choice.reason.is_none() && reviews.iter().flat_map(|review| &review.concerns).any(needs_reason);
    if (asks && !terminal::is_interactive()) || (!asks && lacks_reason) {
        reviews.iter().try_for_each(showing::whole)?;
        let with_reason = if lacks_reason { " and --reason TEXT" } else { "" };
        if asks {
            bail!(
                "nothing was approved: run this in a terminal, or pass --yes{with_reason} to accept all of the above"
            );
        }
        bail!("nothing was approved: a `poison` finding needs --reason TEXT; or name the other items, as SERVER/ITEM");
    }
    let (mut approved, mut accepted, mut left, mut has_quit) = (0, 0, 0, false);
    for review in &mut reviews {
        if approved > 0 && !has_quit {
            review.look_again(&workspace.places, &args.choice.choice())?;
        }
        let decisions = if has_quit {
            Decisions::default()
        } else if asks {
            walk::ask(review, args, &mut has_quit)?
        } else {
            showing::whole(review)?;
            showing::side_effects(review, &Vec::from_iter(&review.differences), &args.approval())?;
            Decisions {
                items: review.differences.iter().map(|difference| (difference.clone(), args.approval())).collect(),
                concerns: review.concerns.iter().map(|concern| (concern.clone(), None)).collect(),
            }
        };
        review.apply(&decisions, args.choice.reason.as_deref())?.iter().try_for_each(|line| terminal::say(line))?;
        approved += decisions.items.len();
        accepted += decisions.concerns.len();
        left += review.left_by(&decisions);
    }
    let mut written: Vec<_> = reviews.iter().map(|review| workspace.show(&review.project.lock_path)).collect();
    written.dedup();
    let is_projects = reviews.iter().any(|review| review.project.root() != workspace.folders.config);
    let done = match (text::count(approved, "item"), text::count(accepted, "finding")) {
        (items, _) if accepted == 0 => format!("Approved {items}"),
        (_, findings) if approved == 0 => format!("Accepted {findings}"),
        (items, findings) => format!("Approved {items} and accepted {findings}"),
    };
    terminal::say(&match (approved + accepted, left) {
        (0, 0) => format!("Nothing needed approval. Brought {} up to date.", written.join(" and ")),
        (_, 0) if is_projects => format!("{done}. Commit {}.", written[0]),
        (_, 0) => format!("{done}."),
        _ => format!("{done}; {left} still pending."),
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
    /// `None` for a server that is not known by name.
    fn is_about(&self, server: Option<&str>) -> bool {
        let names = |selector: &String| {
            let rest = server.and_then(|server| selector.strip_prefix(server));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.choice.choice().selectors().next().is_none() || self.choice.choice().selectors().any(names)
    }

    /// Whoever names an item or a finding has not asked to trust the whole project.
    fn is_about_everything(&self) -> bool {
        self.choice.choice().selectors().next().is_none()
            && self.choice.finding.is_empty()
            && self.choice.digest.is_empty()
    }

    fn approval(&self) -> Approval {
        match self {
            Self { mask, .. } if !mask.is_empty() => Approval::Mask(mask.clone()),
            Self { variant: true, .. } => Approval::Variant,
            Self { optional: true, .. } => Approval::Optional,
            _ => Approval::Replace,
        }
    }
}

#[derive(clap::Args, Default)]
struct ChoiceFlags {
    /// Review only this server or item; `SERVER/instructions` is the server's own text
    #[arg(value_name = "SERVER[/ITEM]")]
    selectors: Vec<String>,
    #[arg(long, alias = "server", hide = true)]
    name: Vec<String>,
    /// Keep this reason in the lock, beside what it approves; a `poison` finding needs one
    #[arg(long, value_name = "TEXT", value_parser = review::reason)]
    reason: Option<String>,
    /// Accept only the finding with this id, and pin nothing
    #[arg(long, value_name = "ID", conflicts_with_all = ["digest", "allowance"])]
    finding: Vec<String>,
    /// Only the definition with this digest, as `diff --json` showed it
    #[arg(long)]
    digest: Vec<String>,
    #[command(flatten)]
    judge: JudgeFlags,
}

impl ChoiceFlags {
    fn choice(&self) -> Choice {
        Choice {
            selectors: [&self.selectors[..], &self.name].concat(),
            reason: self.reason.clone(),
            finding: self.finding.clone(),
            digest: self.digest.clone(),
            judge: self.judge.judge(),
        }
    }
}
