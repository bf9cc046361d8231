//! `rugstop receipts`

mod summary;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rugstop_contract::{Digest, json, text};
use rugstop_store::Folders;
use rugstop_store::files::{self, Access};
use rugstop_store::receipts::{self, Audit, dossier};
use rugstop_store::signing::Signers;
use serde_json::json;

use crate::flags::Output;
use crate::{Exit, terminal};
use summary::Summary;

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
    let keep = |audit: &Audit| {
        let (head, key) =
            (audit.head.map(|head| head.to_string()).unwrap_or_default(), receipts::public_key_path(folders));
        [format!("Head: {head}"), format!("Keep that and {} on another machine.", key.display())]
    };
    let (audit, last_words) = match &args.action {
        Action::Sign => {
            let audit = sign(folders)?;
            let last_words = keep(&audit).to_vec();
            (audit, last_words)
        }
        Action::Verify { dossier, public, head } => {
            (verify(folders, dossier.as_deref(), public.as_deref(), *head)?, Vec::new())
        }
        Action::Export { folder } => {
            sign(folders)?;
            let audit = export(folders, folder)?;
            (audit, vec![format!("Wrote dossier.json and dossier.md, with their signatures, in {}.", folder.display())])
        }
    };
    if args.output.is_json() {
        let mut document = json!(audit);
        (document["version"], document["events"], document["unsigned"]) =
            (1.into(), audit.events().into(), audit.unsigned().into());
        terminal::print(&json::pretty(&document))?;
    } else {
        summary::lines(&audit).iter().chain(&last_words).try_for_each(|line| terminal::say(line))?;
    }
    Ok(if audit.problems.is_empty() { Exit::Clean } else { Exit::Findings })
}

/// A chain that has a finding is not signed, as that would vouch for what was done to it.
fn sign(folders: &Folders) -> Result<Audit> {
    let mut audit = receipts::verify(folders, None, None)?;
    ensure!(
        audit.receipts > 0 || !audit.chains.is_empty() || !audit.problems.is_empty(),
        "there are no events; `rugstop run` writes them"
    );
    let mut claims = Vec::new();
    for chain in &mut audit.chains {
        claims.extend(chain.claim.take().inspect(|_| chain.unsigned = 0));
    }
    audit.receipts += claims.len() as u64;
    audit.head = receipts::append(folders, claims)?.or(audit.head);
    Ok(audit)
}

fn verify(folders: &Folders, dossier: Option<&Path>, public: Option<&Path>, head: Option<Digest>) -> Result<Audit> {
    let audit = match (dossier, public.map(Signers::read).transpose()?) {
        (Some(path), Some(signers)) if path.is_dir() => {
            let page = dossier::check_signature(&path.join("dossier.md"), &signers)?;
            let mut audit = dossier::verify(&path.join("dossier.json"), signers, head)?;
            audit.problems.extend(page);
            audit
        }
        (Some(path), Some(signers)) => dossier::verify(path, signers, head)?,
        (_, signers) => receipts::verify(folders, signers, head)?,
    };
    let events = text::count(audit.events() as usize, "event");
    ensure!(
        audit.receipts > 0 || !audit.problems.is_empty(),
        "nothing to check: {events} and no receipt; `rugstop receipts sign` makes one"
    );
    Ok(audit)
}

fn export(folders: &Folders, folder: &Path) -> Result<Audit> {
    let (mut summary, page) = (Summary::default(), folder.join("dossier.md"));
    let audit = dossier::write(folders, &folder.join("dossier.json"), |event| summary.add(event))?;
    let key = files::read_text(&receipts::public_key_path(folders))?;
    files::write(&page, summary.markdown(&audit, &key).as_bytes(), Access::Private)?;
    dossier::sign(folders, &page)?;
    Ok(audit)
}
