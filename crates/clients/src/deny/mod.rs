//! Rules in a client's own settings that keep its agent from approving for itself.

mod settings;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rugstop_contract::{APPROVING_COMMANDS, ApprovingCommand};
use settings::{List, Patterns};

use crate::{Client, Config, Places, Scope};

/// Denied beside the approving commands, since they change settings or use the user's key.
const OTHER_COMMANDS: [&str; 3] = ["config set", "config unset", "receipts sign"];
/// Every release has denied these, so a file that has them all has rules that rugstop wrote.
const SIGNATURE: [&str; 9] =
    ["approve", "sign", "receipts sign", "events trim", "import", "unpin", "unwrap", "config set", "config unset"];
/// The first release denied these too, which kept an agent from setting up a new project.
const FORMER_COMMANDS: [&str; 2] = ["scan", "init"];
const FILES: [&str; 2] = ["rugstop.lock", "rugstop.toml"];
/// In the home folder.
const FOLDERS: [&str; 2] = [".config/rugstop", ".local/state/rugstop"];

/// Starts a file that holds nothing but rugstop's rules.
const HEADING: &str = "# Written by `rugstop init`. `rugstop unwrap` removes this file.\n";
const REASON: &str = "Only the user may change what rugstop has approved. Ask them to do this in their own terminal.";

fn commands() -> Vec<String> {
    let words = |command: &ApprovingCommand| match command.only_with {
        Some(flag) => format!("{} --{flag}", command.words),
        None => command.words.to_owned(),
    };
    APPROVING_COMMANDS.iter().map(words).chain(OTHER_COMMANDS.map(str::to_owned)).collect()
}

/// How a client takes its rules.
enum Form {
    List(List),
    Patterns(Patterns),
    /// A file of rugstop's own, with the text that this gives for a set of rules.
    File(fn(&[String]) -> String),
}

/// One place where a client takes rules. The first for a client is the one that is written.
struct Kind {
    client: &'static str,
    /// For a project's servers and for the user's. Without them, the rules go into the client's config.
    files: Option<[&'static str; 2]>,
    form: Form,
    /// The client does not obey rules there, so `init` removes those of an earlier release.
    is_retired: bool,
}

const CLAUDE_CODE: Form = Form::List(List {
    key: ["permissions", "deny"],
    command: "Bash(rugstop {}:*)",
    file: Some("Edit({})"),
    sibling: None,
});

static KINDS: [Kind; 7] = [
    Kind {
        client: "claude-code",
        files: Some(["./.claude/settings.json", "$CLAUDE_CONFIG_DIR|~/.claude|/settings.json"]),
        form: CLAUDE_CODE,
        is_retired: false,
    },
    // Where the first release wrote them, whatever the variable said.
    Kind {
        client: "claude-code",
        files: Some(["./.claude/settings.json", "~/.claude/settings.json"]),
        form: CLAUDE_CODE,
        is_retired: false,
    },
    Kind {
        client: "cursor",
        files: Some(["./.cursor/cli.json", CURSOR_SETTINGS]),
        form: Form::List(List {
            key: ["permissions", "deny"],
            command: "Shell(rugstop:{}*)",
            file: Some("Write({})"),
            sibling: Some("allow"),
        }),
        is_retired: false,
    },
    // It obeys no policy in a project.
    Kind {
        client: "gemini-cli",
        files: Some(["$GEMINI_CLI_HOME|~|/.gemini/policies/rugstop.toml"; 2]),
        form: Form::File(gemini_policy),
        is_retired: false,
    },
    Kind {
        client: "gemini-cli",
        files: Some(["./.gemini/settings.json", "~/.gemini/settings.json"]),
        form: Form::List(List {
            key: ["tools", "exclude"],
            command: "run_shell_command(rugstop {})",
            file: None,
            sibling: None,
        }),
        is_retired: true,
    },
    Kind {
        client: "codex-cli",
        files: Some(["./.codex/rules/rugstop.rules", "$CODEX_HOME|~/.codex|/rules/rugstop.rules"]),
        form: Form::File(codex_rules),
        is_retired: false,
    },
    Kind { client: "opencode", files: None, form: Form::Patterns(Patterns), is_retired: false },
];

const CURSOR_SETTINGS: &str = "~/.cursor/cli-config.json";

fn gemini_policy(commands: &[String]) -> String {
    let prefixes: String = commands.iter().map(|command| format!("  \"{command}\",\n")).collect();
    // The pattern sees the arguments as JSON, where a backslash is doubled. Gemini CLI drops a rule whose pattern has
    // one quantifier inside another.
    let pattern = |path: &str| path.replace('.', r"\.").replace('/', r"[/\\]+");
    let files = FILES.map(|file| pattern(file) + "\"").into_iter();
    let paths = Vec::from_iter(files.chain(FOLDERS.map(|folder| pattern(&format!("{folder}/"))))).join("|");
    let verdict = format!("decision = \"deny\"\npriority = 999\ndenyMessage = \"{REASON}\"\n");
    format!(
        "\n[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = [\n{prefixes}]\n{verdict}\n\
         [[rule]]\ntoolName = [\"write_file\", \"replace\"]\n\
         argsPattern = '\"file_path\":\"(?:|[^\"]*[/\\\\])(?:{paths})'\n{verdict}"
    )
}

fn codex_rules(commands: &[String]) -> String {
    let rule = |command: &String| {
        let words = command.replace(' ', "\", \"");
        format!("prefix_rule(pattern = [\"{words}\"], decision = \"forbidden\", justification = REASON)\n")
    };
    format!("\nREASON = \"{REASON}\"\n\n{}", String::from_iter(commands.iter().map(rule)))
}

/// One file in which a client takes deny rules.
#[derive(Clone)]
pub struct DenyRules {
    pub path: PathBuf,
    kind: &'static Kind,
}

impl DenyRules {
    /// Where the client of this config obeys them.
    pub fn of(config: &Config) -> Option<Self> {
        let kind = KINDS.iter().find(|kind| kind.client == config.client.id && !kind.is_retired)?;
        // Only Cursor's command line has rules, and it makes this file itself.
        let is_in_use = kind.client != "cursor" || config.places.path(CURSOR_SETTINGS).exists();
        let in_config = (!config.is_managed()).then(|| config.path.clone());
        let path = kind.place(&config.places, config.scope).or(in_config).filter(|_| is_in_use)?;
        Some(Self { path, kind })
    }

