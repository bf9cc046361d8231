//! Makes signatures: itself with a plain key file, and through `ssh-keygen` with every other key.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

use super::{Purpose, Signers};
use crate::files::{self, Access};

/// An SSH key that rugstop signs with.
pub struct SigningKey {
    path: PathBuf,
    /// `None` for a key that needs a passphrase, an agent or a device.
    plain: Option<PrivateKey>,
    public: Option<PublicKey>,
}

impl SigningKey {
    /// A private key, or the public half of one that ssh-agent holds.
    pub fn read(path: &Path) -> Result<Self> {
        let text = super::as_signed(&files::read_text(path)?);
        let private = PrivateKey::from_openssh(text.trim()).ok();
        let public = private.as_ref().map(|key| key.public_key().clone()).or(PublicKey::from_openssh(text.trim()).ok());
        if public.is_none() && !text.contains("PRIVATE KEY-----") {
            bail!("{}: not an SSH key; `ssh-keygen -t ed25519 -f FILE` makes one", path.display());
        }
        let plain = private.filter(|key| !key.is_encrypted() && key.algorithm() == Algorithm::Ed25519);
        Ok(Self { path: path.to_owned(), plain, public })
    }

    /// Makes an Ed25519 key. Its public half is added to `path.pub`, where earlier keys stay.
    pub(crate) fn create(path: &Path, comment: &str) -> Result<()> {
        let key = PrivateKey::new(Ed25519Keypair::from_seed(&crate::random::bytes()?).into(), comment)?;
        let public = path.with_added_extension("pub");
        let all = files::read_text_if_present(&public)?.unwrap_or_default() + &key.public_key().to_openssh()? + "\n";
        files::write(&public, all.as_bytes(), Access::Private)?;
        files::write(path, key.to_openssh(LineEnding::LF)?.as_bytes(), Access::Private)
    }

    /// Whether signing may ask for a passphrase or a PIN in the terminal.
    pub fn may_ask(&self) -> bool {
        self.plain.is_none() && self.path.extension().is_none_or(|ending| ending != "pub")
    }

    /// A trust list with only this key's public half.
    pub fn as_signers(&self) -> Signers {
        Signers::of(self.public.clone(), &self.path)
    }

    pub(crate) fn public_line(&self) -> Option<String> {
        self.public.as_ref()?.to_openssh().ok()
    }

    pub fn sign(&self, purpose: Purpose, mut content: impl Read) -> Result<String> {
        if let Some(key) = &self.plain {
            let sum = super::hash(&ring::digest::SHA512, content)?;
            return Ok(key.sign_prehash(purpose.namespace(), HashAlg::Sha512, sum.as_ref())?.to_pem(LineEnding::LF)?);
        }
        let mut input = tempfile::tempfile()?;
        std::io::copy(&mut content, &mut input)?;
        input.rewind()?;
        let mut command = Command::new("ssh-keygen");
        command.args(["-q", "-Y", "sign", "-n", purpose.namespace(), "-f"]).arg(&self.path);
        // It asks for a passphrase or a touch on the terminal itself.
        let output = command.stdin(input).stderr(Stdio::inherit()).output().with_context(|| {
            format!("{}: this key needs OpenSSH's `ssh-keygen`, which cannot be started", self.path.display())
        })?;
        ensure!(
            output.status.success() && SshSig::from_pem(&output.stdout).is_ok(),
            "{}: `ssh-keygen` did not sign; for a public key, `ssh-add -l` must list its private half",
            self.path.display()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
