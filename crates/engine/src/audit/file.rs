//! Audits one file, as whatever it turns out to be.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rugstop_clients::Config;
use rugstop_contract::{
    Capture, Concern, ContractError, Definition, Finding, ItemId, ItemType, Kind, List, Lock, Report, Severity,
    Unchecked, body,
};
use rugstop_inspect::personal::{self, Personal};
use rugstop_inspect::{poison, secrets};
use rugstop_store::files::RealPath;
use rugstop_store::{Settings, files};
use serde_json::{Value, json};

use super::file_kind::{self, FileKind};
use super::leaks::Leaks;
use super::pieces::{self, Piece};
use crate::inspection::{self, DefinitionInspector, Inspector, Judge, Neighbours};
use crate::launch;
use crate::targets::ServerGroup;
use crate::workspace::{Workspace, shown_path};

/// The most findings of one severity that are listed for a document. The rest are only counted.
const LISTED: usize = 1000;

/// What the audits of all files share.
pub(super) struct Auditor<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) settings: &'a Settings,
    /// Compares tool names with those in the project's lock.
    pub(super) neighbours: Neighbours<'a>,
    pub(super) judge: &'a Judge,
}

/// One file's audit.
struct Audit<'a> {
    auditor: &'a Auditor<'a>,
    path: &'a Path,
    name: String,
    report: Report,
}

impl Auditor<'_> {
    /// `None` for a file that is not text.
    pub(super) fn audit(&self, path: &Path, was_named: bool) -> Result<Option<Report>> {
        let mut audit = Audit { auditor: self, path, name: shown_path(path), report: Report::default() };
        let kind = file_kind::of(path, &self.settings.limits())?;
        let is_json = !matches!(kind, FileKind::Text | FileKind::Config);
        let has_definitions = matches!(kind, FileKind::Capture(_) | FileKind::Lock(_));
        let mut entries = BTreeMap::new();
        match kind {
            FileKind::Binary => return audit.binary(),
            FileKind::Capture(capture) => audit.capture(capture).with_context(|| audit.name.clone())?,
            FileKind::Lock(lock) => audit.lock(&lock),
            FileKind::Config | FileKind::Json { may_be_config: true } => {
                entries = audit.config(was_named && !is_json)?
            }
            FileKind::Json { .. } | FileKind::Text => {}
        }
        audit.text(is_json, has_definitions, &entries).with_context(|| format!("cannot read {}", audit.name))?;
        audit.report.findings.iter_mut().for_each(|finding| finding.file = Some(audit.name.clone()));
        Ok(Some(audit.report))
    }
}

