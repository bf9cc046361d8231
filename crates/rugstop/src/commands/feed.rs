//! `rugstop feed`

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use rugstop_clients::Scope;
use rugstop_contract::{Digest, Limits, Report, Unchecked, json, text};
use rugstop_engine::approach;
use rugstop_engine::releases::{self, Isolation, Package, Recipe, Running};
use rugstop_engine::survey::SurveyOptions;
use rugstop_engine::workspace::Workspace;
use rugstop_inspect::secrets;
use rugstop_render::{self as render};
use rugstop_store::Settings;
use rugstop_store::feed::{Entry, Feed, FeedEvent};
use rugstop_store::files::{self, Access};
use rugstop_store::releases::{ReleaseCapture, path_in};
use rugstop_wire::Url;
use serde_json::json;

use crate::Exit;
use crate::flags::{ReleaseFlags, ReportOutput};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub(super) struct Args {
    /// npm:PACKAGE, pypi:PACKAGE or a URL
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// A file with a source on each line, and after a package its arguments [default: `feed.list` in your settings]
    #[arg(long, value_name = "FILE")]
    list: Option<PathBuf>,
    /// The folder of feed.jsonl and feed.atom [default: `feed.folder` in your settings, or feed]
    #[arg(long = "output", short = 'o', value_name = "FOLDER")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    running: ReleaseFlags,
    #[command(flatten)]
    output: ReportOutput,
}

struct Source {
    /// For the public, and so without credentials.
    label: String,
    place: Place,
    arguments: Vec<String>,
}

enum Place {
    Package(Package),
    Url(Url),
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let settings = workspace.project(Scope::User)?.settings()?;
    let mut sources = args.sources.iter().map(|word| Source::of(vec![word.clone()])).collect::<Result<Vec<_>>>()?;
    if let Some(path) = args.list.clone().or(settings.feed_list().filter(|_| sources.is_empty())) {
        sources.extend(read_list(&path)?);
    }
    ensure!(!sources.is_empty(), "nothing to check: name packages or URLs, or a file of them with --list");
    sources.sort_by(|one, other| one.label.cmp(&other.label));
    sources.dedup_by(|one, other| one.label == other.label);
    let folder = args.folder.clone().or(settings.feed_folder()).unwrap_or("feed".into());
    let (_turn, feed) = (Feed::lock_folder(&workspace.folders)?, Feed::read(&folder)?);

    let isolation = OnceLock::new();
    let capture = |source: &Source| source.capture(&args.running.options(), &isolation);
    let captures =
        rugstop_engine::parallel::map(&Terminal, releases::AT_ONCE, &sources, |source| &source.label, capture);
    let (mut report, mut entries, mut kept) = (Report::default(), Vec::new(), Vec::new());
    for (Source { label, .. }, served) in sources.iter().zip(captures) {
        let path = path_in(&folder.join("captures"), &json!(label));
        let was_down = feed
            .entries
            .iter()
            .rfind(|entry| entry.source == *label)
            .is_some_and(|last| last.event == FeedEvent::Unchecked);
        match served {
            Ok(served) => {
                let entry = news_of(workspace, label, ReleaseCapture::read(&path)?, &served, &mut report)?;
                entries.extend(
                    entry.or(was_down.then(|| Entry::new(label, FeedEvent::Back, format!("{label} answers again")))),
                );
                kept.push((path, served));
            }
            Err(error) => {
                // The reason stays out of the feed, since it can tell of this machine.
                entries.extend(
                    (!was_down)
                        .then(|| Entry::new(label, FeedEvent::Unchecked, format!("{label} could not be checked"))),
                );
                report.unchecked.push(Unchecked { server: label.clone(), reason: format!("{error:#}") });
            }
        }
    }
    // The feed comes first, so that a crash repeats an entry and loses none.
    feed.append(&entries)?;
    kept.iter().try_for_each(|(path, served)| served.write(path, Access::Usual))?;
    let summary = format!(
        "Checked {}, and added {} to the feed in {}.",
        text::count(kept.len(), "source"),
        text::count(entries.len(), "item"),
        folder.display()
    );
    args.output.print(&report, &[summary])
}

