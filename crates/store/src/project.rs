//! One lock, with the settings beside it and the reviews that wait on it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use rugstop_contract::{Digest, FormatError, Lock, Pending};
use rugstop_inspect::secrets;

use crate::files::RealPath;
use crate::files::{self, Access, Stamp};
use crate::vault::{self, Vault};
use crate::warning::warn;
use crate::{Folders, SETTINGS_FILE, Settings, signing};

pub const LOCK_FILE: &str = "rugstop.lock";
const UPGRADE: &str = "Upgrade rugstop.";

#[derive(Clone, Debug)]
pub struct Project {
    pub lock_path: PathBuf,
    pub folders: Folders,
    /// `--trust`
    pub trust: Option<PathBuf>,
    /// Each edit that this process made to the lock, as the digests before and after.
    edits: Arc<Mutex<Vec<[Digest; 2]>>>,
}

/// A stored review that cannot be read, so that it is not known what waits for that server.
pub struct UnreadableReview {
    /// `None` if the lock has no such server.
    pub server: Option<String>,
    pub error: anyhow::Error,
}

impl Project {
    pub fn at(lock_path: &Path, folders: Folders) -> Result<Self> {
        let path = std::path::absolute(lock_path).with_context(|| format!("cannot use {}", lock_path.display()))?;
        let resolved = path.parent().and_then(|folder| folder.real().ok()).zip(path.file_name());
        let lock_path = resolved.map_or_else(|| path.clone(), |(folder, name)| folder.join(name));
        Ok(Self { lock_path, folders, trust: None, edits: Arc::default() })
    }

    pub fn root(&self) -> &Path {
        self.lock_path.parent().unwrap_or(&self.lock_path)
    }

    pub fn settings(&self) -> Result<Settings> {
        let [_, project] = self.settings_paths();
        self.settings_from(&files::read_text_if_present(&project)?.unwrap_or_default())
    }

    /// With `text` as the content of the file beside the lock.
    pub(crate) fn settings_from(&self, text: &str) -> Result<Settings> {
        let [user, project] = self.settings_paths();
        Settings::load(&user, &project, text, &self.folders.home)
    }

    pub fn users_settings(&self) -> Result<Settings> {
        let [user, _] = self.settings_paths();
        Settings::load(&user, &user, &files::read_text_if_present(&user)?.unwrap_or_default(), &self.folders.home)
    }

    /// The user's settings, and the project's.
    pub fn settings_paths(&self) -> [PathBuf; 2] {
        [self.folders.config.join(SETTINGS_FILE), self.root().join(SETTINGS_FILE)]
    }

    /// Changes whenever the lock or the settings do.
    pub fn stamps(&self) -> [Stamp; 3] {
        let [user, project] = self.settings_paths();
        [&self.lock_path, &user, &project].map(|path| files::stamp(path))
    }

    /// Changes whenever a pending review does.
    pub fn pending_stamp(&self) -> Stamp {
        files::stamp(&self.state())
    }

    /// `None` if nothing was ever pinned here.
    pub fn lock(&self) -> Result<Option<Lock>> {
        let text = files::read_text_if_present(&self.lock_path)?;
        text.map(|text| Self::parse_lock(&self.lock_path, &text)).transpose()
    }

    /// Without the secrets that an earlier release left in its launches.
    pub fn parse_lock(path: &Path, text: &str) -> Result<Lock> {
        Lock::parse(text).map(secrets::redact_lock).map_err(|error| {
            let name = path.file_name().unwrap_or_default().display();
            let remedy = match error {
                FormatError::MergeConflict(_) => format!(
                    "Keep one side whole (`git checkout --ours -- {name}`, or `--theirs`), \
                     then run `rugstop scan` and `rugstop approve` to review what the other side had pinned."
                ),
                FormatError::Newer { .. } => UPGRADE.to_owned(),
                _ => {
                    format!("The lock is damaged and was left as it is. Restore it, with `git checkout -- {name}` say.")
                }
            };
            anyhow!("{}: {error}\n{remedy}", path.display())
        })
    }

