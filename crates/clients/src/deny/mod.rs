//! Rules in a client's own settings that keep its agent from approving for itself.

mod settings;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rugstop_contract::{APPROVING_COMMANDS, ApprovingCommand};
use settings::{List, Patterns};

use crate::document::Document;
use crate::table::CLAUDE_SETTINGS;
use crate::{BaseDirs, Client, Config, Scope};

/// Denied beside the approving commands, since they can loosen a setting.
const OTHER_COMMANDS: [&str; 2] = ["config set", "config unset"];
/// Every release has denied these, so a file that has them all has rules that rugstop wrote.
const SIGNATURE: [&str; 8] =
    ["approve", "sign", "events trim", "import", "unpin", "unwrap", "config set", "config unset"];
/// The first release denied these too, although an agent may run them.
const FORMER_COMMANDS: [&str; 3] = ["scan", "init", "receipts sign"];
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

/// The syntax of a client's deny rules.
enum RuleSyntax {
    List(List),
    Patterns,
    /// A file of rugstop's own, with the text that this gives for a set of rules.
    File(fn(&[String]) -> String),
}

/// One file in which a client reads deny rules. New rules go into the first that is listed for the client.
struct RuleLocation {
    client: &'static str,
    /// For a project's servers and for the user's. Without them, the rules go into the client's config.
    files: Option<[&'static str; 2]>,
    syntax: RuleSyntax,
    /// The client does not obey rules there, so `init` removes those of an earlier release.
    is_retired: bool,
}

const CLAUDE_CODE: RuleSyntax = RuleSyntax::List(List {
    key: ["permissions", "deny"],
    command: "Bash(rugstop {}:*)",
    file: Some("Edit({})"),
    sibling: None,
});

const CURSOR: RuleSyntax = RuleSyntax::List(List {
    key: ["permissions", "deny"],
    command: "Shell(rugstop:{}*)",
    file: Some("Write({})"),
    sibling: Some("allow"),
});

const GEMINI_CLI: RuleSyntax = RuleSyntax::List(List {
    key: ["tools", "exclude"],
    command: "run_shell_command(rugstop {})",
    file: None,
    sibling: None,
});

const fn in_files(client: &'static str, syntax: RuleSyntax, files: [&'static str; 2]) -> RuleLocation {
    RuleLocation { client, files: Some(files), syntax, is_retired: false }
}

static LOCATIONS: [RuleLocation; 7] = [
    in_files("claude-code", CLAUDE_CODE, ["./.claude/settings.json", CLAUDE_SETTINGS]),
    // Where the first release wrote them, whatever the variable said.
    in_files("claude-code", CLAUDE_CODE, ["./.claude/settings.json", "~/.claude/settings.json"]),
    in_files("cursor", CURSOR, ["./.cursor/cli.json", CURSOR_SETTINGS]),
    // Gemini CLI ignores a project's policies, so both scopes use the user's file.
    in_files("gemini-cli", RuleSyntax::File(gemini_policy), ["$GEMINI_CLI_HOME|~|/.gemini/policies/rugstop.toml"; 2]),
    RuleLocation {
        is_retired: true,
        ..in_files("gemini-cli", GEMINI_CLI, ["./.gemini/settings.json", "~/.gemini/settings.json"])
    },
    in_files(
        "codex-cli",
        RuleSyntax::File(codex_rules),
        ["./.codex/rules/rugstop.rules", "$CODEX_HOME|~/.codex|/rules/rugstop.rules"],
    ),
    RuleLocation { client: "opencode", files: None, syntax: RuleSyntax::Patterns, is_retired: false },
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
    location: &'static RuleLocation,
}

impl DenyRules {
    /// The file in which the client of this config reads deny rules, if it has one.
    pub fn of(config: &Config) -> Option<Self> {
        let location = LOCATIONS.iter().find(|location| location.client == config.client.id && !location.is_retired)?;
        // Only Cursor's command line has rules, and it makes this file itself.
        let is_in_use = location.client != "cursor" || config.dirs.path(CURSOR_SETTINGS).exists();
        let in_config = (!config.is_managed()).then(|| config.path.clone());
        let path = location.place(&config.dirs, config.scope).or(in_config).filter(|_| is_in_use)?;
        Some(Self { path, location })
    }

