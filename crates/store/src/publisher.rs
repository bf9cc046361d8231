//! A publisher's manifest on disk: signing it, checking it, and remembering its highest version.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use rugstop_contract::{Manifest, Publisher, ServerPins};
use serde::{Deserialize, Serialize};

use crate::files::{self, Access, hashed_name};
use crate::signing::{self, Purpose, Signers, SigningKey};
use crate::{Project, Settings, versioned};

/// A manifest with a valid signature, but a lower version than one that was seen before.
#[derive(Debug, thiserror::Error)]
#[error(
    "its manifest went back from version {highest} to {found}; if that is meant, `rugstop unpin {server}` and pin it again"
)]
pub struct Rollback {
    server: String,
    found: u64,
    highest: u64,
}

#[derive(Serialize, Deserialize)]
struct HighestVersion {
    highest: u64,
}

pub fn read(path: &Path) -> Result<Option<Manifest>> {
    files::read_text_if_present(path)?.map(|text| parse(path, &text)).transpose()
}

fn parse(path: &Path, text: &str) -> Result<Manifest> {
    Manifest::parse(text).map_err(|error| anyhow!("{}: not a manifest: {error}", path.display()))
}

pub fn write(path: &Path, manifest: &Manifest, key: &SigningKey) -> Result<()> {
    let text = manifest.to_text();
    let signature = key.sign(Purpose::Manifest, text.as_bytes())?;
    files::write(path, text.as_bytes(), Access::Usual)?;
    files::write(&signing::signature_path(path), signature.as_bytes(), Access::Usual)
}

impl Project {
    /// `None` for a server whose publisher the user has not named. The error may be a [`Rollback`].
    pub fn publisher(&self, settings: &Settings, server: &str, pins: &ServerPins) -> Result<Option<Publisher>> {
        let (keys, path) = match (settings.publisher_keys(server), settings.manifest_path(server)) {
            (None, None) => return Ok(None),
            (Some(keys), Some(path)) => (keys, path),
            _ => bail!("the settings of {server} need both `publisher` and `manifest`"),
        };
        if self.holds(&keys) && self.needs_signature()? {
            bail!(
                "{} is inside the project, where the lock's signature does not cover it\n\
                 Write the key itself into `publisher`, or keep the file elsewhere.",
                keys.display()
            );
        }
        let text = signing::as_signed(&files::read_text(&path)?);
        Signers::read(&keys)?.check_file(Purpose::Manifest, &path, text.as_bytes()).map_err(|error| {
            anyhow!(
                "{} is not trusted: {error:#}\nGet the manifest and its signature from the publisher again.",
                path.display()
            )
        })?;
        let (manifest, seen) = (parse(&path, &text)?, self.seen_path(server));
        let remembered = versioned::read(&seen)?.map(|HighestVersion { highest }| highest);
        if let Some(highest) = remembered.max(pins.manifest_version).filter(|highest| *highest > manifest.version) {
            return Err(Rollback { server: server.to_owned(), found: manifest.version, highest }.into());
        } else if remembered != Some(manifest.version) && manifest.shares_a_pin(pins) {
            // This may fail on a read-only CI runner, where the version in the lock still protects.
            drop(versioned::write(&seen, &HighestVersion { highest: manifest.version }));
        }
        Ok(Some(Publisher { manifest, accepts_tightening: settings.accepts_tightening(server) }))
    }

    pub fn forget_manifests(&self, server: &str) -> Result<()> {
        files::remove_if_present(&self.seen_path(server)).context("cannot forget the manifest's version")
    }

    fn seen_path(&self, server: &str) -> PathBuf {
        self.state().join(format!("{}.manifest", hashed_name(server.as_bytes())))
    }
}
