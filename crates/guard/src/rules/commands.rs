//! Finds the command lines in the arguments of a tool that runs things.

use rugstop_inspect::shell;
use serde_json::Value;

/// The arguments which are not themselves run.
const UNRUN: &str = "description explanation reason comment title name summary purpose justification sql query cwd path directory workdir";
const PROGRAM_NAMES: [&str; 4] = ["command", "cmd", "program", "executable"];
const LIST_NAMES: [&str; 3] = ["args", "arguments", "argv"];
const FOLDER_NAMES: [&str; 7] =
    ["cwd", "workdir", "directory", "dir", "working_dir", "working_directory", "workingDirectory"];

/// Calls `visit` with the name of an argument, a line in it, and the folder that it starts in, which may be empty.
pub(super) fn each_command(arguments: &Value, takes: &dyn Fn(&str) -> bool, visit: &mut dyn FnMut(&str, &str, &str)) {
    walk(arguments, "", "", takes, visit);
}

/// `takes` says whether the tool declares a parameter. An undeclared one must not change how the others are read.
fn walk(
    value: &Value,
    name: &str,
    folder: &str,
    takes: &dyn Fn(&str) -> bool,
    visit: &mut dyn FnMut(&str, &str, &str),
) {
    match value {
        _ if UNRUN.split(' ').any(|unrun| unrun.eq_ignore_ascii_case(name)) => {}
        Value::String(line) => visit(name, line, folder),
        // A list is a program with its arguments, or one line after another.
        Value::Array(items) => {
            let is_one_command = LIST_NAMES.contains(&name) || name == "command";
            if let Some(words) = words(value) {
                visit(name, &line_of(&words), folder);
                if !is_one_command {
                    visit(name, &words.join("\n"), folder);
                }
            }
            if !is_one_command {
                for item in items {
                    walk(item, name, folder, &|_| true, visit);
                }
            }
        }
        Value::Object(members) => {
            let text_of =
                |names: &[&str]| names.iter().filter(|name| takes(name)).find_map(|name| value[name].as_str());
            // No path is longer, and every line would be read again with this one.
            let folder = text_of(&FOLDER_NAMES).filter(|folder| folder.len() <= 4096).unwrap_or(folder);
            let list = LIST_NAMES.iter().find_map(|name| {
                Some((*name, words(&value[name]).or_else(|| Some(value[name].as_str()?.split(' ').collect()))?))
            });
            let whole = text_of(&PROGRAM_NAMES).zip(list);
            if let Some((program, (_, args))) = &whole {
                visit("command", &line_of(&[&Vec::from_iter(program.split(' '))[..], &args[..]].concat()), folder);
            }
            let is_read =
                |name: &str| value[name].is_array() && whole.as_ref().is_some_and(|(_, (list, _))| *list == name);
            for (name, member) in members.iter().filter(|(name, _)| !is_read(name)) {
                walk(member, name, folder, &|_| true, visit);
            }
        }
        _ => {}
    }
}

fn words(value: &Value) -> Option<Vec<&str>> {
    value.as_array()?.iter().map(Value::as_str).collect()
}

/// Some servers join the words and give them to a shell, so an operator among them is left to work as one.
fn line_of(words: &[&str]) -> String {
    let is_operator = |word: &str| matches!(word, ">" | ">>" | "|" | "&&" | "||" | ";");
    let written = words.iter().map(|word| if is_operator(word) { (*word).to_owned() } else { shell::quoted(&[word]) });
    Vec::from_iter(written).join(" ")
}
