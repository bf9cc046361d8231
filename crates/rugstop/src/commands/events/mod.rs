//! `rugstop events`

mod export;

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::Result;
use jiff::{Span, SpanRelativeTo, Timestamp, civil, tz::Offset};
use rugstop_contract::text;
use rugstop_render::{self as render};
use rugstop_store::events::Reader;
use rugstop_store::{Folders, Trimmed};
use serde_json::{Value, json};

use crate::flags::Output;
use crate::{Exit, terminal};

const FOLLOW_TICK: Duration = Duration::from_millis(200);
const VERDICTS: [&str; 11] = [
    "allow",
    "deny",
    "ask",
    "flag",
    "redact",
    "withhold",
    "keep-serving",
    "report",
    "drop",
    "fail-open",
    "fail-closed",
];

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Go on with new events as they come
    #[arg(long, short)]
    follow: bool,
    /// Only the newest so many
    #[arg(long, value_name = "N", alias = "limit")]
    last: Option<usize>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the events
    Count(Filter),
    /// Drop all but the newest events
    Trim {
        /// How many stay
        #[arg(long, value_name = "N")]
        keep_last: usize,
    },
    /// Send events and receipts to an OpenTelemetry collector, from where the last export stopped
    Export(export::Args),
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Filters")]
struct Filter {
    /// Only this server
    #[arg(long, alias = "name")]
    server: Vec<String>,
    /// Only this tool, prompt or resource
    #[arg(long, value_name = "[SERVER/]NAME")]
    tool: Vec<String>,
    /// Only this verdict
    #[arg(long, value_parser = VERDICTS, ignore_case = true)]
    verdict: Vec<String>,
    /// From this time on: 90m, 2d, 2026-12-24 or 2026-12-24T18:00+01:00; UTC unless it says otherwise
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let ago = || {
        let span = text.to_ascii_lowercase().parse::<Span>().ok()?.abs();
        Timestamp::now().checked_sub(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()
    };
    text.parse().ok().or_else(in_utc).or_else(ago).ok_or("expected a time such as 90m, 2d or 2026-12-24T18:00")
}

impl Filter {
    /// Of a flag that stands both before and after `count`, the later counts.
    fn after(&self, earlier: &Self) -> Self {
        let later = |own: &[String], earlier: &[String]| if own.is_empty() { earlier } else { own }.to_vec();
        Self {
            server: later(&self.server, &earlier.server),
            tool: later(&self.tool, &earlier.tool),
            verdict: later(&self.verdict, &earlier.verdict),
            since: self.since.or(earlier.since),
            until: self.until.or(earlier.until),
        }
    }

    fn admits(&self, event: &Value) -> bool {
        let is_any =
            |wanted: &[String], is: &dyn Fn(&str) -> bool| wanted.is_empty() || wanted.iter().any(|one| is(one));
        let (server, name) = (event["server"].as_str().unwrap_or_default(), render::events::item_name(event));
        let time = || render::events::time_of(event);
        is_any(&self.server, &|wanted| wanted == server)
            && is_any(&self.tool, &|wanted| {
                name.is_some_and(|name| wanted == name || wanted == format!("{server}/{name}"))
            })
            && is_any(&self.verdict, &|wanted| event["verdict"] == wanted.to_ascii_lowercase())
            && self.since.is_none_or(|since| time().is_some_and(|time| time >= since))
            && self.until.is_none_or(|until| time().is_some_and(|time| time < until))
    }
}

pub(super) fn run(folders: &Folders, args: &Args) -> Result<Exit> {
    let mut reader = Reader::new(folders);
    match args.action {
        None => list(&mut reader, args)?,
        Some(Action::Export(ref export)) => {
            anyhow::ensure!(args.filter == Filter::default(), "`export` sends the whole log, and takes no filter");
            return export::run(folders, export, args.follow || export.follow, &args.output);
        }
        Some(Action::Count(ref own)) => {
            let (filter, mut count) = (own.after(&args.filter), 0);
            reader.read(|event, _| {
                count += u64::from(filter.admits(event));
                Ok(true)
            })?;
            let shown = if args.output.is_json() { json!({ "version": 1, "count": count }) } else { count.into() };
            terminal::say(&shown.to_string())?;
        }
        Some(Action::Trim { keep_last }) => {
            anyhow::ensure!(args.filter == Filter::default(), "`trim` works on the whole log, and takes no filter");
            let Trimmed { dropped, kept, spared, held_by } = rugstop_store::trim(folders, keep_last)?;
            if let Some((collector, position)) = held_by {
                let advice = format!("if that export is over, delete {}", position.display());
                terminal::warn(&format!(
                    "kept the events that `events export` has yet to deliver to {collector}; {advice}"
                ));
            }
            if !spared.is_empty() {
                let sessions = text::count(spared.len(), "session");
                terminal::warn(&format!("left out {sessions} in which `rugstop receipts verify` finds a fault"));
            }
            let words = format!("Dropped {}, kept {kept}.", text::count(dropped, "event"));
            args.output.done(json!({ "dropped": dropped, "kept": kept }), &words)?;
        }
    }
    for (path, lines) in &reader.damaged {
        terminal::warn(&format!("{}: skipped {} that held no event", path.display(), text::count(*lines, "line")));
    }
    Ok(if reader.has_failed { Exit::Unusable } else { Exit::Clean })
}

fn list(reader: &mut Reader, args: &Args) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut last, mut is_read, mut has_any) = (args.last, true, false);
    while is_read {
        let mut newest = VecDeque::new();
        reader.read(|event, line| {
            if args.filter.admits(event) {
                has_any = true;
                newest.push_back(if args.output.is_json() {
                    render::events::json(line)
                } else {
                    render::events::text(event)
                });
                let due = newest.pop_front_if(|_| last.is_none());
                is_read = due.is_none_or(|line| out.write_all(line.as_bytes()).is_ok());
                newest.drain(..newest.len().saturating_sub(last.unwrap_or(0)));
            }
            Ok(is_read)
        })?;
        is_read &=
            newest.iter().all(|line| out.write_all(line.as_bytes()).is_ok()) && out.flush().is_ok() && args.follow;
        last = None;
        std::thread::sleep(if is_read { FOLLOW_TICK } else { Duration::ZERO });
    }
    if !has_any && !reader.has_failed {
        terminal::note(if args.filter == Filter::default() {
            "No events. `rugstop run` writes them."
        } else {
            "No event matches."
        });
    }
    Ok(())
}
