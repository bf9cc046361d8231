//! The git hook that runs `rugstop diff` before each commit.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rugstop_clients::Scope;
use rugstop_store::Project;
use rugstop_store::files::{self, Access, EditableFile};

use crate::launch;
use crate::workspace::Workspace;

const MARK: &str = "# rugstop hook";
/// How scripts read their own file name. A hook that does so may break when it is moved.
const USES_OF_OWN_NAME: [&str; 8] =
    ["$0", "${0", "BASH_SOURCE", "argv[0]", "argv[1]", "__file", "__FILE__", "PROGRAM_NAME"];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];
/// The hook that rugstop writes. It runs the user's earlier hook, if that was moved aside.
const OWN_SCRIPT: &str = "#!/bin/sh\n[ ! -x \"$0.before-rugstop\" ] || exec \"$0.before-rugstop\" \"$@\"\n";

/// The `pre-commit` hook of a project's repository.
pub struct GitHook {
    pub path: PathBuf,
    project: Project,
    /// The line of shell that checks this project's lock.
    line: String,
}

impl GitHook {
    pub fn find(workspace: &Workspace) -> Result<Self> {
        let project = workspace.project(Scope::Project)?;
        let git = |args: &[&str]| {
            let answer = launch::git(project.root(), args).ok().context("this is no git repository");
            answer.map(|answer| answer.trim_end_matches(['\n', '\r']).to_owned())
        };
        let path = project.root().join(git(&["rev-parse", "--git-path", "hooks"])?).join("pre-commit");
        let folder = format!("./{}", git(&["rev-parse", "--show-prefix"])?);
        let lock = project.lock_path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        ensure!(!folder.contains('\n') && !lock.contains('\n'), "a hook cannot name a path with a line break");
        let (folder, lock) = (shlex::try_quote(&folder)?, shlex::try_quote(&lock)?);
        // The hook may be shared with repositories that have no lock. Servers must not get this commit's git variables.
        let line = format!(
            "(cd {folder} 2>/dev/null && [ -f {lock} ] || exit 0; unset $(git rev-parse --local-env-vars); rugstop diff --lock {lock} || [ $? = 3 ]) || exit 1 {MARK}\n"
        );
        Ok(Self { path, project, line })
    }

    /// Returns `false` if it was installed already. A shell script gets one more line and stays where it is, since it
    /// may depend on its own name. Any other hook is moved aside and called.
    pub fn install(&self) -> Result<bool> {
        let _turn = files::lock_user_files(&self.project.folders)?;
        ensure!(self.project.lock_path.exists(), "there is no lock to check; run `rugstop scan` first");
        let can_be_edited = !self.path.is_symlink() && is_executable(&self.path);
        match EditableFile::read(&self.path).ok().filter(|script| can_be_edited && is_shell_script(&script.text)) {
            Some(script) if script.text.contains(&self.line) => return Ok(false),
            Some(script) => script.replace(&self.with_line(&script.text))?,
            None => self.replace_with_own_script()?,
        }
        Ok(true)
    }

    /// Returns `false` if it was not installed.
    pub fn uninstall(&self) -> Result<bool> {
        let _turn = files::lock_user_files(&self.project.folders)?;
        let Some(script) = EditableFile::read(&self.path).ok().filter(|script| script.text.contains(&self.line)) else {
            return Ok(false);
        };
        match script.text.replacen(&self.line, "", 1) {
            rest if rest != OWN_SCRIPT => script.replace(&rest)?,
            _ if self.moved_path().symlink_metadata().is_ok() => fs::rename(self.moved_path(), &self.path)?,
            _ => files::remove_if_present(&self.path)?,
        }
        Ok(true)
    }

    fn replace_with_own_script(&self) -> Result<()> {
        let (hook, moved) = (&self.path, self.moved_path());
        let theirs = String::from_utf8_lossy(&fs::read(hook).unwrap_or_default()).into_owned();
        ensure!(
            !is_executable(hook) || !USES_OF_OWN_NAME.iter().any(|form| theirs.contains(form)),
            "{} was left as it is: it may go by its own name, and is no plain shell script; make it call `rugstop diff`",
            hook.display()
        );
        // An install that was interrupted may have moved it already.
        let is_moved = fs::read(&moved).is_ok_and(|kept| kept == theirs.as_bytes());
        if hook.symlink_metadata().is_ok() && !is_moved {
            ensure!(moved.symlink_metadata().is_err(), "{} is in the way; move it", moved.display());
            fs::hard_link(hook, &moved).with_context(|| format!("cannot move {}", hook.display()))?;
        }
        // The script is renamed into place once it is executable, so that no commit goes without a hook.
        let draft = hook.with_added_extension("rugstop-draft");
        files::write(&draft, self.with_line(OWN_SCRIPT).as_bytes(), Access::Usual)?;
        #[cfg(unix)]
        fs::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        fs::rename(&draft, hook).with_context(|| format!("cannot write {}", hook.display()))
    }

    fn with_line(&self, script: &str) -> String {
        script.replacen('\n', &format!("\n{}", self.line), 1)
    }

    fn moved_path(&self) -> PathBuf {
        self.path.with_added_extension("before-rugstop")
    }
}

fn is_shell_script(text: &str) -> bool {
    let first = text.lines().next().and_then(|first| first.strip_prefix("#!")).unwrap_or_default();
    // Some scripts start in a shell only to run another language's interpreter on themselves.
    let is_polyglot = text.lines().nth(1).is_some_and(|second| second.starts_with(['"', '\'']));
    text.contains('\n') && !is_polyglot && first.split([' ', '/']).any(|word| SHELLS.contains(&word))
}

fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    return path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o100 != 0);
    #[cfg(not(unix))]
    path.exists()
}
