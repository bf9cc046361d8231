//! How to start a server, with every variable filled in. It may hold secrets, so it has no `Debug`.

use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Default, PartialEq)]
pub struct Invocation {
    pub program: String,
    pub args: Vec<String>,
    /// Laid over rugstop's own environment. `None` unsets a variable.
    pub env: BTreeMap<String, Option<String>>,
    pub cwd: Option<PathBuf>,
}
