//! `rugstop diff`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rugstop_clients::{Places, Scope};
use rugstop_contract::{
    Capture, Change, Finding, FormatError, Grade, ItemId, ItemType, Kind, Limits, Lock, Report, ServerPins, Severity,
    is_skill_folder, json, text,
};
use rugstop_store::{Project, Settings, files};

use crate::check::{Check, Scrutiny};
use crate::render::Output;
use crate::survey::Patience;
use crate::targets::{Group, Selection};
use crate::workspace::{Trust, Workspace};
use crate::{Exit, terminal};

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// Compare this capture or lock with --new, and start nothing
    #[arg(long, value_name = "FILE", requires = "new", conflicts_with_all = ["config", "command", "chameleon", "file"])]
    pub(super) old: Option<PathBuf>,
    /// The capture or lock to compare with --old
    #[arg(long, value_name = "FILE", requires = "old")]
    pub(super) new: Option<PathBuf>,
    #[command(flatten)]
    pub(super) trust: Trust,
    #[command(flatten)]
    pub(super) focus: Focus,
    #[command(flatten)]
    pub(super) selection: Selection,
    #[command(flatten)]
    pub(super) patience: Patience,
    #[command(flatten)]
    pub(super) scrutiny: Scrutiny,
    #[command(flatten)]
    pub(super) output: Output,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "What fails")]
pub(super) struct Focus {
    /// Only changes in what can be called: schemas, and new or removed items
    #[arg(long, conflicts_with = "prose_only")]
    schema_only: bool,
    /// Only changes in the text that the model reads, new items included
    #[arg(long)]
    prose_only: bool,
    /// Fail unless a server offers this tool
    #[arg(long, value_name = "[SERVER/]TOOL")]
    expect_tool: Vec<String>,
    /// Fail if a server offers this tool
    #[arg(long, value_name = "[SERVER/]TOOL")]
    forbid_tool: Vec<String>,
}

/// The items that each checked server offers.
type Offered = BTreeMap<String, Vec<ItemId>>;

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let (mut report, mut offered, mut summary) = (Report::default(), Offered::new(), Vec::new());
    if let (Some(old), Some(new)) = (&args.old, &args.new) {
        let project = workspace.project(Scope::Project)?;
        let mut check = Check::new(&project, project.settings()?, &args.scrutiny)?;
        offered = offline(&mut check, &workspace.places, old, new, &args.selection.configs.name)?;
        report = check.report;
    } else {
        let groups = args.selection.groups(workspace)?;
        if let Some(group) = groups.first().filter(|_| groups.iter().all(|group| group.lock.servers.is_empty())) {
            bail!(
                "nothing to check: {} pins no server; run `rugstop scan` first",
                workspace.show(&group.project.lock_path)
            );
        }
        // Before anything is started.
        let settings = groups.iter().map(Group::trusted_settings).collect::<Result<Vec<_>>>()?;
        for (group, settings) in groups.iter().zip(settings) {
            if group.project.trust_path()?.is_some() && !group.lock.servers.is_empty() {
                summary.push(format!("A trusted key has signed {}.", workspace.show(&group.project.lock_path)));
            }
            report.absorb(live(group, settings, args, &mut offered)?);
        }
    }
    let left_out = args.focus.apply(&mut report, &offered);
    if left_out > 0 {
        let flag = if args.focus.schema_only { "--schema-only" } else { "--prose-only" };
        summary.push(format!("{flag} left out {}.", text::count(left_out, "other finding")));
    } else if !report.fails() && report.unchecked.is_empty() {
        let items = offered.values().flatten().filter(|id| id.kind != ItemType::Server).count();
        let servers = offered.keys().filter(|name| !is_skill_folder(name)).count();
        let checked = format!("{}, {}", text::count(servers, "server"), text::count(items, "item"));
        summary.push(format!("No changes to review ({checked})."));
    }
    if args.old.is_none()
        && report
            .findings
            .iter()
            .any(|finding| finding.fails() && (finding.difference.is_some() || finding.concern.is_some()))
    {
        summary.push("Review the changes with `rugstop approve`.".to_owned());
    }
    args.output.print(&report, &summary)
}