impl Audit<'_> {
    fn add(&mut self, server: &str, concerns: impl IntoIterator<Item = Concern>) {
        for concern in concerns {
            let name = secrets::redact(&concern.name).into_owned();
            self.report.findings.push(Finding::of_concern(server, Concern { name, ..concern }));
        }
    }

    /// Secrets are left to the pass over the whole file, which knows their lines.
    fn definitions(&mut self, server: &str, items: &[(&ItemId, &Value)]) {
        let inspector = DefinitionInspector::new(self.auditor.settings, server, items.iter().map(|(id, _)| *id));
        let concerns = items.iter().flat_map(|(id, definition)| inspector.concerns(id, definition));
        self.add(server, concerns.filter(|concern| concern.kind != Kind::Secret));
        self.ask_judge(server, items);
    }

    fn ask_judge(&mut self, server: &str, items: &[(&ItemId, &Value)]) {
        if self.report.unchecked.is_empty() {
            let (opinions, failure) = self.auditor.judge.opinions(items.iter().copied());
            self.add(server, opinions);
            self.report.unchecked.extend(failure.map(|reason| Unchecked { server: server.to_owned(), reason }));
        }
    }

    /// Only a skill's binary files are read, for the phrases in them, as `scan` does.
    fn binary(mut self) -> Result<Option<Report>> {
        let Some(skill) = skill_of(self.path) else { return Ok(None) };
        let (name, limit) = (self.name.clone(), self.auditor.settings.limits().message_bytes);
        ensure!(self.path.metadata()?.len() <= limit as u64, "{name}: larger than `message-mib` under [limits] allows");
        let text = body::text_in(&files::read_if_present(self.path)?.unwrap_or_default(), false);
        let found = poison::in_data(&text).into_iter().take(LISTED);
        self.add(&name, found.map(|one| Concern { place: String::new(), ..inspection::of_poison_match(&skill, one) }));
        self.report.findings.iter_mut().for_each(|finding| finding.file = Some(name.clone()));
        Ok(Some(self.report))
    }

    /// Reads what `scan` would refuse too, such as two tools of one name.
    fn capture(&mut self, mut capture: Capture) -> Result<()> {
        let (name, limit) = (self.name.clone(), self.auditor.settings.limits().list_items);
        let mut whole: Vec<_> = capture.take_greeting().items.into_iter().collect();
        for kind in [ItemType::Contents, ItemType::Messages] {
            let bodies = capture.as_json().get(kind.as_str()).and_then(Value::as_object).into_iter().flatten();
            whole.extend(bodies.map(|(name, body)| (ItemId::new(kind, name), Definition::new(kind, body.clone()))));
        }
        let definition_inspector = DefinitionInspector::new(self.auditor.settings, &name, std::iter::empty());
        for (id, definition) in &whole {
            self.add(&name, definition_inspector.unpinned_concerns(id, definition));
        }
        let mut listed = Vec::new();
        for list in List::ALL {
            let items = capture.items(list.kind);
            ensure!(items.len() <= limit, ContractError::TooMany { list, limit });
            listed.extend(items.iter().map(|item| (list.id_of(item).unwrap_or(ItemId::new(list.kind, "")), item)));
        }
        let mut first = BTreeMap::new();
        for (id, definition) in &listed {
            if *first.entry(id).or_insert(*definition) != *definition && !id.name.is_empty() {
                let why = "is defined twice, and a client could pick either";
                self.add(&name, [Concern::new(Kind::Shadow, id, "duplicate-name", why, "")]);
            }
            // It is not known which server this is, or which client would load it.
            let alike = self.auditor.neighbours.collisions(&name, &BTreeSet::new(), id, definition);
            if !alike.iter().any(|concern| concern.kind == Kind::Shadow) {
                self.add(&name, alike.into_iter().filter(|concern| !inspection::is_common_collision(concern)));
            }
        }
        let whole = whole.iter().map(|(id, definition)| (id, definition.value()));
        let items = whole.chain(listed.iter().map(|(id, item)| (id, *item)));
        self.definitions(&name, &Vec::from_iter(items));
        Ok(())
    }

    fn lock(&mut self, lock: &Lock) {
        let nothing = Lock::default();
        let inspector = Inspector::new(self.auditor.settings, lock, &nothing, &self.auditor.workspace.dirs);
        let mut pairs = BTreeSet::new();
        for (server, pins) in lock.servers.iter().rev() {
            let definitions = pins.definitions().map(|(id, definition)| (id, definition.value()));
            self.definitions(server, &Vec::from_iter(definitions));
            let collisions = inspector.collisions_of(server).into_iter();
            self.add(server, collisions.filter(|concern| pairs.insert(concern.id.clone())));
            if lock.accepted.iter().any(|one| one.server == *server) {
                let stale = inspector.assess(server, pins, &[], &[]).stale;
                self.report.findings.extend(stale.iter().map(inspection::stale));
            }
        }
    }

    /// Returns each entry's name by its line.
    fn config(&mut self, must_parse: bool) -> Result<BTreeMap<usize, String>> {
        let workspace = self.auditor.workspace;
        let config = Config::named(&workspace.dirs, self.path);
        match config.read() {
            Err(error) if must_parse || config.is_known() => bail!("{error:#}"),
            Ok(entries) if !entries.is_empty() => {}
            _ => return Ok(BTreeMap::new()),
        }
        let project = workspace.project(config.scope)?;
        let lock = project.lock().ok().flatten().unwrap_or_default();
        let mut group = ServerGroup::of(project, lock, workspace.dirs.clone(), config.scope);
        group.read(vec![config]);
        for target in &group.targets {
            let Some(mut seen) = launch::observe(&group, target, None) else { continue };
            let mut launches = group.lock.servers.get(&target.name).into_iter().flat_map(|pins| pins.launches());
            let pinned = launches.find(|(_, pinned)| pinned.line() == seen.line());
            seen.package = pinned.and_then(|(_, pinned)| pinned.package).or(seen.package);
            self.report.findings.extend(launch::advise(target, &seen, &group.dirs));
        }
        let servers = group.targets.iter().filter(|target| target.launch.is_some());
        Ok(servers.filter_map(|target| target.entry.as_ref()).map(|entry| (entry.line, entry.name.clone())).collect())
    }

    fn text(&mut self, is_json: bool, has_definitions: bool, entries: &BTreeMap<usize, String>) -> Result<()> {
        let (name, item) = (self.name.clone(), skill_of(self.path).unwrap_or(ItemId::SERVER));
        let is_markdown = self.path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
        let is_for_a_model = has_definitions || (is_markdown && item.kind == ItemType::Skill);
        let mut leaks = Leaks::new(has_definitions || is_markdown, is_for_a_model);
        let mut counts = BTreeMap::new();
        let input = files::stream(self.path)?;
        let visit = |piece: Piece| {
            leaks.read(&piece);
            // A JSON file's keys and ids are no prose.
            if !has_definitions && (piece.text.contains(' ') || !piece.text.is_ascii() || piece.text.len() > 40) {
                for concern in self.poison(&piece, &item) {
                    let count: &mut usize = counts.entry(concern.severity).or_default();
                    *count += 1;
                    self.add(&name, (*count <= LISTED).then_some(concern));
                }
                if self.auditor.judge.url.is_some() && piece.text.len() > 20 {
                    self.ask_judge(&name, &[(&item, &json!({ "text": piece.text }))]);
                }
            }
        };
        if is_json { pieces::strings(input, visit) } else { pieces::paragraphs(input, visit) }?;
        for (severity, count) in counts.into_iter().filter(|(_, count)| *count > LISTED) {
            let message = format!("{} more findings like these", count - LISTED);
            self.report.findings.push(Finding::new(Kind::Poison, severity, &name, item.clone(), message));
        }
        let mut leaks = leaks.concerns();
        leaks.sort_by_key(|(line, _)| *line);
        for (line, concern) in leaks {
            let entry = entries.range(..=line).next_back().filter(|_| concern.severity > Severity::Low);
            let place = if entry.is_some() { format!("{name}: {}", concern.place) } else { concern.place.clone() };
            self.add(entry.map_or(&name, |(_, server)| server), [Concern { place, ..concern }]);
        }
        Ok(())
    }

    fn poison(&self, piece: &Piece, item: &ItemId) -> Vec<Concern> {
        let found = poison::in_text(piece.text).into_iter().map(|one| Concern {
            place: format!("line {}", piece.line(one.line)),
            ..inspection::of_poison_match(item, one)
        });
        let banned = inspection::against_settings(self.auditor.settings, item, "", piece.text);
        found.chain(banned).map(|concern| Concern { quote: without_contacts(concern.quote), ..concern }).collect()
    }
}

/// The skill whose folder has this file, under the name that a lock gives it.
fn skill_of(path: &Path) -> Option<ItemId> {
    let path = std::path::absolute(path).ok()?;
    let folder = path
        .ancestors()
        .skip(1)
        .take(4)
        .find(|folder| ["SKILL.md", "skill.md"].iter().any(|main| folder.join(main).is_file()))?;
    Some(ItemId::new(ItemType::Skill, folder.real().ok()?.file_name()?.to_string_lossy()))
}

/// Hides personal data in a quote. An email address keeps its domain, which may be the evidence.
fn without_contacts(mut quote: String) -> String {
    for (kind, mut range) in personal::find(&quote).into_iter().rev() {
        if kind == Personal::Email {
            range.end = range.start + quote[range.clone()].find('@').unwrap_or(range.len());
        }
        quote.replace_range(range, secrets::REDACTED);
    }
    quote
}
