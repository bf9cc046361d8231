//! What a runner needs that is started itself, since no locked code takes its place. Its cache is in the private home.

use std::fs;
use std::path::{Path, PathBuf};

use rugstop_clients::BaseDirs;
use rugstop_contract::text::{is_among, words_of_name};
use rugstop_inspect::packages::{Call, Operand, Role, Tool, Word, calls, commands, program_name};
use rugstop_inspect::secrets;
use rugstop_launch::sandbox::{Runtime, hosts_of_urls, inherited};

use super::named::{Entry, path_from};
use super::{Reach, program_of};
use crate::launch::files::Files;

const GITHUB: &str = "github.com codeload.github.com *.githubusercontent.com";
const NODE_HOSTS: &str = "registry.npmjs.org registry.yarnpkg.com jsr.io npm.jsr.io deno.land";
const NODE_SETTINGS: &str = ".npmrc .yarnrc.yml .bunfig.toml bunfig.toml .config/pnpm/rc";
const PYTHON_HOSTS: &str = "pypi.org files.pythonhosted.org releases.astral.sh";
const PYTHON_SETTINGS: &str = "uv.toml .config/uv/uv.toml .config/pip/pip.conf .pip/pip.conf";
const SETTING_PREFIXES: [&str; 8] = ["NPM_CONFIG_", "PNPM_CONFIG_", "YARN_", "BUN_", "DENO_", "UV_", "PIP_", "PIPX_"];

/// Programs that build the project which they are started in: their names, their hosts, and their folders at home.
pub(super) const BUILDERS: [(&str, &str, &str); 6] = [
    ("poetry pdm hatch pipenv", PYTHON_HOSTS, ".cache/pypoetry/virtualenvs .local/share/virtualenvs"),
    ("cargo", "index.crates.io static.crates.io", ".rustup"),
    ("go", "proxy.golang.org sum.golang.org storage.googleapis.com", ""),
    ("dotnet dnx", "api.nuget.org", ""),
    ("bundle", "rubygems.org index.rubygems.org", ".gem .local/share/gem"),
    ("mvn mvnw gradle gradlew jbang", "repo.maven.apache.org repo1.maven.org *.gradle.org", ""),
];

pub(super) const BUILDER_MARKS: [&str; 7] =
    ["pyproject.toml", "Pipfile", "Cargo.toml", "go.mod", "Gemfile", "pom.xml", "gradlew"];

/// Whether a variable is a setting of a package manager.
pub(super) fn is_setting(name: &str) -> bool {
    SETTING_PREFIXES.iter().any(|prefix| name.to_ascii_uppercase().starts_with(prefix))
}

pub(super) fn add(entry: &Entry, files: &Files, reach: &mut Reach, runtime: &mut Runtime) {
    let mut runners = Runners { entry, reach, runtime };
    if !entry.is_locked {
        runners.add_line(&entry.words, &entry.cwd);
    }
    for words in lines_in(&files.scripts) {
        runners.add_line(&words, &entry.cwd);
    }
}

/// Each shell script as a command line. It often only sets variables, and then starts a runner.
pub(super) fn lines_in(scripts: &[(String, PathBuf)]) -> impl Iterator<Item = Vec<String>> {
    scripts.iter().filter_map(|(_, script)| {
        let is_small = script.metadata().is_ok_and(|file| file.len() < 16_384);
        let text = is_small.then(|| fs::read_to_string(script).ok()).flatten()?;
        let is_shell = text.lines().next().is_some_and(|first| first.starts_with("#!") && first.ends_with("sh"));
        let is_bare = script.extension().is_none() && !text.starts_with("#!");
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with('#')));
        (is_shell || is_bare || script.extension().is_some_and(|extension| extension == "sh"))
            .then(|| vec!["sh".to_owned(), "-c".to_owned(), lines.join("\n")])
    })
}

/// Visits each command of a line with the folder that it runs in.
pub(super) fn each_command(dirs: &BaseDirs, words: &[String], start: &Path, mut visit: impl FnMut(&[Word], &Path)) {
    let mut folder = start.to_owned();
    for command in commands(words) {
        if let [first, next] = command[..]
            && first.text == "cd"
        {
            folder = path_from(dirs, &folder, next.text);
        }
        visit(&command, &folder);
    }
}

/// Where a runner looks for its project.
pub(super) fn folder_of(dirs: &BaseDirs, call: &Call, start: &Path) -> PathBuf {
    path_from(dirs, start, call.value(Role::Project).or(call.value(Role::Folder)).map_or(".", |word| word.text))
}

pub(super) fn nearest(dirs: &BaseDirs, folder: &Path, marks: &[&str]) -> Option<PathBuf> {
    let mut above = folder.ancestors().take_while(|above| !dirs.home.starts_with(above));
    above.find(|above| marks.iter().any(|mark| above.join(mark).is_file())).map(Path::to_owned)
}

struct Runners<'a, 'b> {
    entry: &'a Entry<'a>,
    reach: &'a mut Reach,
    runtime: &'a mut Runtime<'b>,
}

impl Runners<'_, '_> {
    fn add_line(&mut self, words: &[String], start: &Path) {
        let dirs = self.entry.dirs;
        each_command(dirs, words, start, |command, folder| {
            if let Some(program) = program_of(command) {
                self.runtime.add_program(program.text);
                self.add_builder(program, folder);
            }
            for call in calls(command) {
                self.add_call(&call, &folder_of(dirs, &call, folder));
            }
        });
    }

