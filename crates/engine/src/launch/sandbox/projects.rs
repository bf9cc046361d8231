//! The projects that a launch starts by a command's name, as `uv run` and `cargo run` do. No script of theirs is pinned.

use std::path::{Path, PathBuf};

use rugstop_clients::BaseDirs;
use rugstop_contract::text::is_among;
use rugstop_inspect::packages::{Tool, calls, program_name};
use rugstop_launch::sandbox::find_program;
use rugstop_store::files::read_text;

use super::env_files::name_of;
use super::runners::{self, BUILDER_MARKS, BUILDERS, nearest};
use super::{program_of, tidy};
use crate::launch::files::Files;
use crate::launch_text::words_of;

pub(super) fn of(files: &Files, dirs: &BaseDirs) -> Vec<PathBuf> {
    let Some(invocation) = &files.invocation else { return Vec::new() };
    let (cwd, mut projects) = (tidy(&dirs.cwd.join(invocation.cwd.clone().unwrap_or_default())), Vec::new());
    for words in [words_of(invocation)].into_iter().chain(runners::lines_in(&files.scripts)) {
        runners::each_command(dirs, &words, &cwd, |command, folder| {
            if let Some(program) = program_of(command) {
                let is_builder = BUILDERS.iter().any(|(names, ..)| is_among(names, &program_name(program.text)));
                projects.extend(is_builder.then(|| nearest(dirs, folder, &BUILDER_MARKS)).flatten());
                projects.extend(find_program(invocation, folder, program.text).and_then(|path| defining(&path)));
            }
            for call in calls(command).iter().filter(|call| call.tool == Tool::Uv) {
                projects.extend(nearest(dirs, &runners::folder_of(dirs, call, folder), &["pyproject.toml"]));
            }
        });
    }
    projects
}

/// The project that defines this command, if the command is in that project's virtual environment.
fn defining(program: &Path) -> Option<PathBuf> {
    let (project, name) = (program.ancestors().nth(3)?, name_of(program));
    let manifest = read_text(&project.join("pyproject.toml")).ok()?;
    let mut settings = manifest.lines().filter_map(|line| line.split_once('='));
    settings.any(|(key, value)| key.trim().trim_matches('"') == name && value.contains(':')).then(|| project.to_owned())
}
