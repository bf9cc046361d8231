//! The ways in which clients refer to a variable.

/// Stands in a pattern for a value that only the client knows.
pub const WILDCARD: char = '\0';

/// One way to write a variable in a config.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    /// `${NAME}` and `${NAME:-default}`
    Braces,
    /// `$NAME`
    Bare,
    /// `${env:NAME}`
    Env,
    /// `${workspaceFolder}` and its like, `${input:id}`, and a leading `~`
    Editor,
    /// `${CLAUDE_PLUGIN_ROOT}` and its like
    Claude,
    /// `${file:path}`
    File,
    /// `${{ secrets.NAME }}`
    Secrets,
    /// `{env:NAME}` and `{file:path}`
    OpenCode,
}

/// What a variable in a config refers to.
#[derive(Clone, Copy)]
pub(crate) enum Reference<'a> {
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    /// One that the client defines, such as the project's folder.
    Place(&'a str),
    Input(&'a str),
    File(&'a str),
}

const EDITOR_PLACES: [&str; 9] = [
    "workspaceFolder",
    "workspaceRoot",
    "workspacePath",
    "workspaceFolderBasename",
    "userHome",
    "pathSeparator",
    "/",
    "cwd",
    "extensionPath",
];
const CLAUDE_PLACES: [&str; 3] = ["CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR"];

/// Replaces each reference by what `value` gives for it. One for which it gives nothing stays as written.
pub(crate) fn expand(text: &str, known: &[Syntax], mut value: impl FnMut(Reference) -> Option<String>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(['$', '{']) {
        expanded += &rest[..start];
        rest = &rest[start..];
        let (reference, length) =
            reference_at(rest, known).map_or((None, 1), |(reference, length)| (Some(reference), length));
        expanded += &reference.and_then(&mut value).unwrap_or_else(|| rest[..length].to_owned());
        rest = &rest[length..];
    }
    expanded + rest
}

fn reference_at<'a>(text: &'a str, known: &[Syntax]) -> Option<(Reference<'a>, usize)> {
    const LONGEST: usize = 4096;
    let text = &text[..text.floor_char_boundary(LONGEST)];
    let knows = |syntax| known.contains(&syntax);
    let variable = |name| Reference::Variable { name, default: None };
    let is_name_character = |character: char| character.is_ascii_alphanumeric() || character == '_';
    if let Some((inside, _)) = text.strip_prefix("${{").and_then(|rest| rest.split_once("}}")) {
        let name = inside.trim().strip_prefix("secrets.").filter(|_| knows(Syntax::Secrets))?;
        return Some((variable(name), inside.len() + 5));
    }
    let Some(open) = text.strip_prefix("${").or(text.strip_prefix('{')) else {
        let name = text[1..].split(|character| !is_name_character(character)).next()?;
        let is_name = name.starts_with(|character: char| !character.is_ascii_digit());
        return (knows(Syntax::Bare) && is_name).then_some((variable(name), name.len() + 1));
    };
    let (inside, _) = open.split_once('}')?;
    let (has_dollar, length) = (text.starts_with('$'), text.len() - open.len() + inside.len() + 1);
    let takes = |syntax| knows(if has_dollar { syntax } else { Syntax::OpenCode });
    let reference = match inside.split_once(':') {
        Some(("env", name)) if takes(Syntax::Env) => variable(name),
        Some(("file", path)) if takes(Syntax::File) => Reference::File(path),
        _ if !has_dollar => return None,
        Some(("input", id)) if knows(Syntax::Editor) => Reference::Input(id),
        None if knows(Syntax::Editor) && EDITOR_PLACES.contains(&inside) => Reference::Place(inside),
        None if knows(Syntax::Claude) && CLAUDE_PLACES.contains(&inside) => Reference::Place(inside),
        None if knows(Syntax::Claude) && inside.starts_with("user_config.") => Reference::Input(inside),
        _ if !knows(Syntax::Braces) => return None,
        Some((name, rest)) => Reference::Variable { name, default: Some(rest.strip_prefix('-')?) },
        None => variable(Some(inside).filter(|name| name.chars().all(is_name_character))?),
    };
    Some((reference, length))
}

/// A pattern for what a word can expand to in any client, with [`WILDCARD`] for each unknown value. With
/// `trusts_environment`, variables are read from this process, although a client may not have passed them all on.
pub fn pattern_of(word: &str, trusts_environment: bool) -> String {
    use Syntax::{Bare, Braces, Claude, Editor, Env, File, OpenCode, Secrets};
    expand(word, &[Braces, Bare, Env, Editor, Claude, File, Secrets, OpenCode], |reference| match reference {
        Reference::Variable { name, default } if trusts_environment => {
            let value = std::env::var(name).ok().filter(|value| !value.is_empty());
            Some(value.unwrap_or_else(|| default.unwrap_or_default().to_owned()))
        }
        _ => Some(WILDCARD.into()),
    })
}
