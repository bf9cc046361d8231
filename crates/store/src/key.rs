//! Digests of arguments. With a key, equal calls can be matched and short arguments cannot be guessed.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ring::hmac;
use rugstop_contract::{Digest, json};
use serde_json::Value;

use crate::Folders;
use crate::files::{self, Access};

const BYTES: usize = 32;

pub(crate) struct Key(hmac::Key);

impl Key {
    pub(crate) fn path(folders: &Folders) -> PathBuf {
        folders.state.join("keys").join("arguments.key")
    }

    pub(crate) fn of_user(folders: &Folders) -> Result<Self> {
        let path = Self::path(folders);
        if !path.exists() {
            let _turn = files::take_turn(path.parent().unwrap_or(&path))?;
            if !path.exists() {
                let mut fresh = [0; BYTES];
                getrandom::fill(&mut fresh).ok().context("the system gives no random numbers")?;
                files::write(&path, &fresh, Access::Private)?;
            }
        }
        let bytes = files::read_if_present(&path)?.unwrap_or_default();
        ensure!(bytes.len() == BYTES, "{}: the key is damaged; delete it, and a new one is made", path.display());
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    pub(crate) fn digest(&self, arguments: &Value) -> String {
        format!("hmac-{}", Digest::of_sum(hmac::sign(&self.0, &json::compact(arguments)).as_ref()))
    }
}
