//! `rugstop calls`: the calls that wait for an answer, and the flags that made them wait.

mod trial;

use anyhow::{Result, ensure};
use console::style;
use rugstop_contract::{json, text};
use rugstop_store::shared::tickets::{ANSWER_SECONDS, Filed, State, Tickets};
use rugstop_store::shared::{self, history, switch::Switch};
use serde_json::json;

use crate::render::{self, Output};
use crate::workspace::Workspace;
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
    /// Refuse that call, without asking again for a while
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
        Action::List => list(workspace, &tickets.list()?, &args.output)?,
        Action::Test(trial) => return trial::run(workspace, trial, &args.output),
        Action::Allow { ticket } => {
            terminal::require("allowing a call")?;
            let filed = tickets.find(ticket)?;
            terminal::print(&shown(&filed, usize::MAX))?;
            let answer = terminal::ask("Allow this call once? [y/N]")?.unwrap_or_default().to_lowercase();
            ensure!(matches!(answer.as_str(), "y" | "yes"), "nothing was allowed");
            tickets.answer(&filed, State::Allowed)?;
            let words = format!("Allowed. Have the agent repeat the call within {} minutes.", ANSWER_SECONDS / 60);
            args.output.done(json!({ "allowed": filed.id }), &words)?;
        }
        Action::Deny { ticket } => {
            let filed = tickets.find(ticket)?;
            tickets.answer(&filed, State::Denied)?;
            args.output.done(json!({ "denied": filed.id }), "Denied.")?;
        }
        Action::Clear => {
            terminal::require("clearing flags")?;
            history::clear_flags(&workspace.folders)?;
            let words = "Cleared. The text that was flagged may still be in the conversation, so start a new one.";
            args.output.done(json!({ "cleared": true }), words)?;
        }
    }
    Ok(Exit::Clean)
}

fn list(workspace: &Workspace, tickets: &[Filed], output: &Output) -> Result<()> {
    let (flags, disabled) = (history::flags(&workspace.folders)?, Switch::new(&workspace.folders).list()?);
    let time = |second: u64| jiff::Timestamp::from_second(second as i64).map(|time| time.to_string()).ok();
    if output.is_json() {
        let ticket = |filed: &Filed| {
            let mut row = json!(filed.question);
            [("id", json!(filed.id)), ("state", json!(filed.state)), ("until", json!(time(filed.until)))]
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
    for history::Raised { flag, until } in &flags {
        let left = text::count(until.saturating_sub(shared::now()).div_ceil(60) as usize, "more minute");
        terminal::say(&format!(
            "A result of {} was flagged ({}), so its client is asked about sending for {left}.",
            flag.origin,
            flag.rules.join(", ")
        ))?;
    }
    if !disabled.is_empty() {
        terminal::say(&format!("Disabled: {}.", Vec::from_iter(disabled).join(", ")))?;
    }
    let is_waiting = tickets.iter().any(|filed| filed.state == State::Waiting);
    terminal::say(if is_waiting {
        "Answer with `rugstop calls allow TICKET` or `rugstop calls deny TICKET`."
    } else {
        "No call is waiting."
    })
}

fn shown(Filed { id, state, question, .. }: &Filed, most_chars: usize) -> String {
    let [id, item, state] =
        [id, &format!("{}/{}", question.server, question.tool), &format!("{state:?}").to_lowercase()]
            .map(|part| text::inline(part));
    let mut lines = format!("{}  {}  {state}\n", style(id).bold(), style(item).bold());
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
