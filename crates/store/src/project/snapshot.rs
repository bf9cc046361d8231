//! The signature over a lock and the settings beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rugstop_contract::Lock;

use crate::files::{self, Access, RealPath};
use crate::signing::{self, Purpose, Signers, SigningKey, TRUST_VARIABLE};
use crate::{Project, Settings};

/// A lock and its settings as they were read at one time, so that the text that is verified is also the text that is
/// parsed.
pub struct LockSnapshot<'a> {
    project: &'a Project,
    lock: String,
    settings: String,
}

impl Project {
    /// The files of trusted keys, each of which must hold a signer: the administrator's, and one from `--trust`, the
    /// environment or the user's settings. A project names none.
    pub fn trust_paths(&self) -> Result<Vec<PathBuf>> {
        // An empty one counts, since that is what a missing CI secret gives.
        let own = match self.trust.clone().or_else(|| std::env::var_os(TRUST_VARIABLE).map(PathBuf::from)) {
            None => self.users_settings()?.users_trusted_keys(),
            given => given,
        };
        Ok(Settings::administrators_keys(&self.folders.home)?.into_iter().chain(own).collect())
    }

    pub fn needs_signature(&self) -> Result<bool> {
        Ok(!self.trust_paths()?.is_empty())
    }

    /// The key that the user has configured.
    pub fn key_path(&self) -> Result<Option<PathBuf>> {
        Ok(self.users_settings()?.signing_key())
    }

    pub fn signing_command(&self) -> &'static str {
        if self.root() == self.folders.config { "rugstop sign --global" } else { "rugstop sign" }
    }

    /// Whether `path` is inside the project, so that whoever can edit the lock can also replace that file.
    pub fn holds(&self, path: &Path) -> bool {
        let is_own = [&self.folders.home, &self.folders.config].iter().any(|folder| self.root() == *folder);
        let is_below = |path: &Path| path.strip_prefix(self.root()).is_ok_and(|rest| !rest.starts_with(".."));
        !is_own && (is_below(path) || path.real().is_ok_and(|path| is_below(&path)))
    }

    pub fn snapshot(&self) -> Result<LockSnapshot<'_>> {
        let [_, settings] = self.settings_paths();
        let lock = files::read_text_if_present(&self.lock_path)?;
        let lock =
            lock.with_context(|| format!("{}: no such file; run `rugstop scan` first", self.lock_path.display()))?;
        let settings = files::read_text_if_present(&settings)?.unwrap_or_default();
        Ok(LockSnapshot { project: self, lock: signing::as_signed(&lock), settings: signing::as_signed(&settings) })
    }

    /// The lock and the settings, to be relied on. Where keys are trusted, one of them must have signed both.
    pub fn trusted(&self) -> Result<(Lock, Settings)> {
        self.trusted_by(&self.trust_paths()?)
    }

    /// The same with these files of keys.
    pub fn trusted_by(&self, paths: &[PathBuf]) -> Result<(Lock, Settings)> {
        if paths.is_empty() {
            return Ok((self.lock()?.unwrap_or_default(), self.settings()?));
        }
        let snapshot = self.snapshot()?;
        snapshot.check_against(paths)?;
        snapshot.open()
    }
}

impl LockSnapshot<'_> {
    /// The two files are simply joined: a lock ends where its JSON does, so no other pair that opens gives these bytes.
    fn message(&self) -> String {
        format!("{}{}", self.lock, self.settings)
    }

    /// Parses the lock and the settings.
    pub fn open(&self) -> Result<(Lock, Settings)> {
        Ok((Project::parse_lock(&self.project.lock_path, &self.lock)?, self.project.settings_from(&self.settings)?))
    }

    /// Fails unless each of these files has a key that signed the snapshot.
    pub fn check_against(&self, files_of_keys: &[PathBuf]) -> Result<()> {
        files_of_keys.iter().try_for_each(|path| self.check(&Signers::read(path)?))
    }

    pub fn check(&self, signers: &Signers) -> Result<()> {
        let path = &self.project.lock_path;
        signers.check_file(Purpose::Lock, path, self.message().as_bytes()).map_err(|error| {
            anyhow!(
                "{}, with its settings, is not trusted: {error:#}\n\
                 A person must read what has changed, with `git diff` say, and then run `{}`.",
                path.display(),
                self.project.signing_command()
            )
        })
    }

    /// Whether all that has changed since `earlier` was written by this process, through this project.
    pub fn follows(&self, earlier: &Self) -> bool {
        let [before, after] =
            [earlier, self].map(|snapshot| Project::parse_lock(&snapshot.project.lock_path, &snapshot.lock).ok());
        self.settings == earlier.settings
            && before.zip(after).is_some_and(|(before, after)| self.project.made_every_edit(&before, &after))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.message() == other.message()
    }

    /// Signs both files, and returns the path of the signature.
    pub fn sign(&self, key: &SigningKey) -> Result<PathBuf> {
        self.open()?;
        let signature = key.sign(Purpose::Lock, self.message().as_bytes())?;
        let (lock, path) = (self.project.lock_path.display(), signing::signature_path(&self.project.lock_path));
        let _lock = self.project.lock_state()?;
        ensure!(self.is_same(&self.project.snapshot()?), "{lock} changed while it was being signed; read it again");
        files::write(&path, signature.as_bytes(), Access::Usual)?;
        Ok(path)
    }
}
