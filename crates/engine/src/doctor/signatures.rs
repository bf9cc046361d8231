//! Signatures, manifests and receipts.

use rugstop_contract::{Manifest, Publisher, text};
use rugstop_store::signing::{self, SigningKey};
use rugstop_store::{Settings, receipts};

use super::{Doctor, Level};
use crate::targets::ServerGroup;

impl Doctor<'_> {
    pub(super) fn check_signature(&mut self, group: &ServerGroup) {
        let (project, lock) = (&group.project, self.workspace.show(&group.project.lock_path));
        if let Some(Err(error)) = project.key_path().ok().flatten().map(|path| SigningKey::read(&path)) {
            self.problem(format!("{error:#}"), "Correct `signing.key` in your own settings.");
        }
        let Some(keys) = project.trust_paths().ok().and_then(|mut all| all.pop()) else {
            if signing::signature_path(&project.lock_path).exists() {
                let remedy = "Name the keys with `rugstop config set --global signing.trust FILE`, or RUGSTOP_TRUST.";
                self.note(format!("{lock} is signed, but no key is trusted, so nothing checks that."), remedy);
            }
            return;
        };
        self.or_report(group.trusted_settings());
        if project.holds(&keys) {
            let keys = self.workspace.show(&keys);
            let message = format!("{keys} is inside the project, so whoever can edit {lock} can swap it too.");
            self.note(message, "Keep the trusted keys outside the repository.");
        }
    }

    pub(super) fn check_manifests(&mut self, group: &ServerGroup, settings: &Settings) {
        for (server, pins) in &group.lock.servers {
            let publisher = group.project.publisher(settings, server, pins).unwrap_or_else(|error| {
                self.add_error(
                    Level::Problem,
                    &error.context(server.clone()),
                    "Its guard refuses everything until then.",
                );
                None
            });
            // A newer manifest may differ from the pins by tightenings, which only `diff` can tell.
            let may_differ =
                |one: &Publisher| one.accepts_tightening && pins.manifest_version < Some(one.manifest.version);
            let Some(publisher) = publisher.filter(|publisher| !may_differ(publisher)) else { continue };
            let pinned = pins.items.iter().filter(|(id, _)| Manifest::is_about(id.kind));
            let unsigned = pinned.filter(|(id, pin)| !publisher.manifest.lists_pin(id, pin)).count();
            if unsigned > 0 {
                let message =
                    format!("{server}: its publisher's manifest lacks {}.", text::count(unsigned, "approved item"));
                self.problem(message, "Get the manifest of the release that you run; `rugstop diff` names the items.");
            }
        }
    }

    pub(super) fn check_receipts(&mut self) {
        let Some(audit) = self.or_report(receipts::verify(&self.workspace.folders, None, None)) else { return };
        if !audit.problems.is_empty() {
            let message =
                format!("The event log is not as it was signed, in {}.", text::count(audit.problems.len(), "place"));
            let first = audit.problems.iter().find_map(|problem| problem.session.as_ref());
            let example = first.map(|session| format!(", such as {session}.jsonl")).unwrap_or_default();
            self.problem(message, format!("`rugstop receipts verify` names them{example}."));
        }
    }
}
