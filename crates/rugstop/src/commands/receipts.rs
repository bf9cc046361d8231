//! `rugstop receipts`

use std::path::PathBuf;

use anyhow::Result;
use rugstop_contract::Digest;
use rugstop_engine::receipts;
use rugstop_store::Folders;
use rugstop_store::receipts::public_key_path;
use serde_json::json;

use crate::flags::Output;
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Sign the events that no guard has signed, and print the hash to keep elsewhere
    Sign,
    /// Check the log, or a dossier, against its receipts
    Verify {
        /// A dossier's folder or JSON file [default: this machine's log]
        #[arg(requires = "public")]
        dossier: Option<PathBuf>,
        /// The public key, as you kept it elsewhere [default: this machine's]
        #[arg(long = "pub", value_name = "KEY")]
        public: Option<PathBuf>,
        /// A hash from `receipts sign`, which must still be here
        #[arg(long, value_name = "HASH", value_parser = hash)]
        head: Option<Digest>,
    },
    /// Write the log as a signed dossier, in JSON and Markdown
    Export {
        /// Its folder
        #[arg(long = "output", short = 'o', alias = "out", value_name = "FOLDER", default_value = "dossier")]
        folder: PathBuf,
    },
}

fn hash(text: &str) -> Result<Digest, &'static str> {
    Digest::of_hex(text).ok_or("expected sha256: and 64 hexadecimal digits")
}

pub(super) fn run(folders: &Folders, args: &Args) -> Result<Exit> {
    let result = match &args.action {
        Action::Sign => receipts::sign(folders)?,
        Action::Verify { dossier, public, head } => {
            receipts::verify(folders, dossier.as_deref(), public.as_deref(), *head)?
        }
        Action::Export { folder } => receipts::export(folders, folder)?,
    };
    let mut lines = rugstop_render::receipts::lines(&result);
    if let Action::Sign = args.action {
        lines.push(format!("Head: {}", result.head.map(|head| head.to_string()).unwrap_or_default()));
        lines.push(format!("Keep that and {} on another machine.", public_key_path(folders).display()));
    } else if let Action::Export { folder } = &args.action {
        lines.push(format!("Wrote dossier.json and dossier.md, with their signatures, in {}.", folder.display()));
    }
    if args.output.is_json() {
        let mut document = json!(result);
        document["events"] = result.events().into();
        document["unsigned"] = result.unsigned().into();
        terminal::print_json(document)?;
    } else {
        terminal::say_all(&lines)?;
    }
    Ok(if result.problems.is_empty() { Exit::Clean } else { Exit::Findings })
}
