//! Signatures in OpenSSH's format, which `ssh-keygen -Y verify` checks without rugstop.

mod key;
mod signers;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use key::SigningKey;
use ring::digest::{self, Algorithm};
pub use signers::Signers;

/// The variable that names the trusted keys.
pub const TRUST_VARIABLE: &str = "RUGSTOP_TRUST";

/// A signature is valid for one purpose only, which OpenSSH calls its namespace.
#[derive(Clone, Copy)]
pub enum Purpose {
    Lock,
    Manifest,
    Receipt,
    Dossier,
    Checksums,
}

impl Purpose {
    pub fn namespace(self) -> &'static str {
        match self {
            Self::Lock => "rugstop",
            Self::Manifest => "rugstop-manifest",
            Self::Receipt => "rugstop-receipt",
            Self::Dossier => "rugstop-dossier",
            Self::Checksums => "file",
        }
    }
}

/// Where `ssh-keygen` puts the signature of a file.
pub fn signature_path(signed: &Path) -> PathBuf {
    signed.with_added_extension("sig")
}

/// Text is signed as git stores it, so that a checkout with CRLF line ends verifies too.
pub(crate) fn as_signed(text: &str) -> String {
    text.replace("\r\n", "\n")
}

pub fn sha256_of_file(path: &Path) -> Result<rugstop_contract::Digest> {
    let sum = std::fs::File::open(path).and_then(|file| hash(&digest::SHA256, file));
    Ok(rugstop_contract::Digest::of_sum(sum.with_context(|| format!("cannot read {}", path.display()))?.as_ref()))
}

fn hash(algorithm: &'static Algorithm, mut content: impl Read) -> io::Result<digest::Digest> {
    let (mut sum, mut chunk) = (digest::Context::new(algorithm), [0; 16 << 10]);
    loop {
        match content.read(&mut chunk)? {
            0 => return Ok(sum.finish()),
            length => sum.update(&chunk[..length]),
        }
    }
}
