//! The manifest in which a server's author signs what the server offers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rugstop_contract::{Capture, Contract, Manifest, json};
use rugstop_store::signing::SigningKey;
use rugstop_store::{Project, Settings, files, publisher};

/// The next version of a manifest, before it is signed.
pub struct ManifestDraft {
    path: PathBuf,
    key: SigningKey,
    settings: Settings,
    manifest: Manifest,
}

impl ManifestDraft {
    /// Fails before any server is started if the key cannot be read, or the version is not above the file's.
    pub fn new(project: &Project, path: &Path, key: Option<&Path>, version: Option<u64>) -> Result<Self> {
        let key = SigningKey::read(&key.map(Path::to_owned).or(project.key_path()?).context("name a key with --key")?)?;
        let settings = project.settings()?;
        let earlier = publisher::read(path)?.map_or(0, |manifest| manifest.version);
        let mut manifest = Manifest::default();
        manifest.version = version.unwrap_or(earlier.saturating_add(1));
        ensure!(manifest.version > earlier, "{} is at version {earlier}, and a version must rise", path.display());
        Ok(Self { path: path.to_owned(), key, settings, manifest })
    }

    /// `server` is the name under which the settings may correct the tools' capabilities.
    pub fn add(&mut self, server: &str, contract: &Contract) {
        self.manifest.add(contract, |tool| self.settings.capabilities(server, tool));
    }

    pub fn add_capture(&mut self, server: &str, path: &Path) -> Result<()> {
        let (limits, shown) = (self.settings.limits(), || path.display().to_string());
        let value = json::parse(files::read_text(path)?.as_bytes(), limits.nesting).with_context(shown)?;
        let contract = Capture::from_json(value).and_then(|capture| capture.into_contract(&limits));
        self.add(server, &contract.with_context(shown)?);
        Ok(())
    }

    /// Writes the manifest, with its signature beside it.
    pub fn sign(self) -> Result<Manifest> {
        publisher::write(&self.path, &self.manifest, &self.key)?;
        Ok(self.manifest)
    }
}
