//! A server's own code: where it lies, and which hosts and variables it names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rugstop_clients::split_command;
use rugstop_contract::text::{is_among, words_of_name};
use rugstop_inspect::code::{self, Content, File};
use rugstop_inspect::packages::{Operand, Role, Spec, Tool, Word, calls, commands};
use rugstop_inspect::secrets::is_secret_name;
use rugstop_launch::packages::Installed;
use rugstop_launch::sandbox::{Runtime, inherited, is_harmless};
use rugstop_sandbox::HostRule;
use rugstop_store::files::{paths_in, real};
use walkdir::WalkDir;

use super::named::Entry;
use super::sources::Source;
use super::{Reach, Start, data, env_files, program_of, project_of};
use crate::launch::files::Files;
use crate::launch::imports::Language;
use crate::launch::{local_code, scripts};
use crate::launch_text::words_of;
use crate::targets::ServerGroup;

const MAX_FILES: usize = 2000;
const MAX_FILE_BYTES: u64 = 32 << 20;
/// More than a person would read in a review.
const MAX_HOSTS: usize = 30;
/// Words that many packages have in their names.
const COMMON_WORDS: &str = "mcp server servers modelcontextprotocol sdk api client core tools tool node python cli";
/// A secret with such a first word is for whichever program asks for it.
const GENERAL_SECRETS: &str = "api access auth bearer client mcp password secret token";
/// Variables that start like this describe the user's session.
const OF_SESSION: &str = "_ pwd oldpwd shlvl xdg ssh gpg dbus display wayland xauthority tmp tmpdir temp rugstop";

/// Adds the entry's programs and scripts, with what those load. Returns the code that is not in rugstop's store.
pub(super) fn add(
    start: &Start,
    files: &Files,
    entry: &Entry,
    reach: &mut Reach,
    runtime: &mut Runtime,
) -> Vec<Source> {
    let (mut scripts, mut sources) = (Vec::from_iter(files.scripts.iter().map(|(_, path)| path.clone())), Vec::new());
    let mut add_script = |path: PathBuf| {
        if path.is_file() && !scripts.iter().any(|script| real(script) == real(&path)) {
            scripts.push(path);
        }
    };
    for command in commands(&entry.words) {
        let known = calls(&command);
        let own_path = command.iter().find_map(|word| word.text.strip_prefix("PATH="));
        for word in program_of(&command).into_iter().chain(known.iter().map(|call| call.program)) {
            runtime.add_program(word.text);
            // As in `env PATH=/opt/tools/bin server`.
            for folder in own_path.into_iter().flat_map(std::env::split_paths).filter(|folder| folder.is_absolute()) {
                runtime.add_program(&folder.join(word.text).to_string_lossy());
            }
        }
        // As in `sh -c 'exec "$@"' sh python server.py`, where only the first of them is pinned.
        for word in known.iter().filter(|call| call.takes != Operand::Package).filter_map(|call| call.operand) {
            runtime.add_program(word.text);
            add_script(entry.path(&entry.cwd, word.text));
        }
        if known.iter().any(|call| call.tool == Tool::Node) {
            runtime.add_dependencies(&entry.cwd);
        }
        let Some(program) = installed_command(&command, entry, runtime) else { continue };
        let module = known.iter().find_map(|call| call.value(Role::Module)).map(|word| word.text);
        let is_linked = program.is_symlink() && !real(&program).ancestors().any(local_code::is_installed);
        if is_linked && known.iter().all(|call| call.takes == Operand::Package) && is_for_node(&program) {
            runtime.add_program(&program.to_string_lossy());
            add_script(real(&program));
        } else if let Some(package) = package_of(&program, module).filter(|package| package.is_dir()) {
            runtime.add_program(&program.to_string_lossy());
            let package = real(&package);
            let in_python = paths_in(&package).filter(|path| path.extension().is_some_and(|end| end == "py"));
            let main = Some(real(&program)).filter(|main| main.starts_with(&package));
            let own = Source::of_installed(main.into_iter().chain(BTreeSet::from_iter(in_python)));
            data::add(&own, &package, reach);
            sources.extend(own);
        }
    }
    // What npm's `node-options` load.
    let options = entry.invocation.env.get("NODE_OPTIONS").cloned().flatten().unwrap_or_default();
    scripts::named_in(&options, &entry.cwd).into_iter().for_each(add_script);
    for script in &scripts {
        sources.extend(add_script_files(start.group, script, reach, runtime));
    }
    if let Some(installed) = start.installed {
        let own = Source::of_installed([installed.program.clone()]);
        let mut data = data::add(&own, &real(&installed.folder), reach);
        data.extend(installed.data_files());
        reach.write.extend(installed.data_files());
        reach.exempt.extend(data);
    }
    if entry.words.iter().any(|word| word.contains("playwright") || word.contains("puppeteer")) {
        // The profiles beside the browsers hold cookies.
        let is_browser = |path: &PathBuf| !path.file_name().unwrap_or_default().to_string_lossy().contains("mcp");
        for cache in [".cache/ms-playwright", ".cache/puppeteer"] {
            paths_in(&start.group.dirs.home.join(cache)).filter(is_browser).for_each(|browser| runtime.add(&browser));
        }
    }
    sources
}

