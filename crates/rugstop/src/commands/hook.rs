//! `rugstop hook`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rugstop_clients::Scope;
use rugstop_engine::launch;
use rugstop_engine::workspace::Workspace;
use rugstop_store::files::{self, Access, EditableFile};

use crate::{Exit, terminal};

const MARK: &str = "# rugstop hook";
const OWN_NAME: [&str; 8] = ["$0", "${0", "BASH_SOURCE", "argv[0]", "argv[1]", "__file", "__FILE__", "PROGRAM_NAME"];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];
/// A hook that holds nothing of the user's, and runs theirs if it had to make way.
const OWN: &str = "#!/bin/sh\n[ ! -x \"$0.before-rugstop\" ] || exec \"$0.before-rugstop\" \"$@\"\n";

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run `rugstop diff` before each commit, and then any hook that is there
    Install,
    /// Take `rugstop diff` out of the hook, and restore what was there
    Uninstall,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let project = workspace.project(Scope::Project)?;
    let git = |question: &str| {
        let answer =
            launch::git(project.root(), &Vec::from_iter(["rev-parse"].into_iter().chain(question.split(' ')))).ok();
        answer.map(|answer| answer.trim_end_matches(['\n', '\r']).to_owned()).context("this is no git repository")
    };
    let hook = project.root().join(git("--git-path hooks")?).join("pre-commit");
    let (folder, lock) =
        (format!("./{}", git("--show-prefix")?), project.lock_path.file_name().unwrap_or_default().to_string_lossy());
    ensure!(!folder.contains('\n') && !lock.contains('\n'), "a hook cannot name a path with a line break");
    let (folder, lock) = (shlex::try_quote(&folder)?, shlex::try_quote(&lock)?);
    // The hook may be shared with repositories that have no lock. Its servers must not get this commit's git variables.
    let line = format!(
        "(cd {folder} 2>/dev/null && [ -f {lock} ] || exit 0; unset $(git rev-parse --local-env-vars); rugstop diff --lock {lock} || [ $? = 3 ]) || exit 1 {MARK}\n"
    );
    let _turn = files::lock_user_files(&workspace.folders)?;
    let said = match args.action {
        Action::Install => {
            ensure!(project.lock_path.exists(), "there is no lock to check; run `rugstop scan` first");
            install(&hook, &line)?
        }
        Action::Uninstall => uninstall(&hook, &line)?,
    };
    terminal::say(&format!("{} {said}.", workspace.show(&hook))).map(|()| Exit::Clean)
}

fn set_aside(hook: &Path) -> PathBuf {
    hook.with_added_extension("before-rugstop")
}

/// A shell script stays where it is, since it may go by its own name. Any other hook moves aside and is called,
/// unless it shows signs of that.
fn install(hook: &Path, line: &str) -> Result<&'static str> {
    let is_shell = |text: &str| {
        let first = text.lines().next().and_then(|first| first.strip_prefix("#!")).unwrap_or_default();
        // Some start as a shell script only to become another language's.
        let is_polyglot = text.lines().nth(1).is_some_and(|second| second.starts_with(['"', '\'']));
        text.contains('\n') && !is_polyglot && first.split([' ', '/']).any(|word| SHELLS.contains(&word))
    };
    let script = EditableFile::read(hook)
        .ok()
        .filter(|script| is_shell(&script.text) && !hook.is_symlink() && is_executable(hook));
    let with_line = |text: &str| text.replacen('\n', &format!("\n{line}"), 1);
    match script {
        Some(script) if script.text.contains(line) => return Ok("runs `rugstop diff` already"),
        Some(script) => script.replace(&with_line(&script.text))?,
        None => {
            let theirs = String::from_utf8_lossy(&fs::read(hook).unwrap_or_default()).into_owned();
            ensure!(
                !is_executable(hook) || !OWN_NAME.iter().any(|form| theirs.contains(form)),
                "{} was left as it is: it may go by its own name, and is no plain shell script; make it call `rugstop diff`",
                hook.display()
            );
            // An install that was cut short may have got this far.
            let is_set_aside = fs::read(set_aside(hook)).is_ok_and(|kept| kept == theirs.as_bytes());
            if hook.symlink_metadata().is_ok() && !is_set_aside {
                ensure!(
                    set_aside(hook).symlink_metadata().is_err(),
                    "{} is in the way; move it",
                    set_aside(hook).display()
                );
                fs::hard_link(hook, set_aside(hook)).with_context(|| format!("cannot move {}", hook.display()))?;
            }
            // At no moment is there no hook, or one that git would not run.
            let draft = hook.with_added_extension("rugstop-draft");
            files::write(&draft, with_line(OWN).as_bytes(), Access::Usual)?;
            #[cfg(unix)]
            fs::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
            fs::rename(&draft, hook).with_context(|| format!("cannot write {}", hook.display()))?;
        }
    }
    Ok("now runs `rugstop diff` first")
}

fn uninstall(hook: &Path, line: &str) -> Result<&'static str> {
    let Some(script) = EditableFile::read(hook).ok().filter(|script| script.text.contains(line)) else {
        return Ok("does not run rugstop");
    };
    match script.text.replacen(line, "", 1) {
        rest if rest != OWN => script.replace(&rest)?,
        _ if set_aside(hook).symlink_metadata().is_ok() => fs::rename(set_aside(hook), hook)?,
        _ => files::remove_if_present(hook)?,
    }
    Ok("is as it was before")
}

fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    return path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o100 != 0);
    #[cfg(not(unix))]
    path.exists()
}
