//! Digests of arguments. With a key, equal calls can be matched and short arguments cannot be guessed.

use anyhow::{Context, Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use rugstop_contract::{Digest, json};
use serde_json::Value;
use sha2::Sha256;

use crate::Folders;
use crate::files::{self, Access};

const BYTES: usize = 32;

pub(super) struct Key(Hmac<Sha256>);

impl Key {
    pub(super) fn of_user(folders: &Folders) -> Result<Self> {
        let folder = folders.state.join("keys");
        let path = folder.join("arguments.key");
        if !path.exists() {
            let _turn = files::take_turn(&folder)?;
            if !path.exists() {
                let mut fresh = [0; BYTES];
                getrandom::fill(&mut fresh).ok().context("the system gives no random numbers")?;
                files::write(&path, &fresh, Access::Private)?;
            }
        }
        let bytes = files::read_if_present(&path)?.unwrap_or_default();
        ensure!(bytes.len() == BYTES, "{}: the key is damaged; delete it, and a new one is made", path.display());
        Ok(Self(Hmac::new_from_slice(&bytes)?))
    }

    pub(super) fn digest(&self, arguments: &Value) -> String {
        let mac: [u8; 32] = self.0.clone().chain_update(json::compact(arguments)).finalize().into_bytes().into();
        format!("hmac-{}", Digest::from(mac))
    }
}
