//! `rugstop history`

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use rugstop_contract::{Difference, Finding, Grade, Kind, Report, Unchecked, text};
use rugstop_engine::releases::{self, Isolation, Package, Recipe, Release};
use rugstop_engine::workspace::Workspace;
use rugstop_render::{self as render};
use rugstop_store::files::Access;
use rugstop_store::releases::{ReleaseCapture, path_in};
use serde::Serialize;
use serde_json::json;

use crate::flags::{ReleaseFlags, ReportOutput};
use crate::{Exit, terminal};

const LAST: usize = 10;

#[derive(clap::Args)]
pub(super) struct Args {
    /// npm:PACKAGE or pypi:PACKAGE
    package: Package,
    /// Only so many releases, the latest [default: 10, or all with --from]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    last: Option<u32>,
    /// The first release
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// The last release
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// Prereleases too
    #[arg(long)]
    pre: bool,
    /// The package's command, if it has several
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// Install each release's dependencies as they were then, and not as they are today
    #[arg(long)]
    as_released: bool,
    /// Capture again what is cached
    #[arg(long)]
    refresh: bool,
    /// The server's arguments; it starts in an empty folder
    #[arg(last = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    running: ReleaseFlags,
    #[command(flatten)]
    output: ReportOutput,
}

#[derive(Default, Serialize)]
struct Totals {
    releases: usize,
    /// Pairs of neighbours, and those of them that differ.
    steps: usize,
    changed: usize,
    /// Items, by kind and by grade.
    kinds: BTreeMap<Kind, usize>,
    grades: BTreeMap<Grade, usize>,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let unchecked = |error: anyhow::Error| {
        let unchecked = vec![Unchecked { server: args.package.to_string(), reason: format!("{error:#}") }];
        args.output.print(&Report { unchecked, ..Report::default() }, &[])
    };
    let chosen = match args.package.releases() {
        Ok(all) => choose(all, args)?,
        Err(error) => return unchecked(error),
    };
    let captures = match capture_all(workspace, &chosen, args) {
        Ok(captures) => captures,
        Err(error) => return unchecked(error),
    };
    let (mut report, mut rows, mut before) = (Report::default(), Vec::new(), None::<&ReleaseCapture>);
    let mut totals = Totals { releases: chosen.len(), ..Totals::default() };
    for (release, served) in chosen.iter().zip(&captures) {
        let (version, date) = (&release.version, release.published.strftime("%F"));
        let label = before.map_or(format!("{version} ({date})"), |old| format!("{} → {version} ({date})", old.release));
        let mut row = json!({ "release": version, "published": release.published.to_string() });
        let shown = match served {
            Err(error) => {
                let unchecked = Unchecked { server: format!("{version} ({date})"), reason: format!("{error:#}") };
                row["error"] = json!(unchecked.reason);
                report.unchecked.push(unchecked.clone());
                render::unchecked(&[unchecked])
            }
            Ok(served) => {
                let old = before.replace(served);
                let findings = old.map(|old| releases::changes(workspace, &label, old, served)).transpose()?;
                (row["previous"], row["dependencies"]) =
                    (json!(old.map(|old| &old.release)), json!(served.dependencies));
                row["findings"] = render::json::rows(findings.as_deref().unwrap_or_default());
                findings.inspect(|findings| totals.add(findings)).map_or(String::new(), |findings| {
                    let shown =
                        if findings.is_empty() { format!("{label}: no change\n\n") } else { render::review(&findings) };
                    report.findings.extend(findings);
                    shown
                })
            }
        };
        if args.output.is_text() {
            terminal::print(&shown)?;
        }
        rows.push(row);
    }
    let summary = totals.lines(&args.package, report.unchecked.len());
    if args.output.is_text() {
        summary.iter().try_for_each(|line| terminal::say(line))?;
        return Ok(Exit::of(&report));
    }
    args.output.print_with(
        &report,
        &summary,
        &json!({ "package": args.package.to_string(), "releases": rows, "totals": totals }),
    )
}

