//! Infers from a tool's definition whether it changes files.

use rugstop_contract::text::{is_among, words_of_name};
use rugstop_contract::{Capabilities, Capability};
use serde_json::{Map, Value};

pub(super) const READS: &str = "read get list search find view show open cat head tail stat ls tree grep glob info exists diff log \
    status blame lint check validate stage unstage commit upload attach hash watch index analyze";
const CHANGES: &str = "write overwrite edit editor create append replace insert update set put patch apply save modify fix \
    format restore checkout download export screenshot unzip truncate touch chmod mkdir";
pub(super) const REMOVES: &str = "delete remove rm rmdir unlink trash erase";
pub(super) const MOVES: &str = "move mv rename";
pub(super) const COPIES: &str = "copy cp duplicate backup";
pub(super) const LINKS: &str = "link symlink hardlink ln";
/// Tools about these name a file only to refer to it.
const REFERENCES: &str = "review comment issue ticket task breakpoint email mail message discussion thread";
const TERMINALS: &str = "terminal shell process tmux repl console";

/// What a tool may do to files. Its definition always counts, so settings that relabel a tool cannot hide that.
#[derive(Clone, Debug, Default)]
pub(super) struct FileUse {
    pub(super) name: Words,
    pub(super) changes: bool,
    pub(super) runs_commands: bool,
    /// Its texts go into a file, and are not run.
    pub(super) is_editor: bool,
    /// Its paths are those of a hosted repository or a bucket.
    pub(super) is_hosted: bool,
}

/// The words of a name, in lower case.
#[derive(Clone, Debug, Default)]
pub(super) struct Words(pub(super) Vec<String>);

impl Words {
    pub(super) fn of(name: &str) -> Self {
        Self(words_of_name(name).take(16).collect())
    }

    pub(super) fn contain_any(&self, known: &str) -> bool {
        self.0.iter().any(|word| is_among(known, word))
    }

    pub(super) fn end_in(&self, known: &str) -> bool {
        self.0.last().is_some_and(|word| is_among(known, word))
    }

    pub(super) fn name_a_change(&self) -> bool {
        self.0.iter().any(|word| is_change(word))
    }
}

fn is_change(word: &str) -> bool {
    [CHANGES, REMOVES, MOVES, COPIES, LINKS].iter().any(|verbs| is_among(verbs, word))
}

impl FileUse {
    pub(super) fn of(definition: &Value, labels: &Capabilities) -> Self {
        let (name, labels) =
            (Words::of(definition["name"].as_str().unwrap_or_default()), labels | &Capability::of(definition));
        let declared = definition["inputSchema"]["properties"].as_object().into_iter().flat_map(Map::keys);
        let parameters: Vec<_> = declared.map(|name| Words::of(name)).collect();
        let takes = |known: &str| parameters.iter().any(|name| name.contain_any(known));
        let may_change = labels.contains(&Capability::Write) || labels.contains(&Capability::Delete);
        let changes = match name.0.iter().find(|word| is_change(word) || is_among(READS, word)) {
            _ if name.contain_any("write overwrite replace") => true,
            _ if name.end_in(REFERENCES) || (name.contain_any("git") && name.contain_any("add reset")) => false,
            Some(verb) if is_change(verb) => true,
            Some(_) => may_change && (name.name_a_change() || takes("content contents")),
            None => may_change,
        };
        Self {
            changes,
            runs_commands: labels.contains(&Capability::Execute)
                || (name.contain_any(TERMINALS) && takes("input keys text")),
            is_editor: name.name_a_change() && !name.contain_any(TERMINALS) && takes("path file filename"),
            is_hosted: (takes("owner") && takes("repo")) || (takes("project") && takes("branch")) || takes("bucket"),
            name,
        }
    }
}
