//! `rugstop events export`. It is a process of its own that only reads the log, so no call waits for a collector.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rugstop_contract::{Digest, Trust, text};
use rugstop_engine::machine;
use rugstop_render::events::{item_name, time_of};
use rugstop_store::{Entry, Folders, Outbox};
use rugstop_wire::otlp::{Collector, Log, Undelivered};

use crate::flags::Output;
use crate::{Exit, terminal};

const TICK: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Without `--follow`.
const TRIES: u32 = 3;
/// What is sent of a single line that the collector finds too large.
const CUT_CHARS: usize = 4096;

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

pub(super) fn run(folders: &Folders, args: &Args, follows: bool, output: &Output) -> Result<Exit> {
    let collector = args.collector().map_err(|error| anyhow!("--otlp: {error}"))?;
    let name = collector.url.origin().ascii_serialization();
    // A key in the query may be renewed, and the collector is still the same.
    let mut outbox = Outbox::open(folders, &format!("{name}{}", collector.url.path().trim_end_matches('/')), &name)?;
    let mut can_shrink = false;
    let (mut events, mut receipts, mut failures) = (0, 0, 0);
    let exit = loop {
        let drained = outbox.drain(&mut |entries| {
            can_shrink = entries.len() > 1;
            deliver(&collector, entries)?;
            let signed = entries.iter().filter(|entry| entry.value["receipt"].is_object()).count();
            (events, receipts) = (events + entries.len() - signed, receipts + signed);
            if std::mem::take(&mut failures) > 0 {
                terminal::note(&format!("{name} takes events again."));
            }
            Ok(())
        });
        let wait = match drained.map_err(anyhow::Error::downcast::<Undelivered>) {
            Ok(()) if follows => TICK,
            Ok(()) => break Exit::Clean,
            Err(Err(own_error)) => return Err(own_error),
            Err(Ok(Undelivered::Unfit(_))) if can_shrink => Duration::ZERO,
            Err(Ok(undelivered)) => {
                failures += 1;
                let asked_for = if let Undelivered::Outage(_, wait) = undelivered { Some(wait) } else { None };
                if !follows && (asked_for.is_none() || failures == TRIES) {
                    terminal::error(&anyhow!(
                        "{name}: {undelivered}\nNothing is lost: the next export goes on from here."
                    ));
                    break Exit::Unchecked;
                } else if failures == 1 {
                    terminal::warn(&format!("{name}: {undelivered}; trying again"));
                }
                backoff(failures).max(asked_for.flatten().unwrap_or_default().min(LONGEST_WAIT * 5))
            }
        };
        std::thread::sleep(wait);
    };
    let words = format!("Sent {} and {} to {name}.", text::count(events, "event"), text::count(receipts, "receipt"));
    output.done(serde_json::json!({ "events": events, "receipts": receipts }), &words)?;
    Ok(exit)
}

/// It has a random part, so that a fleet does not come back all at once.
fn backoff(failures: u32) -> Duration {
    let chance = f64::from(jiff::Timestamp::now().subsec_microsecond() % 1000) / 1000.0;
    (TICK * 2_u32.pow(failures.min(7) - 1)).min(LONGEST_WAIT).mul_f64(0.5 + chance / 2.0)
}

fn deliver(collector: &Collector, entries: &[Entry]) -> Result<(), Undelivered> {
    let remark = match (collector.send(&Vec::from_iter(entries.iter().map(log))), entries) {
        (Err(Undelivered::Unfit(_)), [entry]) if entry.line.len() > CUT_CHARS => {
            let (mut cut, body) = (log(entry), text::shorten(&entry.line, CUT_CHARS));
            cut.attributes.push(("rugstop.truncated", Digest::of_bytes(entry.line.as_bytes()).to_string()));
            collector.send(&[Log { body: &body, ..cut }])?;
            Some("an event is too large for the collector, so only its start and its hash were sent".to_owned())
        }
        (sent, _) => sent?,
    };
    remark.iter().for_each(|remark| terminal::warn(remark));
    Ok(())
}

fn log(Entry { line, value }: &Entry) -> Log<'_> {
    let record = value.get("receipt").unwrap_or(value);
    let word = |key: &str| record[key].as_str();
    let attributes = [
        ("rugstop.session", word("session")),
        ("rugstop.server", word("server")),
        ("rugstop.item", item_name(record)),
        ("rugstop.verdict", word("verdict")),
        ("rugstop.reason", word("reason")),
        ("rugstop.action", word("action")),
    ];
    let attributes = attributes.into_iter().filter_map(|(key, word)| Some((key, word?.to_owned())));
    // A record can arrive twice, and this tells.
    let id = ("log.record.uid", Digest::of_bytes(line.as_bytes()).hex()[..32].to_owned());
    Log {
        time: time_of(record).unwrap_or_default().as_duration().unsigned_abs(),
        name: format!("rugstop.{}", word("event").unwrap_or("receipt")),
        is_warning: word("event") == Some("finding")
            || word("verdict").is_some_and(|verdict| !matches!(verdict, "allow" | "report")),
        body: line,
        attributes: attributes.chain([id]).collect(),
    }
}

impl Args {
    fn collector(&self) -> Result<Collector, String> {
        let [ca_file, client_cert, client_key] = [&self.ca_file, &self.client_cert, &self.client_key].map(Clone::clone);
        let trust = Trust { ca_file, client_cert, client_key, pin: None, allows_http: self.allow_http };
        let mut resource = vec![
            ("service.name", "rugstop".to_owned()),
            ("service.version", env!("CARGO_PKG_VERSION").to_owned()),
            ("host.name", self.machine.clone().unwrap_or_else(machine::host)),
        ];
        resource.extend(machine::user().map(|user| ("user.name", user)));
        let variables = ["OTEL_EXPORTER_OTLP_LOGS_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
        let headers = variables.iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default();
        Collector::new(rugstop_wire::parse_url(&self.otlp)?, &headers, &trust, &resource)
    }
}
