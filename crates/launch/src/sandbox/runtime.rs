//! Finds the files that a program needs in order to run: its interpreter, its libraries and its version manager.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use rugstop_contract::Invocation;
use rugstop_contract::text::is_among;
use rugstop_store::files::{self, RealPath, real};

use super::{RUNTIME_PATHS, variable};

/// The sandbox shows these to every program.
const SYSTEM_PROGRAMS: [&str; 6] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"];
/// What servers commonly start, whatever they are written in.
const HELPERS: [&str; 3] = ["node", "python3", "git"];
/// Folders of the home folder that hold a bit of everything.
const GENERAL_FOLDERS: &str = "Desktop Documents Downloads .local .config .cache .cargo";
/// A version manager's shim looks for these from the working folder upwards.
const VERSION_FILES: &str = ".python-version .node-version .nvmrc .ruby-version .tool-versions mise.toml .mise.toml";
const MAX_PROGRAMS: usize = 200;

/// Where a command's word leads from a folder, by the invocation's `PATH`.
pub fn find_program(invocation: &Invocation, folder: &Path, word: &str) -> Option<PathBuf> {
    let env = [("PATH".to_owned(), variable(invocation, "PATH"))].into();
    let wanted = Invocation { program: word.to_owned(), env, cwd: Some(folder.to_owned()), ..Invocation::default() };
    Some(folder.join(rugstop_wire::command(&wanted).ok()?.get_program()))
}

/// Collects the paths that a program and its children must be able to read.
pub struct Runtime<'a> {
    invocation: &'a Invocation,
    home: PathBuf,
    project: PathBuf,
    /// The home folder and the temporary folder, without links.
    real_home: PathBuf,
    temporary: PathBuf,
    cwd: PathBuf,
    seen: BTreeSet<PathBuf>,
    paths: BTreeSet<PathBuf>,
}

impl<'a> Runtime<'a> {
    /// Starts with the invocation's own program, the usual helpers, and what its variables say of runtimes.
    pub fn of(invocation: &'a Invocation, home: &Path, project: &Path) -> Self {
        let cwd = std::env::current_dir().unwrap_or_default().join(invocation.cwd.clone().unwrap_or_default());
        let (seen, paths) = Default::default();
        let [project, real_home, temporary] = [project, home, &std::env::temp_dir()].map(real);
        let mut runtime = Self { invocation, home: home.to_owned(), project, real_home, temporary, cwd, seen, paths };
        for program in HELPERS.into_iter().chain([invocation.program.as_str()]) {
            runtime.add_program(program);
        }
        for value in RUNTIME_PATHS.split_whitespace().filter_map(|name| variable(invocation, name)) {
            for path in std::env::split_paths(&value).filter(|path| path.is_absolute()) {
                runtime.add_unless_broad(&path);
            }
        }
        runtime
    }

    pub fn into_paths(self) -> BTreeSet<PathBuf> {
        self.paths
    }

    /// Whether a folder holds much besides one program: it is the home folder, the project, or above one of them.
    pub fn is_broad(&self, folder: &Path) -> bool {
        let folder = real(folder);
        let is_general = |name: &Path| is_among(GENERAL_FOLDERS, &name.to_string_lossy()) || name == ".local/share";
        [&self.real_home, &self.project, &self.temporary].iter().any(|inner| inner.starts_with(&folder))
            || folder == Path::new("/tmp")
            || folder.strip_prefix(&self.real_home).is_ok_and(is_general)
    }

    /// Adds a file or a folder, if it exists.
    pub fn add(&mut self, path: &Path) {
        if path.exists() {
            self.paths.insert(path.to_owned());
        }
    }

    /// Where a command's word leads.
    pub fn find(&self, word: &str) -> Option<PathBuf> {
        find_program(self.invocation, &self.cwd, word)
    }

    pub fn add_program(&mut self, word: &str) {
        if let Some(path) = self.find(word) {
            self.add_file(&path);
        }
    }

    /// Every installation that `PATH` leads to, for a server that runs any command.
    pub fn add_all_programs(&mut self) {
        let path = variable(self.invocation, "PATH").unwrap_or_default();
        for folder in std::env::split_paths(&path).filter(|folder| folder.is_absolute() && !is_system(folder)) {
            self.add_installation(&folder.join("any"));
            // Installers such as pipx only put a link there.
            for link in files::paths_in(&folder).filter(|path| path.is_symlink()) {
                if let Some(target) = link.real().ok().filter(|target| !self.has(target)) {
                    self.add_file(&target);
                }
            }
        }
    }

