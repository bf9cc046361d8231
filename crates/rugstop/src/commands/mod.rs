//! The command line: one module per command.

mod approve;
mod audit;
mod calls;
mod canary;
mod capture;
mod config;
mod demo;
mod diff;
mod doctor;
mod events;
mod feed;
mod history;
mod hook;
mod import;
mod init;
mod list;
mod login;
mod manifest;
mod mcp;
mod receipts;
mod report;
mod run;
mod scan;
mod sign;
mod switch;
mod ui;
mod unpin;
mod vault;
mod verify;
mod wrap;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use rugstop_store::Folders;

use crate::guarding::stand_in;
use crate::workspace::Workspace;
use crate::{Exit, example};

const EXIT_CODES: &str = "Exit codes: 0 clean, 1 findings, 2 wrong usage, a bad file or nothing to check, \
                          3 a server could not be checked.";

/// Keeps MCP servers to what you approved.
#[derive(Parser)]
#[command(name = "rugstop", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    /// The lock to use [default: the nearest rugstop.lock]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Files")]
    lock: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find your servers, pin them, and offer to guard them
    #[command(after_help = "Example: rugstop init")]
    Init(init::Args),
    /// Show the servers in your configs, and start nothing
    #[command(after_help = "Example: rugstop list --all")]
    List(list::Args),
    /// Pin the servers that have no pin yet, and check the others
    #[command(after_help = "Example: rugstop scan --name files -- npx -y @modelcontextprotocol/server-filesystem .")]
    Scan(scan::Args),
    /// Compare servers with their pins, and fail if they changed
    #[command(after_help = "Example: rugstop diff --config .mcp.json")]
    Diff(diff::Args),
    /// Review what was last seen, and pin what you accept
    #[command(after_help = "Example: rugstop approve files/read_file")]
    Approve(approve::Args),
    /// Review changes, answer calls and search events on a local page
    #[command(after_help = "Example: rugstop ui")]
    Ui(ui::Args),
    /// Write this machine's inventory, or merge those of many
    #[command(after_help = "Example: rugstop report --format html --output servers.html")]
    Report(report::Args),
    /// Guard a live connection: only what is approved reaches the client, or is called
    #[command(after_help = "Example: rugstop run --name files -- npx -y @modelcontextprotocol/server-filesystem .")]
    Run(run::Args),
    /// Put the guard into clients' configs
    #[command(after_help = "Example: rugstop wrap --global --dry-run")]
    Wrap(wrap::Args),
    /// Take the guard out of clients' configs
    #[command(after_help = "Example: rugstop unwrap --all")]
    Unwrap(wrap::Args),
    /// Sign in to a remote server with OAuth
    #[command(after_help = "Example: rugstop login tracker")]
    Login(login::Args),
    /// Forget a remote server's tokens
    Logout(login::Server),
    /// Answer the calls that wait for you, and try rules
    #[command(after_help = "Example: rugstop calls allow 3f9a61c2")]
    Calls(calls::Args),
    /// Stop the next call to a server or a tool, in every running guard
    #[command(after_help = "Example: rugstop disable mail/send_email")]
    Disable(switch::Args),
    /// Undo `disable`; needs a terminal
    Enable(switch::Args),
    /// Keep secrets that a server may have and the model may not
    #[command(after_help = "Example: rugstop vault set GITHUB_TOKEN --for github")]
    Vault(vault::Args),
    /// Show what guards have seen and decided
    #[command(after_help = "Example: rugstop events --server files --verdict deny --since 2h")]
    Events(events::Args),
    /// Sign the lock and its settings with an SSH key
    #[command(after_help = "Example: rugstop sign --key ~/.ssh/id_ed25519")]
    Sign(sign::Args),
    /// Sign the event log, verify it, and export it for an auditor
    #[command(after_help = "Example: rugstop receipts verify --pub receipts.pub")]
    Receipts(receipts::Args),
    /// As a server's author, sign what it offers
    #[command(after_help = "Example: rugstop manifest sign --key release-key --name notes -- node server.js")]
    Manifest(manifest::Args),
    /// Check a downloaded file against its publisher's release log or signed checksums
    #[command(after_help = verify::HELP)]
    Verify(verify::Args),
    /// Record real calls, and replay them against an upgrade
    #[command(
        after_help = "Example: rugstop canary replay --name files -- npx -y @modelcontextprotocol/server-filesystem@latest ."
    )]
    Canary(canary::Args),
    /// Install a package's releases, and show what each changed
    #[command(after_help = "Example: rugstop history npm:@modelcontextprotocol/server-filesystem --last 5 -- .")]
    History(history::Args),
    /// Check packages and URLs once, and add what changed to a feed
    #[command(after_help = "Example: rugstop feed --list watched.txt --output public")]
    Feed(feed::Args),
    /// Check the pins before each git commit
    #[command(after_help = "Example: rugstop hook install")]
    Hook(hook::Args),
    /// Be a read-only MCP server that reports on pins and the feed
    Mcp,
    /// Say what is wrong or withheld, and what to do about it
    Doctor(doctor::Args),
    /// Look for poisoning, secrets and personal data in files, and start nothing
    #[command(after_help = "Example: rugstop audit --input .claude/skills")]
    Audit(audit::Args),
    /// Get and set settings
    #[command(after_help = "Example: rugstop config set servers.files.owner platform-team")]
    Config(config::Args),
    /// Bring over RugSnare's pins, rules and settings
    #[command(after_help = "Example: rugstop import .rugsnare")]
    Import(import::Args),
    /// Drop the pins of a server or an item
    #[command(after_help = "Example: rugstop unpin files")]
    Unpin(unpin::Args),
    /// Write all that a server offers as JSON
    #[command(after_help = "Example: rugstop capture --name files > files.json")]
    Capture(capture::Args),
    /// Pin a built-in example server, let it change, and see it caught
    Demo,
    #[command(name = stand_in::COMMAND, hide = true)]
    StandIn,
    #[command(name = example::COMMAND, hide = true)]
    ExampleServer { capture: PathBuf },
}

