//! `rugstop calls`: the calls that wait for an answer, and the flags that made them wait.

mod trial;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use console::style;
use rugstop_contract::{json, text};
use rugstop_engine::review::actions;
use rugstop_engine::workspace::Workspace;
use rugstop_render::{self as render};
use rugstop_store::Folders;
use rugstop_store::shared::tickets::{ANSWER_SECONDS, State, StoredTicket, Tickets};
use rugstop_store::shared::{self, history, switch::Switch};
use serde_json::json;

use crate::flags::Output;
use crate::{Exit, terminal};

/// So much of an argument is listed. `allow` shows all of it.
const LISTED_CHARS: usize = 300;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the tickets, the flags and what is disabled [default]
    List,
    /// Let that very call pass once; needs a terminal
    Allow {
        /// As `rugstop calls` shows it
        ticket: String,
    },
    /// Refuse that call, even if it was allowed, without asking again for a while
    Deny {
        /// As `rugstop calls` shows it
        ticket: String,
    },
    /// Forget the flagged results; needs a terminal
    Clear,
    /// Say which rule decides a call, or try rules on the recorded calls
    Test(trial::Args),
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let tickets = Tickets::new(&workspace.folders);
    match args.action.as_ref().unwrap_or(&Action::List) {
        Action::List => return list(workspace, &args.output),
        Action::Test(trial) => return trial::run(workspace, trial, &args.output),
        Action::Allow { ticket } => {
            terminal::require("allowing a call")?;
            let filed = tickets.find(ticket)?;
            terminal::print(&shown(&filed, usize::MAX))?;
            let answer = terminal::ask("Allow this call once? [y/N]")?.unwrap_or_default().to_lowercase();
            ensure!(matches!(answer.as_str(), "y" | "yes"), "nothing was allowed");
            actions::answer(&workspace.folders, &filed, State::Allowed)?;
            let words = format!(
                "Allowed. Have the agent repeat the call within {} minutes. Until it does, `rugstop calls deny {}` takes this back.",
                ANSWER_SECONDS / 60,
                filed.id
            );
            args.output.done(json!({ "allowed": filed.id }), &words)?;
        }
        Action::Deny { ticket } => {
            let filed = tickets.find(ticket)?;
            actions::answer(&workspace.folders, &filed, State::Denied)?;
            args.output.done(json!({ "denied": filed.id }), "Denied.")?;
        }
        Action::Clear => {
            terminal::require("clearing flags")?;
            actions::clear_flags(&workspace.folders)?;
            let words = "Cleared. The text that was flagged may still be in the conversation, so start a new one.";
            args.output.done(json!({ "cleared": true }), words)?;
        }
    }
    Ok(Exit::Clean)
}

/// All that `calls` and the page show. A file that cannot be read hides no other.
pub(super) struct Calls {
    pub(super) tickets: Vec<StoredTicket>,
    pub(super) flags: Vec<history::ActiveFlag>,
    pub(super) disabled: BTreeSet<String>,
    pub(super) errors: Vec<anyhow::Error>,
}

impl Calls {
    pub(super) fn read(folders: &Folders) -> Self {
        let (tickets, mut errors) = Tickets::new(folders).read();
        let flags = history::flags(folders).map_err(|error| errors.push(error)).unwrap_or_default();
        let disabled = Switch::new(folders).list().context("the kill switch cannot be read, so every call is refused");
        Self { tickets, flags, disabled: disabled.map_err(|error| errors.push(error)).unwrap_or_default(), errors }
    }
}

fn list(workspace: &Workspace, output: &Output) -> Result<Exit> {
    let calls = Calls::read(&workspace.folders);
    print(&calls, output)?;
    calls.errors.iter().for_each(terminal::error);
    Ok(if calls.errors.is_empty() { Exit::Clean } else { Exit::Unusable })
}

fn print(Calls { tickets, flags, disabled, errors }: &Calls, output: &Output) -> Result<()> {
    let time = |second: u64| jiff::Timestamp::from_second(second as i64).map(|time| time.to_string()).ok();
    if output.is_json() {
        let ticket = |filed: &StoredTicket| {
            let mut row = json!(filed.question);
            [
                ("id", json!(filed.id)),
                ("project", json!(filed.project)),
                ("state", json!(filed.state)),
                ("until", json!(time(filed.until))),
            ]
            .into_iter()
            .for_each(|(key, value)| row[key] = value);
            row
        };
        let flags = flags.iter().map(
            |raised| json!({ "origin": raised.flag.origin, "rules": raised.flag.rules, "until": time(raised.until) }),
        );
        let all = json!({ "version": 1, "tickets": Vec::from_iter(tickets.iter().map(ticket)), "flags": Vec::from_iter(flags), "disabled": disabled });
        return terminal::print(&json::pretty(&all));
    }
    tickets.iter().try_for_each(|filed| terminal::print(&(shown(filed, LISTED_CHARS) + "\n")))?;
    for history::ActiveFlag { flag, until } in flags {
        let left = text::count(until.saturating_sub(shared::now()).div_ceil(60) as usize, "more minute");
        terminal::say(&format!(
            "A result of {} was flagged ({}), so its client is asked about sending for {left}.",
            flag.origin,
            flag.rules.join(", ")
        ))?;
    }
    if !disabled.is_empty() {
        terminal::say(&format!("Disabled: {}.", Vec::from_iter(disabled.iter().map(String::as_str)).join(", ")))?;
    }
    let is_waiting = tickets.iter().any(|filed| filed.state == State::Waiting);
    terminal::say(if is_waiting {
        "Answer with `rugstop calls allow TICKET` or `rugstop calls deny TICKET`."
    } else if !errors.is_empty() {
        "No call is waiting in the files that could be read."
    } else {
        "No call is waiting."
    })
}

fn shown(StoredTicket { id, state, project, question, .. }: &StoredTicket, most_chars: usize) -> String {
    let [id, item, state] =
        [id, &format!("{}/{}", question.server, question.tool), &format!("{state:?}").to_lowercase()]
            .map(|part| text::inline(part));
    let mut lines = format!("{}  {}  {state}\n", style(id).bold(), style(item).bold());
    let origin =
        [("from", &question.client), ("in", project)].map(|(word, name)| Some(format!("{word} {}", name.as_ref()?)));
    lines.extend(
        origin
            .into_iter()
            .flatten()
            .reduce(|client, project| format!("{client} {project}"))
            .map(|line| render::item(&line)),
    );
    lines += &render::item(&format!("because {} [{}]", question.why, question.rules.join(", ")));
    if !question.destinations.is_empty() {
        lines += &style(render::item(&format!("to {}", question.destinations.join(", ")))).bold().to_string();
    }
    let arguments = question.arguments.as_object().into_iter().flatten();
    lines
        .extend(arguments.map(|(name, value)| {
            render::item(&format!("  {name}: {}", text::shorten(&value.to_string(), most_chars)))
        }));
    lines
}
