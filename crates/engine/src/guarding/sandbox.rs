//! Brings the sandbox's reports to a running guard, and lets a host pass that has been granted since the start.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rugstop_guard::{Mention, Policy};
use rugstop_sandbox::{HostRule, Report};
use rugstop_wire::Relay;

use super::policy_watcher::PolicyWatcher;
use super::services::Services;
use super::summary::Warning;
use crate::refusals::{self, Listener, Reply};

/// A guard's policy, for the thread that applies it and for the one that takes the sandbox's reports.
pub(super) struct SharedPolicy {
    watcher: PolicyWatcher,
    /// One that has been read, and that the guard does not have yet.
    unapplied: Option<Policy>,
    /// The sandbox has these rules itself, so what it refuses under one of them stays refused.
    first_hosts: Vec<HostRule>,
    new_hosts: Vec<HostRule>,
}

impl SharedPolicy {
    pub(super) fn new(watcher: PolicyWatcher, first: &Policy) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { watcher, unapplied: None, first_hosts: hosts_of(first), new_hosts: Vec::new() }))
    }

    /// The new policy, if one of its files has changed.
    pub(super) fn changed(&mut self) -> Option<Policy> {
        self.read_again();
        self.unapplied.take()
    }

    /// What to tell the sandbox, if a grant that is newer than the server covers this host.
    fn answer_for(&mut self, host: &str, port: u16) -> Option<String> {
        self.read_again();
        let (wanted, on_any_port) = (HostRule::exact(host, Some(port)).ok()?, HostRule::exact(host, None).ok()?);
        if self.new_hosts.contains(&wanted) || self.new_hosts.contains(&on_any_port) {
            return Some("allow".to_owned());
        }
        let covering = self.new_hosts.iter().filter(|rule| rule.covers(&wanted));
        // `*` is the last choice, since it does not cover a name that has a private address.
        covering.min_by_key(|rule| rule.is_public_internet()).map(|rule| format!("allow {rule}"))
    }

    fn read_again(&mut self) {
        if let Some(policy) = self.watcher.changed() {
            self.new_hosts = hosts_of(&policy).into_iter().filter(|rule| !self.first_hosts.contains(rule)).collect();
            self.unapplied = Some(policy);
        }
    }
}

fn hosts_of(policy: &Policy) -> Vec<HostRule> {
    let hosts = policy.pins.sandbox.iter().flat_map(|profile| &profile.allow.hosts);
    hosts.filter_map(|host| host.parse().ok()).collect()
}

pub(super) fn listen(services: Arc<Services>, policy: Arc<Mutex<SharedPolicy>>, relay: Relay) -> io::Result<Listener> {
    let (own_services, own_relay) = (services.clone(), relay.clone());
    let listener = Listener::start(move |report, reply: Reply| {
        if let Report::Stopped { text } = report {
            return services.alerts.warn(Warning::urgent(text));
        }
        let Some(refusal) = refusals::refusal_of(&report, &services.server, &services.project) else { return };
        if let Report::HostRefused { host, port, .. } = &report
            && let Some(answer) = policy.lock().answer_for(host, *port)
        {
            relay.consult(|guard, _| guard.sandbox_allowed(&refusal));
            return reply(&answer);
        }
        relay.consult(|guard, now| guard.sandbox_refused(refusal, Box::new(move || reply("allow")), now));
    })?;
    let (address, services) = (listener.address(), own_services);
    let refusal_at = move |mention: Mention| {
        let report = address.report_on(mention, &services.project)?;
        refusals::refusal_of(&report, &services.server, &services.project)
    };
    own_relay.consult(|guard, _| guard.check_paths_with(refusal_at));
    Ok(listener)
}
