//! The names of the files that hold variables, and so secrets.

use std::path::Path;

/// With one of these words in its name, a file is a sample or code.
const HARMLESS_WORDS: &str =
    "example examples sample samples template tmpl tpl dist default defaults schema js mjs cjs ts go md";

/// Whether a file of this name holds variables.
pub fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_named = [".envrc", ".dev.vars"].contains(&name.as_str())
        || name.ends_with(".env")
        || [".env.", ".env-", ".env_", ".dev.vars."].iter().any(|start| name.starts_with(start));
    is_named && !name.split(['.', '-', '_']).any(|word| HARMLESS_WORDS.split(' ').any(|harmless| harmless == word))
}
