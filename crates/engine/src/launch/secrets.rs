//! The vault's placeholders in a server's variables and headers.

use rugstop_contract::Invocation;
use rugstop_guard::{PLACEHOLDER, Vault};
pub(crate) use rugstop_inspect::secrets::launch_identity as identity;

/// Fills in the server's variables, its own and the inherited ones, or its headers. Returns the names of those that it could not.
pub(crate) fn fill_variables(invocation: &mut Invocation, vault: &Vault) -> Vec<String> {
    let inherited =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    for (name, value) in inherited.filter(|(_, value)| value.contains(PLACEHOLDER)) {
        invocation.env.entry(name).or_insert(Some(value));
    }
    let mut unfilled = Vec::new();
    let values: Vec<_> = match &mut invocation.remote {
        Some(remote) => {
            let with_secret = remote.headers.iter().filter(|(_, value)| value.contains(PLACEHOLDER));
            remote.vault_headers.extend(with_secret.map(|(name, _)| name.clone()));
            remote.headers.iter_mut().collect()
        }
        None => invocation.env.iter_mut().filter_map(|(name, value)| Some((name, value.as_mut()?))).collect(),
    };
    for (name, value) in values {
        *value = vault.fill(value, None).into_owned();
        unfilled.extend(value.contains(PLACEHOLDER).then(|| name.clone()));
    }
    unfilled
}

pub(crate) fn unfilled_advice(server: &str, variables: &[String]) -> String {
    let names = variables.join(", ");
    format!(
        "{names}: the vault has no such secret for this server as it is started now. Store one with \
         `rugstop vault set NAME --for {server}`, or, if it was stored before the launch changed, run \
         `rugstop vault bind NAME --for {server}`"
    )
}