fn news_of(
    workspace: &Workspace,
    label: &str,
    old: Option<ReleaseCapture>,
    new: &ReleaseCapture,
    report: &mut Report,
) -> Result<Option<Entry>> {
    let release = |served: &ReleaseCapture| Some(served.release.clone()).filter(|release| !release.is_empty());
    let Some(old) = old else {
        let mut entry = Entry::new(label, FeedEvent::First, format!("{label} is watched from now on"));
        entry.to = release(new);
        return Ok(Some(entry));
    };
    let findings = releases::changes(workspace, label, &old, new)?;
    let serious = findings.iter().filter(|finding| finding.fails()).count();
    let step = match (release(&old), release(new)) {
        (Some(from), Some(to)) if from != to => format!(" {from} → {to}"),
        _ if serious == 0 => return Ok(None),
        (Some(same), _) if old.dependencies != new.dependencies => format!(" {same}, with other dependencies"),
        _ => String::new(),
    };
    let mut entry =
        Entry::new(label, FeedEvent::Changed, format!("{label}{step}: {}", text::count(serious, "finding")));
    (entry.from, entry.to, entry.findings) = (release(&old), release(new), render::json::rows(&findings));
    entry.review = console::strip_ansi_codes(&render::review(&findings)).into_owned();
    findings
        .iter()
        .filter(|finding| finding.fails())
        .for_each(|finding| *entry.counts.entry(finding.kind).or_default() += 1);
    report.findings.extend(findings);
    Ok(Some(entry))
}

fn read_list(path: &Path) -> Result<Vec<Source>> {
    let source = |line: &str| {
        let words = shlex::split(line.trim().trim_end_matches(',')).context("a quote is not closed")?;
        (!words.is_empty()).then(|| Source::of(words)).transpose()
    };
    let text = files::read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
    let sources = text
        .lines()
        .zip(1..)
        .map(|(line, number)| source(line).with_context(|| format!("{}: line {number}", path.display())));
    sources.filter_map(Result::transpose).collect()
}

impl Source {
    fn of(mut words: Vec<String>) -> Result<Self> {
        let first = words.remove(0);
        words.retain(|word| word != "--");
        let (label, place) = match rugstop_wire::parse_url(&first) {
            Ok(url) => {
                ensure!(words.is_empty(), "a URL takes no arguments");
                let plain =
                    secrets::redact_setting("", &format!("{}{}", url.origin().ascii_serialization(), url.path()));
                // Tells apart URLs that differ only in what is left out.
                let is_whole = url.query().is_none() && !plain.contains(secrets::REDACTED);
                let mark = if is_whole {
                    String::new()
                } else {
                    format!("#{}", &Digest::of_bytes(url.as_str().as_bytes()).hex()[..4])
                };
                (plain + &mark, Place::Url(url))
            }
            Err(_) => {
                let package: Package = first.parse().map_err(|error| anyhow!("{error}, or a URL"))?;
                ([vec![package.to_string()], words.clone()].concat().join(" "), Place::Package(package))
            }
        };
        Ok(Self { label: secrets::redact(&label).into_owned(), place, arguments: words })
    }

    fn capture(&self, running: &Running, isolation: &OnceLock<Result<Isolation>>) -> Result<ReleaseCapture> {
        let url = match &self.place {
            Place::Url(url) => url,
            Place::Package(package) => {
                let isolation = isolation.get_or_init(|| Isolation::find(running));
                let isolation = *isolation.as_ref().map_err(|error| anyhow!("{error}"))?;
                let all = package.releases()?;
                let latest =
                    all.iter().rfind(|release| !release.is_prerelease).or(all.last()).context("it has no release")?;
                return package.capture(
                    latest,
                    &Recipe { arguments: self.arguments.clone(), ..Recipe::default() },
                    running,
                    isolation,
                );
            }
        };
        let endpoint = approach::endpoint_of_url(url.to_string()).map_err(|reason| anyhow!(reason))?;
        let capture = rugstop_wire::capture(
            &endpoint,
            &SurveyOptions::of(running.timeout).options(&Settings::default(), "", None),
        )?;
        // The server may repeat its URL.
        let hidden = rugstop_wire::secret_parts(url).filter(|part| !self.label.contains(part));
        let mut listed = json!(capture.as_json());
        secrets::Scrubber::from_iter(hidden).scrub_json(&mut listed);
        let served = ReleaseCapture {
            release: String::new(),
            dependencies: [].into(),
            capture: json::parse(&json::compact(&listed), Limits::MAX_NESTING)?,
        };
        releases::pins_of(&served).map(|_| served)
    }
}
