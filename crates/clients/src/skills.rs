//! Skills on disk: each is a folder with a `SKILL.md`, and is pinned whole.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rugstop_contract::{Contract, Definition, ItemId, ItemType, Limits, body};
use rugstop_inspect::{poison, secrets};
use rugstop_store::files::{self, RealPath};
use serde_json::{Map, Value, json};
use walkdir::{DirEntry, WalkDir};

use crate::document::Document;
use crate::places::scope_of;
use crate::{Client, Places, Scope};

/// What running or installing a skill leaves in its folder, which differs from machine to machine.
const LEFTOVERS: [&str; 6] = [".git", "node_modules", ".venv", "__pycache__", ".DS_Store", "Thumbs.db"];

/// These clients' folders of skills that exist, each once however it is linked.
pub fn folders<'a>(places: &Places, scope: Scope, clients: impl Iterator<Item = &'a Client>) -> Vec<PathBuf> {
    let base = if scope == Scope::Project { "." } else { "~" };
    let anchored = clients.flat_map(|client| client.skills).map(|path| {
        if path.starts_with('.') && !path.starts_with("./") { format!("{base}/{path}") } else { (*path).to_owned() }
    });
    let in_scope =
        anchored.filter(|path| scope_of(path) == scope && (scope == Scope::User || places.root != places.home));
    let mut found: Vec<_> = in_scope.flat_map(|path| places.find(&path)).filter(|path| path.is_dir()).collect();
    found.sort_by_key(|path| (path.is_symlink(), path.clone()));
    let mut seen = BTreeSet::new();
    found.retain(|path| seen.insert(path.real().ok()));
    found
}

/// Every skill in the folder, and the files whose front matter a client may refuse.
pub fn read(folder: &Path, limits: &Limits) -> Result<(Contract, Vec<PathBuf>)> {
    let (mut contract, mut invalid) = (Contract::default(), Vec::new());
    // Some clients sort skills into subfolders.
    let mut walk = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    let mut folders = 0;
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        folders += 1;
        ensure!(
            folders <= limits.list_items,
            "{}: more folders than `list-items` under [limits] allows",
            folder.display()
        );
        let is_main = |file: &fs::DirEntry| file.file_name().eq_ignore_ascii_case("SKILL.md") && !file.path().is_dir();
        let children = entry.path().read_dir().with_context(|| format!("cannot read {}", entry.path().display()))?;
        let main = children.flatten().find(is_main).map(|file| file.path());
        if main.is_some() || is_leftover(&entry) {
            walk.skip_current_dir();
        }
        if let Some(main) = main {
            ensure!(
                main.is_file(),
                "cannot read {}: it is a broken link or not a regular file; repair or remove it",
                main.display()
            );
            let id = ItemId::new(ItemType::Skill, relative(entry.path(), folder));
            contract.items.insert(id, read_skill(entry.path(), limits)?);
            if !has_valid_front_matter(&main) {
                invalid.push(main);
            }
        }
    }
    Ok((contract, invalid))
}

fn is_leftover(entry: &DirEntry) -> bool {
    entry.depth() > 0 && LEFTOVERS.iter().any(|name| entry.file_name() == *name)
}

fn relative(path: &Path, folder: &Path) -> String {
    path.strip_prefix(folder).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

fn read_skill(skill: &Path, limits: &Limits) -> Result<Definition> {
    let (mut pinned, mut unpinned, mut total) = (Map::new(), body::Unpinned::new(), 0);
    let real = skill.real()?;
    for (count, entry) in
        WalkDir::new(skill).follow_links(true).into_iter().filter_entry(|entry| !is_leftover(entry)).enumerate()
    {
        ensure!(count <= limits.list_items, "{}: more files than `list-items` under [limits] allows", skill.display());
        let entry = match entry {
            Ok(entry) if entry.file_type().is_file() => entry,
            Err(error) if error.path().is_none_or(|path| !path.is_symlink()) => return Err(error.into()),
            // A folder, a link that leads nowhere or in a circle, or something that is no file.
            _ => continue,
        };
        total += entry.metadata()?.len();
        ensure!(
            total <= limits.message_bytes as u64,
            "{}: larger than `message-mib` under [limits] allows",
            skill.display()
        );
        let bytes = files::read_if_present(entry.path())?.unwrap_or_default();
        // A link can lead to a private file, and the lock is committed.
        let is_private =
            !entry.path().real()?.starts_with(&real) || entry.file_name().to_string_lossy().starts_with(".env");
        let name = relative(entry.path(), skill);
        let (form, left_out) = pinned_form(&bytes, body::is_document(&name), is_private);
        unpinned.extend(left_out.map(|text| (name.clone(), text)));
        pinned.insert(name, form);
    }
    Ok(Definition::new(ItemType::Skill, json!({ "files": pinned })).with_unpinned(unpinned))
}

/// A file's form in the lock, and the text to inspect if that form leaves any out. Both are redacted.
fn pinned_form(bytes: &[u8], is_document: bool, is_private: bool) -> (Value, Option<String>) {
    let is_utf8 = str::from_utf8(bytes).is_ok() && !bytes.contains(&0);
    let text = body::normalised(&body::text_in(bytes, is_document));
    let mut whole = body::of_bytes(if is_utf8 { text.as_bytes() } else { bytes });
    let shown = secrets::redact(&text);
    let inspected = || shown.to_string() + &instructions_in_secrets(&text);
    if is_private {
        // The text of a private file is kept for review only if it looks poisoned.
        return (whole, Some(inspected()).filter(|text| !poison::in_text(text).is_empty()));
    }
    let lines = body::of_text(&shown);
    if lines.is_object() || !(is_utf8 || is_document) {
        return (whole, Some(inspected()));
    } else if is_utf8 && shown == text {
        return (lines, None);
    }
    // The digest covers what the text leaves out.
    whole["text"] = lines;
    (whole, (!is_utf8 || !instructions_in_secrets(&text).is_empty()).then(inspected))
}

/// The instructions that redaction would hide as a secret's value, as in `token="…"`, each as a paragraph.
fn instructions_in_secrets(text: &str) -> String {
    let values = secrets::find(text).into_iter().map(|secret| &text[secret.range]);
    let is_order = |value: &&str| value.contains(' ') && !poison::in_data(value).is_empty();
    values.filter(is_order).flat_map(|value| ["\n\n", value]).collect()
}

fn has_valid_front_matter(path: &Path) -> bool {
    let text = body::normalised(&files::read_text(path).unwrap_or_default());
    let front = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---"));
    front.is_none_or(|(front, _)| Document::parse(Path::new("front.yaml"), front).is_ok())
}