    /// The files outside its configs in which any release may have written rules for a client.
    pub fn all(client: &Client, dirs: &BaseDirs, scope: Scope) -> Vec<Self> {
        let locations = LOCATIONS.iter().filter(|location| location.client == client.id);
        locations.filter_map(|location| Some(Self { path: location.place(dirs, scope)?, location })).collect()
    }

    /// The id of the client that they are for.
    pub fn client(&self) -> &'static str {
        self.location.client
    }

    /// Whether the client ignores rules in this place.
    pub fn is_retired(&self) -> bool {
        self.location.is_retired
    }

    /// Whether the file holds nothing else.
    pub fn is_whole_file(&self) -> bool {
        matches!(self.location.syntax, RuleSyntax::File(_))
    }

    /// Whether all projects and the user's own servers share these rules.
    pub fn is_shared(&self) -> bool {
        self.location.files.is_some_and(|[project, user]| project == user)
    }

    fn rules_for(&self, commands: &[impl AsRef<str>]) -> Vec<String> {
        let pattern = match &self.location.syntax {
            RuleSyntax::List(list) => list.command,
            RuleSyntax::Patterns => "rugstop {} *",
            RuleSyntax::File(_) => "rugstop {}",
        };
        commands.iter().map(|command| pattern.replace("{}", command.as_ref())).collect()
    }

    /// The rules that this release writes.
    pub fn current(&self) -> Vec<String> {
        let files = match &self.location.syntax {
            RuleSyntax::List(list) => list.files(),
            RuleSyntax::Patterns => Patterns::files(),
            RuleSyntax::File(_) => Vec::new(),
        };
        [self.rules_for(&commands()), files].concat()
    }

    /// The rules that `text` does not have yet.
    pub fn missing(&self, text: &str) -> Result<Vec<String>> {
        let present = self.present(text)?;
        Ok(self.current().into_iter().filter(|rule| !present.contains(rule)).collect())
    }

    fn present(&self, text: &str) -> Result<Vec<String>> {
        match &self.location.syntax {
            RuleSyntax::List(list) => Ok(list.present(&Document::parse(&self.path, text)?.root)),
            RuleSyntax::Patterns => Ok(Patterns::present(&Document::parse(&self.path, text)?.root)),
            RuleSyntax::File(_) if text.replace('\r', "") == self.with(text, &self.current())? => Ok(self.current()),
            RuleSyntax::File(_) => Ok(Vec::new()),
        }
    }

    /// `text` with these rules added.
    pub fn with(&self, text: &str, rules: &[String]) -> Result<String> {
        match &self.location.syntax {
            RuleSyntax::List(list) => list.with(&self.path, text, rules),
            RuleSyntax::Patterns => Patterns::with(&self.path, text, rules),
            RuleSyntax::File(write) => {
                let path = self.path.display();
                ensure!(
                    text.is_empty() || text.starts_with(HEADING.trim_end()),
                    "{path}: left as it is, since rugstop did not write it; rename it, and run `rugstop init` again"
                );
                Ok(format!("{HEADING}{}", write(rules)))
            }
        }
    }

    /// `text` with these rules removed.
    pub fn without(&self, text: &str, rules: &[String]) -> Result<String> {
        match &self.location.syntax {
            RuleSyntax::List(list) => list.without(&self.path, text, rules),
            RuleSyntax::Patterns => Patterns::without(&self.path, text, rules),
            RuleSyntax::File(_) => Ok(if text.starts_with(HEADING.trim_end()) { "" } else { text }.to_owned()),
        }
    }

    /// The rules in `text` that rugstop wrote. An incomplete set is taken to be the user's own, and gives none.
    pub fn found_in(&self, text: &str) -> Vec<String> {
        if self.is_whole_file() {
            return if text.starts_with(HEADING.trim_end()) { self.current() } else { Vec::new() };
        }
        let (mut present, mut ours) = (self.present(text).unwrap_or_default(), self.current());
        // If all current rules are present, a former rule is one that the user added.
        if !ours.iter().all(|rule| present.contains(rule)) {
            ours.extend(self.rules_for(&FORMER_COMMANDS));
        }
        let is_whole = self.rules_for(&SIGNATURE).iter().all(|rule| present.contains(rule));
        present.retain(|rule| is_whole && ours.contains(rule));
        present
    }
}

impl RuleLocation {
    fn place(&self, dirs: &BaseDirs, scope: Scope) -> Option<PathBuf> {
        self.files.map(|files| dirs.path(files[usize::from(scope == Scope::User)]))
    }
}
