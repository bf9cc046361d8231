//! What the parts of a running guard share.

use rugstop_store::Project;

use super::alerts::Alerts;
use super::current_settings::CurrentSettings;
use super::receipt_signer::ReceiptSigner;

/// What the guards of one process share. A proxy has a guard for each client.
pub(super) struct Services {
    pub(super) project: Project,
    /// The server's name in the lock.
    pub(super) server: String,
    pub(super) settings: CurrentSettings,
    pub(super) alerts: Alerts,
    pub(super) receipt_signer: ReceiptSigner,
    /// What the vault knows the running server's launch by, if that is approved.
    pub(super) launch_identity: Option<String>,
    /// Record calls for `canary replay`, whatever the settings say.
    pub(super) records_calls: bool,
}
