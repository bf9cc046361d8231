//! `rugstop config`

use std::path::Path;

use anyhow::Result;
use rugstop_clients::Scope;
use rugstop_contract::json;
use rugstop_engine::person;
use rugstop_engine::workspace::Workspace;
use rugstop_store::{EditableFile, Project, SettingChange, Settings, files};
use serde_json::{Value, json};

use crate::flags::Output;
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Your own settings, which apply to every project
    #[arg(long, short, global = true)]
    global: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a setting as it applies here
    Get {
        /// Such as `mode` or `servers.files.owner`
        key: String,
    },
    /// Change a setting, and keep the rest of the file as it is
    Set {
        /// Such as `mode` or `servers.files.owner`
        key: String,
        /// A word, a number, or a list as in TOML
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a setting, so that its default applies
    Unset {
        /// Such as `mode` or `servers.files.owner`
        key: String,
    },
    /// Print every setting as it applies here
    List,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let project = workspace.project(if args.global { Scope::User } else { Scope::Project })?;
    let (key, value) = match &args.action {
        Action::Get { key } => {
            let value = project.settings()?.get(key)?;
            terminal::say(
                &value.as_str().filter(|_| !args.output.is_json()).map_or_else(|| value.to_string(), str::to_owned),
            )?;
            return Ok(Exit::Clean);
        }
        Action::List => return list(&project.settings()?, &args.output),
        Action::Set { key, value } => (key, Some(value.as_str())),
        Action::Unset { key } => (key, None),
    };
    if project.settings().is_ok_and(|settings| settings.approval_needs_terminal()) {
        terminal::require("with `approve-needs-terminal`, changing settings")?;
    }
    let [users, projects] = project.settings_paths();
    let _turn = files::lock_user_files(&workspace.folders)?;
    let file = EditableFile::read(if args.global { &users } else { &projects })?;
    let text = Settings::edited(&file.path, &file.text, file.path == users, key, value)?;
    if person::may_approve(&project) {
        // Running guards obey a looser value only if it is announced.
        if let Err(error) = SettingChange::announce(&workspace.folders, &file.path, key, &text) {
            terminal::warn(&format!("running guards will follow this only if it tightens: {error:#}"));
        }
    } else if loosens(&project, &file.path, &text)? {
        let action = if value.is_some() { "set" } else { "unset" };
        person::require(&project, &format!("loosening `{key}`"), &format!("config {action}"))?;
    }
    if text != file.text {
        file.replace(&text)?;
    }
    // The other file may be stricter, so this is what applies and not just what was typed.
    let applies = project.settings()?.get(key).unwrap_or(Value::Null);
    let shown = workspace.show(&file.path);
    let words = format!("Wrote {shown}. Here, {key} is now {applies}.");
    args.output.done(json!({ "file": shown, "key": key, "value": applies }), &words)?;
    let path = applies.as_str().filter(|_| key.starts_with("signing.") && value.is_some()).map(Path::new);
    if let Some(Err(error)) = path.filter(|path| !path.exists()).map(rugstop_store::signing::Signers::read) {
        terminal::warn(&format!("{error:#}; a relative path starts at the settings' folder"));
    }
    Ok(Exit::Clean)
}

/// Whether `text` in the file at `path` would protect less than what is there, in this or any other project.
fn loosens(project: &Project, path: &Path, text: &str) -> Result<bool> {
    let [users, _] = project.settings_paths();
    let (before, lock) = (project.settings()?, project.lock()?.unwrap_or_default());
    let views = [Some(before.clone()), (path == users).then(|| before.without_project())];
    for before in views.into_iter().flatten() {
        if !before.with_text(path, text)?.loosened_from(&before, &lock).is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn list(settings: &Settings, output: &Output) -> Result<Exit> {
    let all = settings.effective(None);
    if output.is_json() {
        terminal::print(&json::pretty(&json!({ "version": 1, "settings": all })))?;
    } else {
        all.iter().try_for_each(|(key, value)| terminal::say(&format!("{key} = {value}")))?;
    }
    Ok(Exit::Clean)
}