fn live(group: &Group, settings: Settings, args: &Args, offered: &mut Offered) -> Result<Report> {
    let (mut check, lock) = (Check::new(&group.project, settings, &args.scrutiny)?, &group.lock);
    let is_absent = |name: &&String| !is_skill_folder(name) && group.targets.iter().all(|target| target.name != **name);
    for name in lock.servers.keys().filter(is_absent).filter(|_| args.selection.configs.name.is_empty()) {
        let (severity, message) = if group.has_lost(name) {
            (Severity::Low, "pinned, and no longer in its config; if that is meant, `rugstop unpin` drops it")
        } else {
            (Severity::Info, "pinned, but not checked: these configs do not start it (`rugstop unpin` drops it)")
        };
        check.report.findings.push(Finding::new(Kind::Removed, severity, name, ItemId::SERVER, message));
    }
    // A pull request can add any command to a config, so one that nobody approved is not started.
    let (targets, unpinned): (Vec<_>, Vec<_>) = group
        .active()
        .cloned()
        .partition(|target| lock.servers.contains_key(&target.name) || target.invocation.is_err());
    for target in unpinned {
        let message = "not pinned, so it was not started; `rugstop scan` pins it";
        let finding = Finding::new(Kind::New, Severity::Medium, &target.name, ItemId::SERVER, message);
        check.report.findings.push(Finding { file: target.file(), ..finding });
    }
    for listed in check.list(group, targets, &args.patience) {
        lock.servers.get(&listed.target.name).inspect(|pins| check.compare(group, &listed, pins));
        offered.extend(listed.contract.map(|contract| (listed.target.name, contract.items.into_keys().collect())));
    }
    for (name, folder) in &group.skill_folders {
        if let Some(skills) = check.read_skills(name, folder.as_ref()) {
            check.compare_contract(
                name,
                Some(name.clone()),
                &lock.servers.get(name).cloned().unwrap_or_default(),
                &skills,
            );
            offered.insert(name.clone(), skills.items.into_keys().collect());
        }
    }
    check.inspect(lock, &group.places);
    Ok(check.report)
}

enum Stored {
    Capture(ServerPins),
    Lock(Lock),
}

fn offline(check: &mut Check, places: &Places, old_path: &Path, new_path: &Path, names: &[String]) -> Result<Offered> {
    let limits = check.settings().limits();
    let (old, new) = (Stored::read(old_path, &limits)?, Stored::read(new_path, &limits)?);
    let names = match (&old, &new, names) {
        (Stored::Lock(old), Stored::Lock(new), []) => {
            let only_old = old.servers.keys().filter(|name| !new.servers.contains_key(*name));
            new.servers.keys().chain(only_old).cloned().collect()
        }
        (Stored::Lock(_), Stored::Lock(_), _) | (_, _, [_]) => names.to_vec(),
        (Stored::Lock(lock), _, []) | (_, Stored::Lock(lock), []) if lock.servers.len() == 1 => {
            lock.servers.keys().cloned().collect()
        }
        (Stored::Capture(_), Stored::Capture(pins), []) => vec![own_name(pins).unwrap_or("server").to_owned()],
        _ => bail!("a capture holds one server; say which with one --name"),
    };
    if names.is_empty() {
        bail!("nothing to check: neither lock pins a server");
    }
    let (nothing, mut offered) = (ServerPins::default(), Offered::new());
    for name in names {
        match (old.server(&name), new.server(&name)) {
            (None, None) => bail!("neither file has a server named `{name}`"),
            (Some(_), None) => {
                let finding = Finding::new(Kind::Removed, Severity::Low, &name, ItemId::SERVER, "no longer pinned");
                check.report.findings.push(Finding { file: Some(terminal::path(new_path)), ..finding });
            }
            (before, Some(after)) => {
                check.compare_offline(&name, terminal::path(new_path), before.unwrap_or(&nothing), after);
                offered.insert(name, after.items.keys().cloned().collect());
            }
        }
    }
    let before = match old {
        Stored::Lock(lock) => lock,
        Stored::Capture(pins) => {
            Lock { servers: offered.keys().map(|name| (name.clone(), pins.clone())).collect(), ..Lock::default() }
        }
    };
    check.inspect(&before, places);
    // Only the change is at issue here.
    check.report.findings.retain(|finding| finding.concern.is_none() || finding.severity > Severity::Info);
    Ok(offered)
}