    /// The files outside its configs in which any release may have written rules for a client.
    pub fn all(client: &Client, places: &Places, scope: Scope) -> Vec<Self> {
        let kinds = KINDS.iter().filter(|kind| kind.client == client.id);
        kinds.filter_map(|kind| Some(Self { path: kind.place(places, scope)?, kind })).collect()
    }

    /// The id of the client that they are for.
    pub fn client(&self) -> &'static str {
        self.kind.client
    }

    /// Whether the client ignores rules in this place.
    pub fn is_retired(&self) -> bool {
        self.kind.is_retired
    }

    /// Whether the file holds nothing else.
    pub fn is_whole_file(&self) -> bool {
        matches!(self.kind.form, Form::File(_))
    }

    /// Whether all projects and the user's own servers share these rules.
    pub fn is_shared(&self) -> bool {
        self.kind.files.is_some_and(|[project, user]| project == user)
    }

    fn rules_for(&self, commands: &[impl AsRef<str>]) -> Vec<String> {
        let pattern = match &self.kind.form {
            Form::List(list) => list.command,
            Form::Patterns(_) => "rugstop {} *",
            Form::File(_) => "rugstop {}",
        };
        commands.iter().map(|command| pattern.replace("{}", command.as_ref())).collect()
    }

    /// The rules that this release writes.
    pub fn current(&self) -> Vec<String> {
        let files = match &self.kind.form {
            Form::List(list) => list.files(),
            Form::Patterns(patterns) => patterns.files(),
            Form::File(_) => Vec::new(),
        };
        [self.rules_for(&commands()), files].concat()
    }

    /// The rules that `text` does not have yet.
    pub fn missing(&self, text: &str) -> Result<Vec<String>> {
        let mut rules = self.current();
        let present = self.present(text)?;
        rules.retain(|rule| !present.contains(rule));
        Ok(rules)
    }

    fn present(&self, text: &str) -> Result<Vec<String>> {
        match &self.kind.form {
            Form::List(list) => list.present(&self.path, text),
            Form::Patterns(patterns) => patterns.present(&self.path, text),
            Form::File(_) if text.replace('\r', "") == self.with(text, &self.current())? => Ok(self.current()),
            Form::File(_) => Ok(Vec::new()),
        }
    }

    pub fn with(&self, text: &str, rules: &[String]) -> Result<String> {
        match &self.kind.form {
            Form::List(list) => list.with(&self.path, text, rules),
            Form::Patterns(patterns) => patterns.with(&self.path, text, rules),
            Form::File(write) => {
                let path = self.path.display();
                ensure!(
                    text.is_empty() || text.starts_with(HEADING.trim_end()),
                    "{path}: left as it is, since rugstop did not write it; rename it, and run `rugstop init` again"
                );
                Ok(format!("{HEADING}{}", write(rules)))
            }
        }
    }

    pub fn without(&self, text: &str, rules: &[String]) -> Result<String> {
        match &self.kind.form {
            Form::List(list) => list.without(&self.path, text, rules),
            Form::Patterns(patterns) => patterns.without(&self.path, text, rules),
            Form::File(_) => Ok(if text.starts_with(HEADING.trim_end()) { "" } else { text }.to_owned()),
        }
    }

    /// rugstop's rules in a file that has a whole set of them. A few may have been the user's own before.
    pub fn found_in(&self, text: &str) -> Vec<String> {
        if self.is_whole_file() {
            return if text.starts_with(HEADING.trim_end()) { self.current() } else { Vec::new() };
        }
        let (mut present, mut ours) = (self.present(text).unwrap_or_default(), self.current());
        // Beside today's whole set, a former rule is one that the user has added.
        if !ours.iter().all(|rule| present.contains(rule)) {
            ours.extend(self.rules_for(&FORMER_COMMANDS));
        }
        let is_whole = self.rules_for(&SIGNATURE).iter().all(|rule| present.contains(rule));
        present.retain(|rule| is_whole && ours.contains(rule));
        present
    }
}

impl Kind {
    fn place(&self, places: &Places, scope: Scope) -> Option<PathBuf> {
        self.files.map(|files| places.path(files[usize::from(scope == Scope::User)]))
    }
}
