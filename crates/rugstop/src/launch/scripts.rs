//! The local scripts that a launch runs. Interpreters, installed commands and binaries differ between machines.

use std::io::Read;
use std::path::{Path, PathBuf};

use rugstop_clients::split_command;
use rugstop_contract::{Digest, Invocation, body};
use rugstop_inspect::packages::{Registry, Spec, program_name};
use rugstop_inspect::secrets;
use rugstop_store::files;
use rugstop_store::files::RealPath;

use crate::targets::{Group, Target};
use crate::written::words_of;

const EXTENSIONS: [&str; 19] = [
    "py", "js", "mjs", "cjs", "ts", "mts", "cts", "tsx", "sh", "bash", "zsh", "rb", "php", "pl", "lua", "go", "ps1",
    "cmd", "bat",
];
const INTERPRETERS: [&str; 10] = ["python", "node", "bun", "deno", "sh", "bash", "zsh", "ruby", "php", "perl"];
const RUNNERS: [&str; 7] = ["npx", "npm", "pnpm", "yarn", "uv", "uvx", "pipx"];
/// After these, a script is loaded before the main one.
const PRELOADS: [&str; 5] = ["-r", "--require", "--import", "--loader", "--preload"];

/// Each script, by the name that the lock gives it.
pub(super) fn of(group: &Group, target: &Target) -> Vec<(String, PathBuf)> {
    let (Ok(invocation), Some(launch)) = (&target.invocation, &target.launch) else { return Vec::new() };
    let expanded = words_of(invocation);
    let name = |word: &str| {
        let written = launch.words().zip(&expanded).find(|(_, expanded)| *expanded == word);
        written.map_or_else(|| group.portable().text(word), |(written, _)| written.clone())
    };
    let words = words_of(&split_command(invocation.clone()));
    if Spec::find(&words).is_some_and(|spec| spec.registry == Registry::Image) {
        return Vec::new();
    }
    let mut folder = invocation.cwd.clone().unwrap_or_default();
    let (mut found, mut before, mut follows_interpreter) = (Vec::new(), "", false);
    for (index, word) in words.iter().enumerate() {
        let candidates = match before {
            "--directory" | "--cwd" => {
                folder.push(word);
                Vec::new()
            }
            "-m" => [".py", "/__main__.py"].map(|ending| word.replace('.', "/") + ending).into(),
            _ if secrets::is_shell_flag(before) => word.split([' ', ';', '&', '"', '\'']).map(str::to_owned).collect(),
            _ => vec![word.clone()],
        };
        let is_script = |word: &String| {
            let path = folder.join(word);
            let has_extension =
                path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)));
            path.is_file()
                && match index {
                    0 => {
                        word.contains(['/', '\\'])
                            && !is_tool(word)
                            && (has_extension || is_own_command(&path, &group.places.root))
                    }
                    _ => has_extension || (follows_interpreter && path.extension().is_none()),
                }
        };
        if let Some(script) = candidates.into_iter().find(is_script) {
            found.push((name(&script), folder.join(&script)));
            if !PRELOADS.contains(&before) {
                break;
            }
        }
        follows_interpreter = is_interpreter(word) || (follows_interpreter && word.starts_with('-'));
        before = word;
    }
    found
}

fn is_interpreter(word: &str) -> bool {
    INTERPRETERS.contains(
        &program_name(word).trim_end_matches(|character: char| character.is_ascii_digit() || character == '.'),
    )
}

fn is_tool(word: &str) -> bool {
    is_interpreter(word) || RUNNERS.contains(&program_name(word).as_str())
}

/// A script that someone wrote, and not the stub that an installer makes for each machine.
fn is_own_command(path: &Path, root: &Path) -> bool {
    let is_installed = path.parent().is_some_and(|folder| match folder.file_name().and_then(|name| name.to_str()) {
        Some("bin") => {
            (folder.is_absolute() && !folder.starts_with(root)) || folder.with_file_name("pyvenv.cfg").exists()
        }
        name => matches!(name, Some(".bin" | "shims" | "Scripts")),
    });
    let mut start = [0; 2];
    !is_installed
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"#!"
}

pub(super) fn digest(path: &Path) -> Option<String> {
    let bytes = files::read_if_present(path).ok()??;
    let text = str::from_utf8(&bytes).map(body::normalised);
    Some(Digest::of_bytes(text.as_ref().map_or(&bytes, String::as_bytes)).to_string())
}

pub(super) fn is_tracked(root: &Path, path: &Path) -> bool {
    // A tracked link says nothing about the file that it leads to.
    let Ok(real) = path.real() else { return false };
    // A repository's own settings could name a program to run.
    let args = ["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "--error-unmatch", "--"];
    let args = args.into_iter().map(str::to_owned).chain([real.to_string_lossy().into_owned()]).collect();
    rugstop_wire::output_of(&Invocation {
        program: "git".to_owned(),
        args,
        cwd: Some(root.to_owned()),
        ..Invocation::default()
    })
    .is_some()
}