/// The program that a command starts, or the one that its runner finds installed already.
fn installed_command(command: &[Word], entry: &Entry, runtime: &Runtime) -> Option<PathBuf> {
    let Some(runner) = calls(command).into_iter().find(|call| call.takes == Operand::Package) else {
        return runtime.find(program_of(command)?.text);
    };
    let is_for_node = !matches!(runner.tool, Tool::UvTool | Tool::Pipx);
    let name = runner.operand.filter(|_| is_for_node && !entry.is_locked)?.text.rsplit('/').next()?;
    let mut in_project = entry.cwd.ancestors().map(|above| above.join("node_modules/.bin").join(name));
    in_project.find(|program| program.is_file()).or_else(|| runtime.find(name))
}

fn is_for_node(program: &Path) -> bool {
    Source::of_script(&[real(program)]).iter().any(|source| source.language() == Some(Language::JavaScript))
}

fn add_script_files(group: &ServerGroup, written: &Path, reach: &mut Reach, runtime: &mut Runtime) -> Vec<Source> {
    let (script, home) = (real(written), real(&group.dirs.home));
    let Some(folder) = script.parent() else { return Vec::new() };
    runtime.add(&super::tidy(written));
    runtime.add_dependencies(folder);
    let packages = ["package.json", "pyproject.toml"].map(|name| local_code::nearest_with(name, folder, &home));
    let own = packages.into_iter().flatten().chain([folder]).find(|own| !runtime.is_broad(own));
    let files = local_code::files_of(group, &script);
    // A script at the top of the project does not make the project its own.
    for file in &files {
        let whole = own.filter(|own| file.starts_with(own));
        let beside = || file.parent().filter(|folder| !runtime.is_broad(folder));
        runtime.add(whole.or_else(beside).unwrap_or(file));
    }
    let (sources, package) = (Source::of_script(&files), packages.into_iter().flatten().next().unwrap_or(folder));
    data::add(&sources, package, reach);
    let project = project_of(&group.dirs).map(real).filter(|root| folder.starts_with(root));
    // A package that someone else wrote is not the project's, even if it is installed there.
    let top = project.as_deref().filter(|_| !folder.ancestors().any(local_code::is_installed)).unwrap_or(package);
    for above in folder.ancestors().take_while(|above| above.starts_with(top)) {
        reach.env_files.extend(env_files::loaded_by(&sources, above));
    }
    sources
}

/// The code that a server's author wrote, without the dependencies that are not named after it.
#[derive(Clone)]
pub(super) enum OwnCode {
    Package(Box<Installed>),
    Files(Vec<PathBuf>),
}

impl OwnCode {
    pub(super) fn of(Start { group, target, installed }: &Start, files: &Files) -> Self {
        if let Some(installed) = *installed {
            return Self::Package(Box::new(installed.clone()));
        } else if !files.scripts.is_empty() {
            let scripts = files.scripts.iter().flat_map(|(_, script)| local_code::used_by(group, &real(script)));
            return Self::Files(scripts.collect());
        }
        let invocation = split_command(target.invocation.clone().unwrap_or_default());
        let (words, runtime) = (words_of(&invocation), Runtime::of(&invocation, &group.dirs.home, &group.dirs.root));
        let in_project = Spec::find(&words).map(|spec| group.dirs.root.join("node_modules").join(spec.name));
        let mut places = Vec::from_iter(in_project);
        for command in commands(&words) {
            let module = calls(&command).iter().find_map(|call| call.value(Role::Module));
            let program = program_of(&command).and_then(|word| runtime.find(word.text));
            places.extend(program.and_then(|program| package_of(&program, module.map(|word| word.text))));
        }
        let is_own = |entry: &walkdir::DirEntry| entry.depth() == 0 || entry.file_name() != "node_modules";
        let all = places.iter().flat_map(|place| WalkDir::new(place).into_iter().filter_entry(is_own)).flatten();
        Self::Files(
            all.filter(|entry| entry.file_type().is_file()).take(MAX_FILES).map(|one| one.into_path()).collect(),
        )
    }