    /// Edits the lock as it is on disk now, so that two commands at once lose nothing.
    pub fn update_lock<T>(&self, edit: impl FnOnce(&mut Lock) -> Result<T>) -> Result<T> {
        let _turn = self.turn()?;
        let before = self.lock()?.unwrap_or_default();
        let mut lock = before.clone();
        let result = edit(&mut lock)?;
        let renamed = vault::renamed_launches(&self.lock_path);
        // A secret that was left in the lock goes at once, unless that alone would void a signature.
        let drops_secret = !renamed.is_empty() && !signing::signature_path(&self.lock_path).exists();
        if lock != before || drops_secret {
            Vault::new(&self.folders).follow(&self.lock_path, &renamed)?;
            let text = lock.to_text();
            files::write(&self.lock_path, text.as_bytes(), Access::Usual)?;
            let edit = [digest_of(&before), Digest::of_bytes(text.as_bytes())];
            self.edits.lock().unwrap_or_else(PoisonError::into_inner).push(edit);
        }
        Ok(result)
    }

    /// Whether this process's edits, and no others, made the one lock into the other.
    pub(crate) fn led_from(&self, before: &Lock, after: &Lock) -> bool {
        let edits = self.edits.lock().unwrap_or_else(PoisonError::into_inner);
        edits.iter().try_fold(digest_of(before), |now, [from, to]| (now == *from).then_some(*to))
            == Some(digest_of(after))
    }

    /// Every server's pending review, by name. One that cannot be read is left out, with a warning.
    pub fn pending(&self) -> Result<Vec<Pending>> {
        let read = |path: PathBuf| read_pending(&path).inspect_err(|error| warn(&format!("{error:#}"))).ok()?;
        let mut all = Vec::from_iter(files::json_files(&self.state()).filter_map(read));
        all.sort_by(|a, b| a.server.cmp(&b.server));
        Ok(all)
    }

    /// Those that [`Self::pending`] leaves out.
    pub fn unreadable_reviews(&self) -> Vec<UnreadableReview> {
        let unreadable = |path: PathBuf| {
            let error = read_pending(&path).err()?;
            let mut pinned = self.lock().ok().flatten().unwrap_or_default().servers.into_keys();
            Some(UnreadableReview { server: pinned.find(|server| self.review_path(server) == path), error })
        };
        files::json_files(&self.state()).filter_map(unreadable).collect()
    }

    /// A damaged review is set aside, since the server can be asked again.
    pub fn update_pending(&self, server: &str, edit: impl Fn(&mut Pending)) -> Result<()> {
        let path = self.review_path(server);
        let edited = |stored: Option<Pending>| {
            let before = stored.unwrap_or_else(|| Pending::new(server));
            let mut pending = before.clone();
            edit(&mut pending);
            (pending != before).then_some(pending)
        };
        // Nearly always nothing changes, and then nothing is created and nobody is waited for.
        if read_pending(&path).is_ok_and(|stored| edited(stored).is_none()) {
            return Ok(());
        }
        let _turn = self.turn()?;
        let stored = match read_pending(&path) {
            Err(error) if error.is::<DamagedReview>() => files::set_aside(&path).map(|()| None),
            stored => stored,
        };
        match edited(stored?) {
            None => Ok(()),
            Some(pending) if pending.is_empty() => files::remove_if_present(&path),
            Some(pending) => files::write(&path, pending.to_text().as_bytes(), Access::Private),
        }
    }

    /// The turn to edit the lock, and what is stored about this project. A `turn` file directly in its folder has
    /// another meaning: that this user pinned here before that was recorded.
    pub(crate) fn turn(&self) -> Result<files::Turn> {
        files::take_turn(&self.state().join("edits"))
    }

    fn review_path(&self, server: &str) -> PathBuf {
        self.state().join(format!("{}.json", short_name(server.as_bytes())))
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.folders.state.join("reviews").join(short_name(self.lock_path.as_os_str().as_encoded_bytes()))
    }
}

fn digest_of(lock: &Lock) -> Digest {
    Digest::of_bytes(lock.to_text().as_bytes())
}

/// A file name for any text, so that a config cannot choose where rugstop writes.
pub(crate) fn short_name(text: &[u8]) -> String {
    Digest::of_bytes(text).hex()[..24].to_owned()
}

#[derive(Debug)]
struct DamagedReview(String);

impl std::fmt::Display for DamagedReview {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}\nThis review is damaged. Run `rugstop diff`, which looks at the server again.", self.0)
    }
}

fn read_pending(path: &Path) -> Result<Option<Pending>> {
    let damaged = |cause: String| anyhow::Error::msg(DamagedReview(cause));
    let text = files::read_text_if_present(path)
        .map_err(|error| if error.is::<std::io::Error>() { error } else { damaged(error.to_string()) })?;
    text.map(|text| Pending::parse(&text)).transpose().map_err(|error| match error {
        FormatError::Newer { .. } => anyhow!("{}: {error}\n{UPGRADE}", path.display()),
        _ => damaged(format!("{}: {error}", path.display())),
    })
}
