//! The code that belongs to a local script: what it imports, and the rest of its package.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rugstop_clients::Scope;
use rugstop_contract::{Change, Digest, Launch, LocalCode, Severity, body};
use rugstop_store::files::{self, real};
use walkdir::{DirEntry, WalkDir};

use super::files::Files;
use super::imports::Language;
use super::{git, sandbox};
use crate::targets::ServerGroup;

const MAX_FILES: usize = 2000;
const MAX_ENTRIES: usize = 50_000;
const MAX_BYTES: u64 = 64 << 20;
/// A rebuilt package changes every file, and a review should still fit on a screen.
const MAX_NAMED: usize = 10;
/// In a digest's place, so that a file cannot leave its pin by growing or by becoming unreadable.
const UNREAD: &str = "unread";

const NODE_LOCKS: [&str; 5] = ["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"];
const PYTHON_LOCKS: [&str; 5] = ["uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "requirements.txt"];
/// What an installer fills for each machine.
const INSTALLED: [&str; 3] = ["node_modules", "site-packages", "dist-packages"];
/// Servers write to these, or do not run what is in them. A file there is pinned only if it is imported.
const OTHER_FOLDERS: &str = "__pycache__ __tests__ build cache caches coverage data doc docs downloads example examples \
    log logs out output outputs storage temp test tests tmp uploads workspace";

/// For each script in a language whose imports are followed, the digests of its other files.
pub(super) fn digests(group: &ServerGroup, files: &Files) -> LocalCode {
    let found =
        files.scripts.iter().filter_map(|(name, path)| Some((name.clone(), of_script(group, &real(path), true)?)));
    let mut code = found.collect();
    if files.is_confined {
        mark_env_loaders(group, files, &mut code);
    }
    code
}

/// Marks the scripts and the project that load env files.
pub(super) fn mark_env_loaders(group: &ServerGroup, files: &Files, code: &mut LocalCode) {
    let mark = || (Launch::ENV_FILES.to_owned(), "loaded".to_owned());
    if sandbox::has_env_loader(group, files) {
        code.insert(Launch::PROJECT.to_owned(), [mark()].into());
    }
    for (name, script) in &files.scripts {
        let Some(digests) = code.get_mut(name) else { continue };
        if sandbox::loads_env_files(&paths_of(&real(script), Some(digests.clone()))) {
            digests.extend([mark()]);
        }
    }
}

/// A script, and the files that are pinned with it.
pub(super) fn files_of(group: &ServerGroup, script: &Path) -> Vec<PathBuf> {
    paths_of(script, of_script(group, script, true))
}

/// A script and its imports. Only a package's own entry point comes with the rest of that package.
pub(super) fn used_by(group: &ServerGroup, script: &Path) -> Vec<PathBuf> {
    let (home, folder) = (real(&group.dirs.home), script.parent().unwrap_or(script));
    let names = |manifest: &str, name: String| {
        let text = nearest_with(manifest, folder, &home).and_then(|own| files::read_text(&own.join(manifest)).ok());
        text.is_some_and(|text| ['"', '/', ' '].iter().any(|before| text.contains(&format!("{before}{name}"))))
    };
    let [name, stem] = [script.file_name(), script.file_stem()].map(|name| name.unwrap_or_default().display());
    let is_entry_point = names("package.json", name.to_string())
        || names("pyproject.toml", format!("{stem}:"))
        || folder.join("__init__.py").is_file();
    paths_of(script, of_script(group, script, is_entry_point))
}

fn paths_of(script: &Path, digests: Option<BTreeMap<String, String>>) -> Vec<PathBuf> {
    let names = digests
        .unwrap_or_default()
        .into_keys()
        .filter(|name| ![Launch::FURTHER_FILES, Launch::ENV_FILES].contains(&name.as_str()));
    [script.to_owned()].into_iter().chain(names.map(|name| real(&script.with_file_name(name)))).collect()
}

/// Reads one script's files, within the limits.
struct Search {
    /// Where Python looks for a module.
    roots: Vec<PathBuf>,
    digests: BTreeMap<PathBuf, String>,
    bytes_left: u64,
    is_cut_short: bool,
}

fn of_script(group: &ServerGroup, script: &Path, with_package: bool) -> Option<BTreeMap<String, String>> {
    let first_line = || Language::of_first_line(&files::read_text(script).ok()?);
    let (language, folder) = (Language::of(script).or_else(first_line)?, script.parent()?);
    let (manifest, locks) = match language {
        Language::Python => ("pyproject.toml", PYTHON_LOCKS),
        Language::JavaScript | Language::Shell => ("package.json", NODE_LOCKS),
    };
    let home = real(&group.dirs.home);
    let nearest = nearest_with(manifest, folder, &home).filter(|_| language != Language::Shell);
    let mut roots = vec![folder.to_owned()];
    roots.extend(folder.ancestors().find(|above| !above.join("__init__.py").exists()).map(Path::to_owned));
    roots.extend(nearest.into_iter().flat_map(|package| [package.to_owned(), package.join("src")]));
    roots.dedup();

    let mut search = Search { roots, digests: BTreeMap::new(), bytes_left: MAX_BYTES, is_cut_short: false };
    search.follow(script, language);
    // The project's own manifest is that of everything in it. A user's server is the same whichever project is open.
    let is_project = |package: &Path| group.scope == Scope::Project && real(&group.dirs.root).starts_with(package);
    if let Some(package) = nearest.filter(|package| with_package && !is_project(package)) {
        search.add_package(package, language);
        for path in locks.iter().chain([&manifest]).map(|name| package.join(name)).filter(|path| path.is_file()) {
            search.read(&path);
        }
    }
    search.digests.remove(script);
    let named = search.digests.into_iter().map(|(path, digest)| (relative(folder, &path), digest));
    Some(named.chain(search.is_cut_short.then(|| (Launch::FURTHER_FILES.to_owned(), UNREAD.to_owned()))).collect())
}

/// A manifest in the home folder, or above the script's repository, is not the script's.
pub(super) fn nearest_with<'a>(manifest: &str, folder: &'a Path, home: &Path) -> Option<&'a Path> {
    for above in folder.ancestors().take_while(|above| !home.starts_with(above) && !is_installed(above)) {
        if above.join(manifest).is_file() {
            return Some(above);
        } else if above.join(".git").exists() {
            break;
        }
    }
    None
}

