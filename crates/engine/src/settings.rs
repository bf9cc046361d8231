//! Changes one setting. An agent may only make settings stricter.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rugstop_store::signing::Signers;
use rugstop_store::{EditableFile, Project, SettingChange, Settings, files};
use serde_json::Value;

use crate::person;

/// Sets the key, or removes it if there is no value. Returns the file that was written and the value that now applies,
/// which differs from the given one if the other settings file is stricter.
pub fn edit(project: &Project, is_global: bool, key: &str, value: Option<&str>) -> Result<(PathBuf, Value)> {
    let [users, projects] = project.settings_paths();
    let _turn = files::lock_user_files(&project.folders)?;
    let file = EditableFile::read(if is_global { &users } else { &projects })?;
    let text = Settings::edited(&file.path, &file.text, file.path == users, key, value)?;
    if person::may_approve(project) {
        // Running guards obey a looser value only if it is announced.
        if let Err(error) = SettingChange::announce(&project.folders, &file.path, key, &text) {
            log::warn!("running guards will follow this only if it tightens: {error:#}");
        }
    } else if loosens(project, &file.path, &text)? {
        let action = if value.is_some() { "set" } else { "unset" };
        person::require(project, &format!("loosening `{key}`"), &format!("config {action}"))?;
    }
    if text != file.text {
        file.replace(&text)?;
    }
    let applies = project.settings()?.get(key).unwrap_or(Value::Null);
    let key_file = applies.as_str().filter(|_| key.starts_with("signing.") && value.is_some()).map(Path::new);
    if let Some(Err(error)) = key_file.filter(|path| !path.exists()).map(Signers::read) {
        log::warn!("{error:#}; a relative path starts at the settings' folder");
    }
    Ok((file.path.clone(), applies))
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
