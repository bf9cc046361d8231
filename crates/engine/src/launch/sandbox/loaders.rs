//! Whether a server's code loads an env file. The text is searched and not parsed.

use rugstop_contract::text::{is_among, words_of_name};

use super::sources::Source;
use crate::launch::imports::Language;

const LOADERS: [&str; 6] = ["dotenv", "loadEnvFile", "pydantic_settings", "pydantic-settings", "decouple", "environs"];
/// A longer line is from a minified bundle, where the mark of a comment is more likely in a string.
const MAX_COMMENTED_LINE: usize = 400;

pub(super) fn loads_env_file(source: &Source) -> bool {
    let language = source.language();
    let in_shell = (language == Some(Language::Shell)).then_some(".env");
    let names = Vec::from_iter(LOADERS.into_iter().chain(in_shell).filter(|name| source.text.contains(name)));
    // A manifest or a command line only has to name the library.
    let has_imports = matches!(language, Some(Language::JavaScript | Language::Python));
    let uses = |line: &str, name: &str| {
        line.match_indices(name).any(|(at, _)| {
            !has_imports || line.starts_with("#!") || is_import(&line[..at]) || is_call(&line[at + name.len()..])
        })
    };
    names.iter().any(|name| code_lines(source).any(|line| uses(line, name)))
}

/// Its lines, without comments and without what a manifest lists for a project's developers only.
pub(super) fn code_lines(source: &Source) -> impl Iterator<Item = &str> {
    let is_shell = source.language() == Some(Language::Shell);
    let is_manifest = source.path.extension().is_some_and(|end| end == "toml") || source.path.ends_with("Pipfile");
    let mut is_for_developers = false;
    source.text.lines().map(str::trim).map(move |line| {
        if is_manifest && line.starts_with('[') {
            is_for_developers = words_of_name(line).any(|word| is_among("dev test tests pytest groups", &word));
        }
        if is_for_developers {
            return "";
        }
        if line.starts_with("#!") || line.len() > MAX_COMMENTED_LINE {
            return line;
        }
        if line.starts_with('#') || (!is_shell && ["//", "/*", "* "].iter().any(|mark| line.starts_with(mark))) {
            return "";
        }
        let end = [" # ", " // "].iter().filter_map(|mark| line.find(mark)).min();
        &line[..end.unwrap_or(line.len())]
    })
}

/// By the part of a line before a library's name.
fn is_import(before: &str) -> bool {
    let near = before.char_indices().rev().take(MAX_COMMENTED_LINE).last();
    let before = &before[near.map_or(0, |(at, _)| at)..];
    let statement = before.rsplit([':', ';']).next().unwrap_or_default().trim_start();
    // The name may be the end of a longer one, as in `@dotenvx/dotenvx`.
    let start = before.trim_end_matches(|letter: char| letter.is_ascii_alphanumeric() || "@/-_:".contains(letter));
    let leading = start.strip_suffix(['"', '\'', '`']).unwrap_or_default().trim_end_matches(['(', ' ']);
    statement.starts_with("import ")
        || statement == "from "
        || ["require", "import", "from", "import_module", "__import__"].iter().any(|word| leading.ends_with(word))
}

/// By the part of a line after a library's name. Bundlers write a call as `(0, dotenv.config)()`.
fn is_call(after: &str) -> bool {
    let is_in_name = |letter: &u8| letter.is_ascii_alphanumeric() || b"_.?".contains(letter);
    let rest = &after[after.bytes().take(MAX_COMMENTED_LINE).take_while(is_in_name).count()..];
    rest.starts_with('(') || rest.starts_with(")(")
}
