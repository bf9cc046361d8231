//! `rugstop verify`: is this file one that its publisher released as this version?

mod checksums;
mod release_log;

use std::path::PathBuf;

use anyhow::{Result, bail};
use rugstop_contract::{Digest, json};
use rugstop_store::signing;
use serde_json::json;

use crate::flags::Output;
use crate::{Exit, terminal};

pub(super) const HELP: &str = "Exit codes: 0 match, 1 mismatch, 2 not recorded (or wrong usage), 3 unreachable.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The downloaded file
    artifact: PathBuf,
    /// The release that it should be, spelled as its publisher does
    #[arg(long, value_name = "V")]
    version: String,
    /// An Ethereum JSON-RPC endpoint that you trust
    #[arg(long, value_name = "URL", requires_all = ["contract", "chain_id"], help_heading = "A release log")]
    rpc: Option<String>,
    /// The address of the publisher's ReleaseLog
    #[arg(long, value_name = "ADDRESS", requires = "rpc", value_parser = release_log::address, help_heading = "A release log")]
    contract: Option<String>,
    /// The chain that it is on
    #[arg(long, value_name = "ID", requires = "rpc", help_heading = "A release log")]
    chain_id: Option<u64>,
    /// The publisher's `sha256sum` output, with its .sig beside it
    #[arg(long, value_name = "FILE", requires = "trust", conflicts_with = "rpc", help_heading = "Offline")]
    checksums: Option<PathBuf>,
    /// The publisher's public key, or allowed signers
    #[arg(long, value_name = "FILE", requires = "checksums", conflicts_with = "rpc", help_heading = "Offline")]
    trust: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// The digests that a version has, or why they could not be asked for.
type Recorded = Result<Vec<Digest>, String>;

pub(super) fn run(args: &Args) -> Result<Exit> {
    let (version, digest) = (args.version.trim(), signing::sha256_of_file(&args.artifact)?);
    let recorded = match args {
        Args { rpc: Some(rpc), contract: Some(contract), chain_id: Some(chain), .. } => {
            release_log::ask(rpc, contract, *chain, version)?
        }
        Args { checksums: Some(path), trust: Some(keys), .. } => Ok(checksums::read(path, keys, version)?),
        _ => bail!("there is no default record; give --rpc, --contract and --chain-id, or --checksums and --trust"),
    };
    let file = args.artifact.display();
    let hint = match args.checksums {
        Some(_) => "checksums must say it in a line `# version V`, or plainly in each file's name",
        None => "its spelling counts, a leading `v` too",
    };
    let (result, exit, message) = match &recorded {
        Ok(all) if all.contains(&digest) => {
            ("match", Exit::Clean, format!("{file} was released as {version} ({digest})"))
        }
        Ok(all) if all.is_empty() => {
            ("not-recorded", Exit::Unusable, format!("there is no release `{version}`; {hint}"))
        }
        Ok(_) => ("mismatch", Exit::Findings, format!("{file} ({digest}) is not a file of {version}; do not use it")),
        Err(reason) => ("unreachable", Exit::Unchecked, format!("{reason}; {file} was not checked")),
    };
    if args.output.is_json() {
        let recorded = recorded.unwrap_or_default();
        let document = json!({ "version": 1, "result": result, "release": version, "digest": digest, "recorded": recorded, "message": message });
        terminal::print(&json::pretty(&document))?;
    } else {
        terminal::say(&format!("{}: {message}", result.replace('-', " ")))?;
    }
    Ok(exit)
}
