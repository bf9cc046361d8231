//! `rugstop canary`

use std::path::PathBuf;

use anyhow::Result;
use rugstop_contract::text;
use rugstop_engine::canary::{self, CallFilter, ReplayOptions};
use rugstop_engine::targets;
use rugstop_engine::workspace::Workspace;
use serde_json::json;

use crate::flags::{ReportOutput, Selection, SurveyFlags, Trust, scope};
use crate::{Exit, terminal};

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Guard a connection as `run` does, and record each tool call
    Record(super::run::Args),
    /// Send the recorded calls to a new version of the server, and say whether it is safe to upgrade
    #[command(after_help = "Exit codes: 0 safe, 1 breaking, 2 nothing to replay, 3 the replay failed.")]
    Replay(ReplayArgs),
    /// Export the recorded calls for `replay --corpus`, without the values in their results
    Export {
        #[command(flatten)]
        server: Server,
        /// The file to write [default: stdout]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Delete the recorded calls
    Clear(Server),
}

#[derive(clap::Args)]
pub(super) struct Server {
    /// The server's name in the lock
    #[arg(long, alias = "server")]
    name: String,
    /// Use your own lock, in place of the project's
    #[arg(long, short)]
    global: bool,
}

#[derive(clap::Args)]
pub(super) struct ReplayArgs {
    /// Replay this file from `canary export`, in place of what this machine has recorded
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
    /// Fail on any change, and not only on a breaking one
    #[arg(long)]
    strict: bool,
    /// Fail if a call takes longer than this
    #[arg(long, value_name = "MILLISECONDS")]
    max_ms: Option<u64>,
    #[command(flatten)]
    calls: CallFlags,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    survey: SurveyFlags,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    output: ReportOutput,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Calls")]
struct CallFlags {
    /// Also replay this tool, even if it writes, deletes or executes
    #[arg(long, value_name = "TOOL")]
    include: Vec<String>,
    /// Do not replay this tool
    #[arg(long, value_name = "TOOL")]
    exclude: Vec<String>,
    /// Also replay tools that write or send, but none that deletes or executes
    #[arg(long)]
    all_calls: bool,
    /// Give the candidate the vault's secrets for this server; needs a terminal
    #[arg(long)]
    with_secrets: bool,
}

pub(super) fn run(lock: Option<PathBuf>, action: &Action) -> Result<Exit> {
    let project = |server: &Server| Workspace::here(lock.clone())?.project(scope(server.global));
    match action {
        Action::Record(args) => return super::run::run(lock.as_deref(), args, true),
        Action::Replay(args) => return replay(&Workspace::here(lock)?.trusting(args.trust.file.clone()), args),
        Action::Export { server, output } => {
            Workspace::here(lock.clone())?.check_output(output.as_deref())?;
            let lines = canary::corpus(&project(server)?, &server.name)?;
            terminal::write(output.as_deref(), &lines.concat())?;
            let calls = text::count(lines.len(), "call");
            terminal::note(&format!("Exported {calls}. Read their arguments before you commit them."));
        }
        Action::Clear(server) => {
            project(server)?.clear_traces(&server.name)?;
            terminal::say(&format!("No call of {} is recorded now.", server.name))?;
        }
    }
    Ok(Exit::Clean)
}

fn replay(workspace: &Workspace, args: &ReplayArgs) -> Result<Exit> {
    let groups = args.selection.groups(workspace)?;
    let (group, target) = targets::only_server(&groups)?;
    let CallFlags { include, exclude, all_calls, with_secrets } = args.calls.clone();
    if with_secrets {
        terminal::require("--with-secrets")?;
    }
    let options = ReplayOptions {
        corpus: args.corpus.clone(),
        strict: args.strict,
        max_ms: args.max_ms,
        filter: CallFilter { include, exclude, all_calls, with_secrets },
        survey: args.survey.options(),
    };
    let replay = canary::replay(group, target, &options)?;
    let calls = text::count(replay.replayed, "call");
    let (verdict, sentence) = match Exit::of(&replay.report) {
        Exit::Clean => ("safe", format!("Safe: {calls} replayed, and nothing breaks.")),
        Exit::Findings => ("breaking", format!("Not safe: {calls} replayed, with the findings above.")),
        _ => ("failed", format!("No verdict: the replay failed after {calls}.")),
    };
    let mut summary = replay.skipped_lines();
    summary.push(sentence);
    if replay.has_changed_definitions() {
        summary.push("Its contract has changed: once you upgrade, review that with `rugstop approve`.".to_owned());
    }
    let skipped =
        replay.skipped.iter().map(|((tool, reason), calls)| json!({ "tool": tool, "reason": reason, "calls": calls }));
    let more = json!({ "verdict": verdict, "replayed": replay.replayed, "skipped": Vec::from_iter(skipped) });
    args.output.print_with(&replay.report, &summary, &more)
}