fn own_name(pins: &ServerPins) -> Option<&str> {
    pins.items.get(&ItemId::SERVER)?.definitions().next()?.value()["serverInfo"]["name"].as_str()
}

impl Stored {
    fn read(path: &Path, limits: &Limits) -> Result<Self> {
        let text = files::read_text(path)?;
        let capture = match json::parse(text.as_bytes(), limits.nesting) {
            Ok(value) if value.get("servers").is_none() => value,
            Err(error) if matches!(Lock::parse(&text), Err(FormatError::Json(_) | FormatError::Shape { .. })) => {
                bail!("{}: {error}", path.display())
            }
            _ => return Project::parse_lock(path, &text).map(Self::Lock),
        };
        let contract = Capture::from_json(capture).and_then(|capture| capture.into_contract(limits));
        Ok(Self::Capture(ServerPins::of(contract.with_context(|| path.display().to_string())?)))
    }

    fn server(&self, name: &str) -> Option<&ServerPins> {
        match self {
            Self::Capture(pins) => Some(pins),
            Self::Lock(lock) => lock.servers.get(name),
        }
    }
}

impl Focus {
    /// Returns how many findings it left out.
    fn apply(&self, report: &mut Report, offered: &Offered) -> usize {
        let before = report.findings.len();
        report.findings.retain(|finding| self.keeps(finding));
        let left_out = before - report.findings.len();

        let tools = || offered.iter().flat_map(|(server, items)| items.iter().map(move |id| (server, id)));
        let named = |wanted: &String| {
            let is_named = |server: &str, name: &str| wanted == name || *wanted == format!("{server}/{name}");
            tools().filter(|(server, id)| id.kind == ItemType::Tool && is_named(server, &id.name)).collect::<Vec<_>>()
        };
        for (server, _) in self.forbid_tool.iter().filter_map(|wanted| wanted.rsplit_once('/')) {
            if !offered.contains_key(server) {
                terminal::warn(&format!("--forbid-tool: no server named `{server}` was checked"));
            }
        }
        for (server, id) in self.forbid_tool.iter().flat_map(named) {
            let message = "is offered, and --forbid-tool names it";
            report.findings.push(Finding::new(Kind::Forbidden, Severity::High, server, id.clone(), message));
        }
        for wanted in self.expect_tool.iter().filter(|wanted| named(wanted).is_empty()) {
            let (server, name) = match wanted.rsplit_once('/').filter(|(server, _)| offered.contains_key(*server)) {
                Some((server, name)) => (server.to_owned(), name),
                // It may be on a server that did not answer.
                None if !report.unchecked.is_empty() => continue,
                None => (offered.keys().cloned().collect::<Vec<_>>().join(", "), wanted.as_str()),
            };
            let (id, message) = (ItemId::new(ItemType::Tool, name), "is not offered, and --expect-tool names it");
            report.findings.push(Finding::new(Kind::Missing, Severity::High, &server, id, message));
        }
        left_out
    }

    fn keeps(&self, finding: &Finding) -> bool {
        let Some(difference) = &finding.difference else { return true };
        let has = |change: &Change, grades: &[Grade]| grades.iter().any(|grade| change.grades.contains(grade));
        let is_structural = |change: &Change| {
            has(change, &[Grade::Breaking, Grade::Loosened, Grade::Expanded])
                || (change.field == "outputSchema" && has(change, &[Grade::Metadata]))
        };
        // A new parameter may bring a description with it.
        let is_read = |change: &Change| has(change, &[Grade::Prose]) || change.brings_text;
        match finding.kind {
            Kind::Drift if self.schema_only => difference.changes.iter().any(is_structural),
            Kind::Drift if self.prose_only => difference.changes.iter().any(is_read),
            Kind::Removed => !self.prose_only,
            _ => true,
        }
    }
}