impl Cli {
    pub(crate) fn run(self) -> Result<Exit> {
        let here = || Workspace::here(self.lock.clone());
        let edits = matches!(
            self.command,
            Command::Init(_)
                | Command::Scan(_)
                | Command::Unpin(_)
                | Command::Config(_)
                | Command::Import(_)
                | Command::Audit(_)
        );
        let _reminder = edits.then(|| here().ok().map(sign::Reminder::start));
        match self.command {
            Command::Init(args) => init::run(&here()?, &args),
            Command::List(args) => list::run(&here()?, &args),
            Command::Scan(args) => scan::run(&here()?, &args),
            Command::Diff(args) => diff::run(&here()?.trusting(&args.trust), &args),
            Command::Approve(args) => approve::run(&here()?.trusting(&args.trust), &args),
            Command::Ui(args) => ui::run(here()?.trusting(&args.trust), &args),
            Command::Report(args) => report::run(&here()?.trusting(&args.trust), &args),
            Command::Run(args) => run::run(self.lock.as_deref(), &args, false),
            Command::Wrap(args) => wrap::wrap(&here()?, &args),
            Command::Unwrap(args) => wrap::unwrap(&here()?, &args),
            Command::Login(args) => login::login(&here()?, &args),
            Command::Logout(args) => login::logout(&here()?, &args),
            Command::Calls(args) => calls::run(&here()?, &args),
            Command::Disable(args) => switch::disable(&here()?, &args),
            Command::Enable(args) => switch::enable(&here()?, &args),
            Command::Vault(args) => vault::run(&here()?, &args),
            Command::Events(args) => events::run(&Folders::of_user()?, &args),
            Command::Sign(args) => sign::run(&here()?, &args),
            Command::Receipts(args) => receipts::run(&Folders::of_user()?, &args),
            Command::Manifest(args) => manifest::run(&here()?, &args),
            Command::Verify(args) => verify::run(&args),
            Command::Canary(args) => canary::run(self.lock.clone(), &args),
            Command::History(args) => history::run(&here()?, &args),
            Command::Feed(args) => feed::run(&here()?, &args),
            Command::Hook(args) => hook::run(&here()?, &args),
            Command::Mcp => mcp::run(&here()?),
            Command::Doctor(args) => doctor::run(&here()?.trusting(&args.trust), &args),
            Command::Audit(args) => audit::run(&here()?, &args),
            Command::Config(args) => config::run(&here()?, &args),
            Command::Import(args) => import::run(&here()?, &args),
            Command::Unpin(args) => unpin::run(&here()?, &args),
            Command::Capture(args) => capture::run(&here()?, &args),
            Command::StandIn => stand_in::serve().map(|()| Exit::Clean),
            Command::Demo => demo::run(),
            Command::ExampleServer { capture } => example::serve(&capture).map(|()| Exit::Clean),
        }
    }
}
