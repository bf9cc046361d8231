//! `rugstop events export`

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use rugstop_contract::{Trust, text};
use rugstop_engine::export::{self, Exported};
use rugstop_store::Folders;

use crate::flags::Output;
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The collector's OTLP/HTTP address; headers for it go in OTEL_EXPORTER_OTLP_HEADERS
    #[arg(long, value_name = "URL")]
    otlp: String,
    /// Go on with new events as they come
    #[arg(long, short)]
    pub(super) follow: bool,
    /// This machine's name in the export [default: its host name]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Trust these CAs in place of the system's
    #[arg(long, value_name = "PEM")]
    ca_file: Option<PathBuf>,
    /// Show the collector this certificate
    #[arg(long, value_name = "PEM")]
    client_cert: Option<PathBuf>,
    /// Its key, if that is in another file
    #[arg(long, value_name = "PEM", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// Allow plain HTTP beyond this machine
    #[arg(long)]
    allow_http: bool,
}

pub(super) fn run(folders: &Folders, args: &Args, follow: bool, output: &Output) -> Result<Exit> {
    let [ca_file, client_cert, client_key] = [&args.ca_file, &args.client_cert, &args.client_key].map(Clone::clone);
    let trust = Trust { ca_file, client_cert, client_key, pin: None, allows_http: args.allow_http };
    let collector =
        export::collector(&args.otlp, &trust, args.machine.clone()).map_err(|error| anyhow!("--otlp: {error}"))?;
    let Exported { collector: name, events, receipts, failure } = export::run(folders, &collector, follow)?;
    if let Some(failure) = &failure {
        terminal::error(&anyhow!("{name}: {failure}\nNothing is lost: the next export goes on from here."));
    }
    let words = format!("Sent {} and {} to {name}.", text::count(events, "event"), text::count(receipts, "receipt"));
    output.done(serde_json::json!({ "events": events, "receipts": receipts }), &words)?;
    Ok(if failure.is_some() { Exit::Unchecked } else { Exit::Clean })
}
