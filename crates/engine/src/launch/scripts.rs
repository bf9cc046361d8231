//! The local scripts that a command runs. Interpreters, installed commands and binaries differ between machines.

use std::io::Read;
use std::path::{Path, PathBuf};

use rugstop_contract::{Digest, body};
use rugstop_inspect::packages::{Call, Operand, Role, Tool, Word};
use rugstop_store::files;

const EXTENSIONS: [&str; 20] = [
    "py", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "sh", "bash", "zsh", "rb", "php", "pl", "lua", "go",
    "ps1", "cmd", "bat",
];
/// What Node and its like try after a path.
const NODE_ENDINGS: [&str; 5] = ["", ".js", ".ts", "/index.js", "/index.ts"];

/// A script, by the word that names it. If that word comes to mean another file, the script counts as edited.
#[derive(Clone)]
pub(super) struct Script {
    pub(super) word: String,
    pub(super) path: PathBuf,
}

/// The scripts of one command: the main one, and those that are loaded before it.
pub(super) fn of(command: &[Word], calls: &[Call], folder: &Path, root: &Path) -> Vec<Script> {
    let loaded = |call: &Call| -> Vec<_> {
        call.values_of(Role::Preload).filter_map(|word| first_file(folder, word.text, &NODE_ENDINGS)).collect()
    };
    calls.iter().flat_map(loaded).chain(main_script(command, calls, folder, root)).collect()
}

fn main_script(command: &[Word], calls: &[Call], folder: &Path, root: &Path) -> Option<Script> {
    let program = command.iter().find(|word| !matches!(word.text, "exec" | "env") && !word.text.contains('='))?;
    let (path, is_tool) = (folder.join(program.text), calls.first().is_some_and(|call| call.program == *program));
    if program.text.contains(['/', '\\'])
        && !is_tool
        && path.is_file()
        && (has_extension(program.text) || is_own_command(&path, root))
    {
        return Some(Script { word: program.text.to_owned(), path });
    } else if calls.iter().any(|call| call.takes == Operand::Image) {
        return None;
    }
    let operand = calls.iter().find_map(|call| operand_of(call, folder));
    // A flag that is not known here may have taken the operand as its value.
    let is_certain = |Script { path, .. }: &Script| {
        has_extension(&path.to_string_lossy())
            || path.file_name().is_some_and(|name| !name.to_string_lossy().contains('.'))
    };
    // As in `fastmcp run server.py`.
    let any_other = || {
        let is_value = |word: &Word| calls.iter().flat_map(|call| &call.values).any(|(_, value)| value == word);
        let mut others = command.iter().filter(|word| *word != program && has_extension(word.text) && !is_value(word));
        others.find_map(|word| first_file(folder, word.text, &[""]))
    };
    operand.clone().filter(is_certain).or_else(any_other).or(operand)
}

fn operand_of(call: &Call, folder: &Path) -> Option<Script> {
    if let Some(module) = call.value(Role::Module) {
        let files = [".py", "/__main__.py"].map(|ending| module.text.replace('.', "/") + ending);
        return files.iter().find_map(|file| first_file(folder, file, &[""]));
    }
    let endings: &[&str] = match (call.tool, call.takes) {
        (Tool::Node, Operand::Script) | (Tool::Bun, Operand::Task) => &NODE_ENDINGS,
        (Tool::Python, _) => &["", "/__main__.py"],
        (_, Operand::Script) => &[""],
        _ => return None,
    };
    first_file(folder, call.operand?.text, endings)
}

/// The scripts that the words of a setting name.
pub(super) fn named_in(value: &str, folder: &Path) -> Vec<PathBuf> {
    let words = value.split(|character: char| character.is_whitespace() || "=,\"'".contains(character));
    let paths = words.filter(|word| has_extension(word) || word.starts_with("./"));
    paths.filter_map(|word| first_file(folder, word, &["", ".js"])).map(|script| script.path).collect()
}

fn first_file(folder: &Path, word: &str, endings: &[&str]) -> Option<Script> {
    let path = endings.iter().map(|ending| folder.join(format!("{word}{ending}"))).find(|path| path.is_file())?;
    Some(Script { word: word.to_owned(), path })
}

fn has_extension(word: &str) -> bool {
    Path::new(word).extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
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