pub(super) fn is_installed(folder: &Path) -> bool {
    INSTALLED.iter().any(|name| folder.ends_with(name))
}

impl Search {
    fn follow(&mut self, script: &Path, language: Language) {
        let mut waiting = vec![script.to_owned()];
        while let Some(path) = waiting.pop() {
            let Some((text, folder)) = self.read(&path).zip(path.parent()) else { continue };
            for import in Language::of(&path).unwrap_or(language).imports(&text, folder, &self.roots) {
                let import = real(&import);
                let is_dependency = import.ancestors().any(|above| is_installed(above) && !script.starts_with(above));
                waiting.extend((!is_dependency && !self.digests.contains_key(&import)).then_some(import));
            }
        }
    }

    /// A server can load any file by a name that it computes, so all code in the folders that it uses is added.
    /// The package's other folders, such as the sources of a build, differ between a laptop and CI.
    fn add_package(&mut self, package: &Path, language: Language) {
        let within = self.digests.keys().filter_map(|path| path.parent()?.strip_prefix(package).ok());
        let used: BTreeSet<_> = within.flat_map(Path::ancestors).map(|folder| package.join(folder)).collect();
        let has_code_on_top = self.digests.keys().any(|path| path.parent() == Some(package));
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
            if used.contains(entry.path()) {
                return true;
            } else if name.starts_with('.') || (entry.depth() == 1 && !has_code_on_top) {
                return false;
            }
            let is_other = || {
                OTHER_FOLDERS.split(' ').any(|other| other == name)
                    || is_installed(entry.path())
                    || ["pyvenv.cfg", "conda-meta", ".git"].iter().any(|mark| entry.path().join(mark).exists())
            };
            !entry.file_type().is_dir() || !is_other()
        };
        let entries: Vec<_> = WalkDir::new(package).into_iter().filter_entry(is_wanted).take(MAX_ENTRIES).collect();
        if entries.len() == MAX_ENTRIES {
            self.is_cut_short = true;
            return;
        }
        let paths = entries.into_iter().flatten().map(DirEntry::into_path);
        for path in paths.filter(|path| Language::of(path) == Some(language) && path.is_file()).collect::<BTreeSet<_>>()
        {
            self.read(&path);
        }
    }

    /// Keeps a file's digest. Returns its text, the first time.
    fn read(&mut self, path: &Path) -> Option<String> {
        if self.digests.contains_key(path) {
            return None;
        } else if self.digests.len() >= MAX_FILES {
            self.is_cut_short = true;
            return None;
        }
        let bytes_left = path.metadata().ok().and_then(|file| self.bytes_left.checked_sub(file.len()));
        let Some(bytes) = bytes_left.and_then(|_| files::read_if_present(path).ok()?) else {
            self.digests.insert(path.to_owned(), UNREAD.to_owned());
            return None;
        };
        self.bytes_left = bytes_left.unwrap_or_default();
        let text = str::from_utf8(&bytes).map(body::normalised);
        let digest = Digest::of_bytes(text.as_ref().map_or(&bytes, String::as_bytes));
        self.digests.insert(path.to_owned(), digest.to_string());
        Some(text.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

/// The way from a folder to a file, written alike on every system.
fn relative(folder: &Path, path: &Path) -> String {
    let shared = folder.iter().zip(path).take_while(|(one, other)| one == other).count();
    let down = Vec::from_iter(path.iter().skip(shared).map(|part| part.to_string_lossy()));
    "../".repeat(folder.iter().count() - shared) + &down.join("/")
}

/// Each file of `code`: its script's name, its own name, and where it is.
fn located<'a>(files: &'a Files, code: &'a LocalCode) -> impl Iterator<Item = (&'a str, &'a str, PathBuf)> {
    files.scripts.iter().flat_map(|(script, path)| {
        let folder = real(path).parent().map(Path::to_owned).unwrap_or_default();
        let names = code.get(script).into_iter().flat_map(BTreeMap::keys);
        names.map(move |name| (script.as_str(), name.as_str(), real(&folder.join(name))))
    })
}

/// Lowers the changes that show in a pull request to `info`, and names only the first few files.
pub(super) fn grade(root: &Path, files: &Files, code: &LocalCode, changes: &mut Vec<Change>) {
    let mut paths = BTreeMap::new();
    for (script, name, path) in located(files, code) {
        paths.extend(["edited", "added"].map(|how| (Launch::change_of_file(script, name, how), path.clone())));
    }
    let tracked = LazyCell::new(|| git::tracked_files(root));
    // Each machine makes its own lock file, if git ignores it.
    let is_own_lock = |path: &Path| {
        NODE_LOCKS.iter().chain(&PYTHON_LOCKS).any(|name| path.ends_with(name))
            && path.starts_with(real(root))
            && git::is_ignored(path)
    };
    let mut own: Vec<_> = changes.extract_if(.., |change| paths.contains_key(&change.summary)).collect();
    for change in &mut own {
        if paths.get(&change.summary).is_some_and(|path| tracked.contains(path) || is_own_lock(path)) {
            change.ungraded = Severity::Info;
        }
    }
    own.sort_by_key(|change| Reverse(change.ungraded));
    let further = own.len().saturating_sub(MAX_NAMED);
    if let Some(last) = own.get_mut(MAX_NAMED).filter(|_| further > 1) {
        last.summary = format!("{further} more files were edited or added");
    }
    changes.extend(own.into_iter().take(MAX_NAMED + 1));
}

/// Whether git shows that one of the scripts' files is not as it was in a revision.
pub(super) fn has_changed(group: &ServerGroup, files: &Files, revision: &str) -> bool {
    let changed = LazyCell::new(|| git::changed_files(group.project.root(), revision));
    located(files, &digests(group, files)).any(|(_, _, path)| changed.contains(&path))
}