fn choose(mut all: Vec<Release>, args: &Args) -> Result<Vec<Release>> {
    let (published, is_named) =
        (all.len(), |release: &Release| [&args.from, &args.to].contains(&&Some(release.version.clone())));
    all.retain(|release| args.pre || !release.is_prerelease || is_named(release));
    let place = |wanted: &String| {
        let place = all.iter().position(|release| release.version == wanted.trim_start_matches('v'));
        place.ok_or_else(|| anyhow!("{} has no release {wanted}", args.package))
    };
    let (from, to) = (args.from.as_ref().map(place).transpose()?, args.to.as_ref().map(place).transpose()?);
    let range =
        all.get(from.unwrap_or(0)..to.map_or(all.len(), |to| to + 1)).context("--from was published after --to")?;
    let last = args.last.map_or(from.map_or(LAST, |_| usize::MAX), |last| last as usize);
    let chosen = range[range.len().saturating_sub(last)..].to_vec();
    ensure!(
        chosen.len() > 1,
        "nothing to compare: that is {}; see --from, --to and --pre",
        text::count(chosen.len(), "release")
    );
    terminal::note(&format!("Comparing {} of the {published} releases of {}.", chosen.len(), args.package));
    Ok(chosen)
}

/// Fails as a whole if a release would have to run, and cannot be confined.
fn capture_all(workspace: &Workspace, chosen: &[Release], args: &Args) -> Result<Vec<Result<ReleaseCapture>>> {
    let recipe = Recipe { bin: args.bin.clone(), arguments: args.arguments.clone(), as_released: args.as_released };
    let path = |release: &Release| {
        let ReleaseFlags { env, allow_network, .. } = &args.running;
        let package = args.package.to_string();
        let key = json!([package, release.version, args.bin, args.arguments, args.as_released, env, allow_network]);
        path_in(&workspace.folders.state.join("history"), &key)
    };
    let cached = |release: &Release| ReleaseCapture::read(&path(release)).ok().flatten().filter(|_| !args.refresh);
    if let Some(all) = chosen.iter().map(|release| cached(release).map(Ok)).collect::<Option<Vec<_>>>() {
        return Ok(all);
    }
    let isolation = Isolation::find(&args.running.options())?;
    let capture = |release: &Release| {
        if let Some(served) = cached(release) {
            return Ok(served);
        }
        let served = args.package.capture(release, &recipe, &args.running.options(), isolation)?;
        if let Err(error) = served.write(&path(release), Access::Private) {
            terminal::warn(&format!("{error:#}"));
        }
        // A terminal has the progress bar.
        if !console::user_attended_stderr() {
            terminal::note(&format!("Captured {}.", release.version));
        }
        Ok(served)
    };
    Ok(rugstop_engine::parallel::map(
        &terminal::Terminal,
        releases::AT_ONCE,
        chosen,
        |release| &release.version,
        capture,
    ))
}

impl Totals {
    fn add(&mut self, findings: &[Finding]) {
        self.steps += 1;
        self.changed += usize::from(findings.iter().any(Finding::fails));
        for finding in findings.iter().filter(|finding| finding.fails()) {
            *self.kinds.entry(finding.kind).or_default() += 1;
            finding
                .difference
                .iter()
                .flat_map(Difference::grades)
                .for_each(|grade| *self.grades.entry(grade).or_default() += 1);
        }
    }

    fn lines(&self, package: &Package, failed: usize) -> Vec<String> {
        if self.steps == 0 {
            return vec![format!("{package}: nothing was compared, since fewer than two releases started.")];
        }
        let count = |kind: Kind| self.kinds.get(&kind).copied().unwrap_or(0);
        let (changed, upgrades) = (text::count(count(Kind::Drift), "item"), text::count(self.steps, "upgrade"));
        let grades = Vec::from_iter(self.grades.iter().map(|(grade, items)| format!("{grade} {items}")));
        let lines = [
            Some(format!("{package}: {} of {upgrades} changed the contract.", self.changed)),
            (self.changed > 0)
                .then(|| format!("{changed} changed, {} new, {} removed.", count(Kind::New), count(Kind::Removed))),
            (!grades.is_empty()).then(|| format!("By grade: {}.", grades.join(", "))),
            (failed > 0)
                .then(|| format!("Not checked: {}. The comparison goes round them.", text::count(failed, "release"))),
        ];
        lines.into_iter().flatten().collect()
    }
}