    /// What Node and Python look for in the folders above a script.
    pub fn add_dependencies(&mut self, folder: &Path) {
        for above in folder.ancestors() {
            for name in ["node_modules", "package.json", "tsconfig.json"] {
                self.add(&above.join(name));
            }
        }
    }

    fn has(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.paths.contains(above))
    }

    fn add_unless_broad(&mut self, path: &Path) {
        if !self.is_broad(path) {
            self.add(path);
        }
    }

    /// Follows a program through its links to its interpreter.
    fn add_file(&mut self, path: &Path) {
        if self.seen.len() >= MAX_PROGRAMS || !self.seen.insert(path.to_owned()) {
            return;
        }
        self.add_installation(path);
        let name = path.file_name().unwrap_or_default();
        if name.to_string_lossy().starts_with("python") {
            let user_packages = files::paths_in(&self.home.join(".local/lib"));
            let is_pythons = |path: &PathBuf| path.join("site-packages").is_dir();
            self.paths.extend(user_packages.filter(is_pythons));
        }
        let next = path.with_file_name("").join(path.read_link().unwrap_or_else(|_| name.into()));
        let next = real(next.parent().unwrap_or(&next)).join(next.file_name().unwrap_or_default());
        if next != path {
            // A link may lead through a folder that is a link itself.
            if let Ok(target) = path.read_link()
                && target.is_absolute()
            {
                self.add_installation(&target);
            }
            return self.add_file(&next);
        }
        let mut start = Vec::new();
        drop(File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start)));
        let start = String::from_utf8_lossy(&start);
        let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
        for word in line.split_whitespace().filter(|word| !word.starts_with('-') && !word.contains('=')).take(2) {
            self.add_program(word);
        }
        // A launcher script hands over to the real program.
        let commands = start.lines().filter(|_| line.ends_with("sh"));
        for word in commands.filter_map(|line| line.trim().strip_prefix("exec ")?.split(' ').next()) {
            self.add_program(word.trim_matches(['"', '\'']));
        }
    }

    /// Adds what was installed together with a program.
    fn add_installation(&mut self, program: &Path) {
        let Some(folder) = program.parent().filter(|folder| !is_system(folder)) else { return };
        let prefix = folder.parent().unwrap_or(folder);
        self.add(program);
        if let Some(modules) = folder.ancestors().filter(|above| above.ends_with("node_modules")).last() {
            self.add(modules);
        } else if folder.ends_with("shims") || folder.ends_with(".volta/bin") {
            self.add_version_manager(prefix);
        } else if !["bin", "sbin", "condabin"].iter().any(|name| folder.ends_with(name)) {
            self.add_unless_broad(folder);
        } else if self.is_broad(prefix) {
            for name in ["bin", "lib", "lib64", "libexec", "pyvenv.cfg"] {
                self.add(&prefix.join(name));
            }
            if folder.ends_with(".cargo/bin") {
                self.add(&self.home.join(".rustup"));
            }
        } else {
            self.add(prefix);
        }
        if prefix.join("pyvenv.cfg").is_file() {
            self.add_environment(prefix);
        }
    }

    fn add_version_manager(&mut self, root: &Path) {
        self.add_unless_broad(root);
        self.add(&self.home.join(".config/mise"));
        let folders = Vec::from_iter(self.cwd.ancestors().chain([self.home.as_path()]).map(Path::to_owned));
        for folder in folders {
            VERSION_FILES.split(' ').for_each(|name| self.add(&folder.join(name)));
        }
    }

    /// A virtual environment needs the Python that it was made from, and the sources of its editable installs.
    pub fn add_environment(&mut self, environment: &Path) {
        if !self.seen.insert(environment.to_owned()) {
            return;
        }
        self.add_file(&environment.join("bin/python"));
        let sites = files::paths_in(&environment.join("lib")).map(|version| version.join("site-packages"));
        for path in sites.flat_map(|site| files::paths_in(&site)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".pth") || name.starts_with("__editable__") {
                let text = fs::read_to_string(&path).unwrap_or_default();
                let sources = text.split(['\n', '\r', '\'']).map(Path::new).filter(|source| source.is_absolute());
                // A package that is installed from the project's top folder is all of that folder.
                for source in sources {
                    if !self.is_broad(source) || (real(source) == self.project && !self.home.starts_with(source)) {
                        self.add(source);
                    }
                }
            }
        }
    }
}

fn is_system(folder: &Path) -> bool {
    SYSTEM_PROGRAMS.iter().any(|system| folder == Path::new(system))
}
