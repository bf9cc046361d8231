//! Signs the event log, verifies it, and writes it out as a dossier.

use std::path::Path;

use anyhow::{Result, ensure};
use rugstop_contract::{Digest, text};
use rugstop_render::receipts::DossierPage;
use rugstop_store::Folders;
use rugstop_store::files::{self, Access};
use rugstop_store::receipts::{self, Verification, dossier};
use rugstop_store::signing::Signers;

/// Signs the events that no guard has signed. A session with a finding is left out, as that would vouch for tampering.
pub fn sign(folders: &Folders) -> Result<Verification> {
    let mut result = receipts::verify(folders, None, None)?;
    ensure!(
        result.receipts > 0 || !result.chains.is_empty() || !result.problems.is_empty(),
        "there are no events; `rugstop run` writes them"
    );
    let mut claims = Vec::new();
    for chain in &mut result.chains {
        if let Some(claim) = chain.claim.take() {
            claims.push(claim);
            chain.unsigned = 0;
        }
    }
    result.receipts += claims.len() as u64;
    result.head = receipts::append(folders, claims)?.or(result.head);
    Ok(result)
}

/// Checks a dossier, or else this machine's log, against its receipts. `head` is a hash that must still be in them.
pub fn verify(
    folders: &Folders,
    dossier: Option<&Path>,
    public_key: Option<&Path>,
    head: Option<Digest>,
) -> Result<Verification> {
    let result = match (dossier, public_key.map(Signers::read).transpose()?) {
        (Some(path), Some(signers)) if path.is_dir() => {
            let page_problem = dossier::check_signature(&path.join("dossier.md"), &signers)?;
            let mut result = dossier::verify(&path.join("dossier.json"), signers, head)?;
            result.problems.extend(page_problem);
            result
        }
        (Some(path), Some(signers)) => dossier::verify(path, signers, head)?,
        (_, signers) => receipts::verify(folders, signers, head)?,
    };
    let events = text::count(result.events() as usize, "event");
    ensure!(
        result.receipts > 0 || !result.problems.is_empty(),
        "nothing to check: {events} and no receipt; `rugstop receipts sign` makes one"
    );
    Ok(result)
}

/// Signs the log, and writes `dossier.json` and `dossier.md` with their signatures into `folder`.
pub fn export(folders: &Folders, folder: &Path) -> Result<Verification> {
    sign(folders)?;
    let (mut page, page_path) = (DossierPage::default(), folder.join("dossier.md"));
    let result = dossier::write(folders, &folder.join("dossier.json"), |event| page.add(event))?;
    let key = files::read_text(&receipts::public_key_path(folders))?;
    files::write(&page_path, page.markdown(&result, &key).as_bytes(), Access::Private)?;
    dossier::sign(folders, &page_path)?;
    Ok(result)
}
