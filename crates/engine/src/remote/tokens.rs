//! One server's sign-in, in the vault. A running guard sees `login` and `logout` at its next request.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rugstop_contract::{Digest, Remote, SignIn};
use rugstop_store::Folders;
use rugstop_store::files::Stamp;
use rugstop_store::vault::Vault;

/// One remote server's OAuth tokens, kept in the vault.
pub(crate) struct VaultTokens {
    pub(crate) vault: Vault,
    url: String,
    known: Mutex<Option<(Stamp, Option<Arc<SignIn>>)>>,
}

impl VaultTokens {
    pub(crate) fn new(folders: &Folders, remote: &Remote) -> Arc<Self> {
        let url = rugstop_wire::parse_url(&remote.url).map_or(remote.url.clone(), String::from);
        Arc::new(Self { vault: Vault::new(folders), url, known: Mutex::default() })
    }

    pub(crate) fn read(&self) -> Result<Option<SignIn>> {
        Ok(self.vault.read()?.sign_ins.remove(&self.url))
    }

    /// The issuer that this client secret has been used with, for any server.
    pub(crate) fn issuer_of(&self, client_secret: &str) -> Result<Option<String>> {
        let (mut contents, digest) = (self.vault.read()?, digest_of(client_secret));
        let in_use = contents.sign_ins.values().filter_map(binding_of).find(|(known, _)| *known == digest);
        Ok(contents.issuers.remove(&digest).or(in_use.map(|(_, issuer)| issuer)))
    }

    pub(crate) fn replace(&self, sign_in: Option<SignIn>) -> Result<()> {
        let replaced = self.vault.update(|contents| {
            let earlier = contents.sign_ins.remove(&self.url);
            contents.issuers.extend(earlier.iter().chain(&sign_in).filter_map(binding_of));
            contents.sign_ins.extend(sign_in.map(|sign_in| (self.url.clone(), sign_in)));
            Ok(())
        });
        replaced.map(drop)
    }
}

fn digest_of(client_secret: &str) -> String {
    Digest::of_bytes(client_secret.as_bytes()).hex()
}

fn binding_of(sign_in: &SignIn) -> Option<(String, String)> {
    let secret = sign_in.client_secret.as_ref().filter(|_| !sign_in.is_registered_on_the_fly)?;
    Some((digest_of(secret), sign_in.issuer.clone()))
}

impl rugstop_wire::TokenStore for VaultTokens {
    fn current(&self) -> Option<Arc<SignIn>> {
        let (mut known, stamp) = (self.known.lock(), self.vault.stamp());
        known.take_if(|(earlier, _)| *earlier != stamp);
        let read = || self.read().inspect_err(|error| log::warn!("{error:#}")).ok().flatten().map(Arc::new);
        known.get_or_insert_with(|| (stamp, read())).1.clone()
    }

    fn edit(&self, edit: &mut dyn FnMut(&mut SignIn) -> Result<()>) -> Result<()> {
        self.vault.update(|contents| contents.sign_ins.get_mut(&self.url).map_or(Ok(()), edit)).map(drop)
    }
}
