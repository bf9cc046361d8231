//! `rugstop verify`: is this file one that its publisher released as this version?

use std::path::PathBuf;

use anyhow::{Result, bail};
use rugstop_engine::verify::checksums;
use rugstop_engine::verify::release_log::{self, Unreachable};
use rugstop_store::signing;
use serde_json::json;

use crate::Exit;
use crate::flags::Output;

pub(super) const HELP: &str = "Exit codes: 0 match, 1 mismatch, 2 not recorded (or wrong usage), 3 unreachable.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The downloaded file
    artifact: PathBuf,
    /// The version that it should be, spelled exactly as its publisher does
    #[arg(long, value_name = "V")]
    version: String,
    /// An Ethereum JSON-RPC endpoint that you trust
    #[arg(long, value_name = "URL", requires_all = ["contract", "chain_id"], help_heading = "A release log")]
    rpc: Option<String>,
    /// The address of the publisher's ReleaseLog
    #[arg(long, value_name = "ADDRESS", requires = "rpc", value_parser = address, help_heading = "A release log")]
    contract: Option<String>,
    /// The ID of the chain that the contract is on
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

pub(super) fn run(args: &Args) -> Result<Exit> {
    let (version, digest) = (args.version.trim(), signing::sha256_of_file(&args.artifact)?);
    let recorded = match args {
        Args { rpc: Some(rpc), contract: Some(contract), chain_id: Some(chain), .. } => {
            match release_log::digests(rpc, contract, *chain, version) {
                Ok(digests) => Ok(digests),
                Err(error) => Err(error.downcast::<Unreachable>()?),
            }
        }
        Args { checksums: Some(path), trust: Some(keys), .. } => Ok(checksums::digests(path, keys, version)?),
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
    let recorded = recorded.unwrap_or_default();
    args.output.done(
        json!({ "result": result, "release": version, "digest": digest, "recorded": recorded, "message": message }),
        &format!("{}: {message}", result.replace('-', " ")),
    )?;
    Ok(exit)
}

fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.strip_prefix("0x").unwrap_or(&text);
    let is_address = digits.len() == 40 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_address.then(|| format!("0x{digits}")).ok_or("expected 0x and 40 hexadecimal digits")
}