    /// The files of each package.
    fn read(&self) -> Vec<Vec<File>> {
        match self {
            Self::Package(installed) => {
                let own = installed.record.package().name;
                let words = telling_words(&own);
                let is_own = |name: &str| name == own || !telling_words(name).is_disjoint(&words);
                crate::code::files_of(installed, is_own).unwrap_or_default()
            }
            Self::Files(paths) => {
                let read = |path: &PathBuf| {
                    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
                    // The folders above it must not make it look like a test or an example.
                    let name = path.file_name()?.to_string_lossy().into_owned();
                    Some(File { path: name, content: Content::Bytes(fs::read(path).ok()?) })
                };
                vec![paths.iter().filter_map(read).collect()]
            }
        }
    }

    /// The public hosts that it names. A service on this machine or a private network takes a grant.
    pub(super) fn hosts(&self) -> BTreeSet<String> {
        let mut hosts = Vec::from_iter(self.read().iter().flat_map(|files| code::hosts(files)));
        hosts.retain(|host| host.parse::<HostRule>().is_ok_and(|rule| !rule.is_local()));
        hosts.sort_by_key(|host| !host.contains("api"));
        hosts.into_iter().take(MAX_HOSTS).collect()
    }

    /// For a command that has no entry to name its variables: those of the user's that its code names. A secret must
    /// also be named after the server, so that code cannot ask for the key of another service.
    pub(super) fn variables(&self, server: &str, words: &[String]) -> Vec<String> {
        let line = format!("{server} {}", words.join(" ")).to_lowercase();
        let may_pass = |name: &String| {
            let first = words_of_name(name).next().unwrap_or_else(|| "_".to_owned());
            let is_for_it = is_among(GENERAL_SECRETS, &first) || line.contains(&first);
            !is_harmless(name) && !is_among(OF_SESSION, &first) && (is_for_it || !is_secret_name(name))
        };
        let mut names = BTreeSet::from_iter(inherited().map(|(name, _)| name).filter(may_pass));
        let mut found = Vec::new();
        for file in self.read().into_iter().flatten() {
            let Content::Bytes(bytes) = file.content else { continue };
            // A compiler puts a program's strings one after the other.
            let (is_binary, text) = (bytes.starts_with(b"\x7fELF"), String::from_utf8_lossy(&bytes));
            let is_in_word = |letter: char| !is_binary && (letter.is_ascii_alphanumeric() || letter == '_');
            let is_named = |name: &String| {
                let mut places =
                    text.match_indices(name.as_str()).map(|(at, _)| (&text[..at], &text[at + name.len()..]));
                places.any(|(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word))
            };
            found.extend(names.extract_if(.., is_named));
        }
        found
    }
}

fn telling_words(package: &str) -> BTreeSet<String> {
    let words = package.split(|letter: char| !letter.is_ascii_alphanumeric()).map(str::to_ascii_lowercase);
    words.filter(|word| word.len() > 2 && !is_among(COMMON_WORDS, word)).collect()
}

/// The package behind an installed command or a Python module, or else the program itself.
fn package_of(program: &Path, module: Option<&str>) -> Option<PathBuf> {
    let file = real(program);
    if file.iter().any(|part| part == "node_modules") {
        // npx lies in a package too, but that is npm's and not the server's.
        let words = [program.to_string_lossy().into_owned()];
        let is_runner = commands(&words).iter().any(|command| !calls(command).is_empty());
        return file.ancestors().find(|above| !is_runner && above.join("package.json").is_file()).map(Path::to_owned);
    }
    let is_small = file.metadata().is_ok_and(|found| found.len() < 4096);
    let stub = is_small.then(|| fs::read_to_string(&file).ok()).flatten().unwrap_or_default();
    let imported = stub.lines().filter_map(|line| line.strip_prefix("from ")?.split(' ').next()).next_back();
    let Some(name) = module.or(imported).and_then(|module| module.split('.').next()) else {
        let words = [program.to_string_lossy().into_owned()];
        let is_interpreter = commands(&words).iter().any(|command| !calls(command).is_empty());
        return (!is_interpreter).then_some(file);
    };
    let prefixes = [program, &file].into_iter().filter_map(|path| path.ancestors().nth(2));
    let sites = prefixes.flat_map(|prefix| paths_in(&prefix.join("lib"))).map(|lib| lib.join("site-packages"));
    sites.flat_map(|site| [site.join(name), site.join(format!("{name}.py"))]).find(|path| path.exists())
}