    fn add_builder(&mut self, program: Word, folder: &Path) {
        let name = program_name(program.text);
        let Some((_, hosts, at_home)) = BUILDERS.iter().find(|(names, ..)| is_among(names, &name)) else { return };
        self.add_hosts(hosts);
        at_home.split_whitespace().for_each(|name| self.runtime.add(&self.entry.dirs.home.join(name)));
        self.reach.write.extend(nearest(self.entry.dirs, folder, &BUILDER_MARKS));
    }

    fn add_call(&mut self, call: &Call, folder: &Path) {
        match call.tool {
            Tool::Npm | Tool::Pnpm | Tool::Yarn | Tool::Bun | Tool::Deno => {
                self.runtime.add_dependencies(folder);
                self.runtime.add(&self.entry.dirs.home.join(".cache/node/corepack"));
                self.add_settings(NODE_SETTINGS, folder);
                self.reach.settings.insert("npm_config_update_notifier".to_owned(), "false".to_owned());
                if call.takes == Operand::Package || matches!(call.tool, Tool::Bun | Tool::Deno) {
                    self.add_hosts(NODE_HOSTS);
                }
                // A task can run any file of its package.
                let is_file = call.operand.is_some_and(|word| folder.join(word.text).is_file());
                if call.takes != Operand::Package && !is_file {
                    self.reach.read.extend(nearest(
                        self.entry.dirs,
                        folder,
                        &["package.json", "deno.json", "deno.jsonc"],
                    ));
                }
                for name in ["deno.json", "deno.jsonc", "deno.lock"] {
                    self.runtime.add(&folder.join(name));
                }
            }
            Tool::Uv | Tool::UvTool | Tool::Pipx => {
                self.runtime.add_program("uv");
                self.runtime.add(&self.entry.dirs.home.join(".local/share/uv/python"));
                self.add_settings(PYTHON_SETTINGS, folder);
                self.add_hosts(PYTHON_HOSTS);
                if call.tool == Tool::Uv {
                    self.add_uv_project(folder);
                }
            }
            _ => return,
        }
        let sources = call.values.iter().filter(|(role, _)| matches!(role, Role::Package | Role::With));
        for source in sources.map(|(_, word)| *word).chain(call.operand.filter(|_| call.takes == Operand::Package)) {
            self.add_source(source.text, folder);
        }
    }

    /// A package from a folder, an address or a repository.
    fn add_source(&mut self, spec: &str, folder: &Path) {
        let place = spec.trim_start_matches("git+").trim_start_matches("file:").trim_start_matches("//");
        self.reach.hosts.extend(hosts_of_urls(spec));
        if place.starts_with(['.', '/', '~']) {
            // A build writes beside its sources.
            let path = self.entry.path(folder, place.split(['#', '@']).next().unwrap_or(place));
            self.reach.write.insert(path);
        } else if spec.contains("github") || (spec.contains('/') && !spec.contains(['@', ':'])) {
            self.add_hosts(GITHUB);
        }
    }

    /// `uv run` keeps its project's environment in step with the project.
    fn add_uv_project(&mut self, folder: &Path) {
        let Some(project) = nearest(self.entry.dirs, folder, &["pyproject.toml"]) else { return };
        let environment = project.join(".venv");
        self.runtime.add_environment(&environment);
        if environment.is_dir() {
            self.reach.write.extend([environment, project.join("uv.lock")]);
            self.reach.read.insert(project);
        } else {
            self.reach.write.insert(project);
        }
    }

    fn add_hosts(&mut self, hosts: &str) {
        self.reach
            .hosts
            .extend(hosts.split_whitespace().filter_map(|host| host.parse::<rugstop_sandbox::HostRule>().ok()));
    }

    /// The server gets what its runner gets, so a file or a variable with a credential takes a grant.
    fn add_settings(&mut self, names: &str, folder: &Path) {
        let paths = [&self.entry.dirs.home, folder].map(|base| names.split(' ').map(move |name| base.join(name)));
        for path in paths.into_iter().flatten().filter(|path| path.is_file() && !path.is_symlink()) {
            let text = fs::read_to_string(&path).unwrap_or_default();
            for line in text.lines().filter(|line| !line.contains("proxy") && !line.starts_with(['#', ';'])) {
                self.reach.hosts.extend(hosts_of_urls(line));
            }
            let lower = text.to_lowercase();
            if secrets::redact(&text) == text && !["_auth", "token", "password"].iter().any(|word| lower.contains(word))
            {
                self.reach.settings.remove("npm_config_registry");
                self.reach.exempt.insert(path.clone());
                self.reach.read.insert(path);
                continue;
            }
            let settings = text.lines().filter_map(|line| line.split_once('='));
            for (key, url) in settings.map(|(key, value)| (key.trim(), value.trim())) {
                if key.ends_with("registry") && secrets::redact(url) == url {
                    self.reach.settings.insert(format!("npm_config_{key}"), url.to_owned());
                }
            }
        }
        for (name, value) in inherited().filter(|(name, _)| is_setting(name)) {
            let is_place = words_of_name(&name).any(|word| is_among("cache dir prefix home install proxy", &word));
            if !is_place && secrets::redact_setting(&name, &value) == value {
                self.reach.hosts.extend(hosts_of_urls(&value));
                self.reach.variables.insert(name);
            }
        }
    }
}
