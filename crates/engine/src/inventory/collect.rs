//! Takes the inventory of this machine.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use rugstop_contract::Unchecked;
use rugstop_store::FailedCheck;
use rugstop_store::events::{EventKind, Reader};

use super::{FindingsByServer, Inventory};
use crate::check::{LiveCheck, Offered};
use crate::machine;
use crate::survey::SurveyOptions;
use crate::targets::{ConfigSelection, ServerGroup};
use crate::workspace::Workspace;

impl Inventory {
    /// The machine's name defaults to `USER@HOST`. With `live`, the pinned servers are also started and checked.
    pub fn take(
        workspace: &Workspace,
        configs: &ConfigSelection,
        machine_name: Option<String>,
        live: Option<&SurveyOptions>,
    ) -> Result<Self> {
        let own_name = || machine::user().map(|user| user + "@").unwrap_or_default() + &machine::host();
        let mut inventory = Self::new(workspace, machine_name.unwrap_or_else(own_name));
        let groups = configs.both_by_default().each_group(workspace);
        let targets = groups.iter().flatten().flat_map(|group| &group.targets);
        let selected = BTreeSet::from_iter(targets.map(|target| target.name.clone()));
        let (mut last_seen, mut unreached) = (inventory.read_last_seen(workspace), Vec::new());
        for group in groups {
            let mut checked = FindingsByServer::new();
            if let Ok(group) = &group {
                match live.map(|options| (options, group.trusted_settings())) {
                    Some((options, Ok(settings))) => {
                        let live =
                            LiveCheck { survey_options: options.clone(), is_partial: true, ..LiveCheck::default() };
                        let mut offered = Offered::new();
                        let report = live.check(group, settings, &mut offered)?;
                        last_seen.extend(offered.keys().map(|name| (name.clone(), Timestamp::now())));
                        checked.extend(offered.into_keys().map(|name| (name, Vec::new())));
                        for finding in report.findings {
                            if let Some(own) = checked.get_mut(&finding.server) {
                                own.push(finding);
                            }
                        }
                        unreached.extend(report.unchecked.into_iter().skip(group.broken.len()));
                    }
                    // A lock that cannot be trusted starts nothing, and `add` says why.
                    _ => match failed_checks(group) {
                        Ok(failed) => unreached.extend(failed),
                        Err(error) => inventory.add_error(&error),
                    },
                }
            }
            inventory.add(workspace, group, checked);
        }
        inventory.servers.retain(|server| configs.name.is_empty() || selected.contains(&server.name));
        for server in &mut inventory.servers {
            server.last_seen = last_seen.get(&server.name).map(|time| format!("{time:.0}"));
        }
        inventory.has_bad_file = !inventory.unchecked.is_empty();
        inventory.unchecked.append(&mut unreached);
        Ok(inventory)
    }

    /// The time of each server's last event.
    fn read_last_seen(&mut self, workspace: &Workspace) -> BTreeMap<String, Timestamp> {
        let mut last_seen = BTreeMap::new();
        let read = Reader::new(&workspace.folders).read(|event, _| {
            // A person's approval is no sign of the server itself.
            let server = event.server.clone().filter(|_| !event.kind.is(EventKind::Action));
            last_seen.extend(server.zip(event.timestamp()));
            Ok(true)
        });
        if let Err(error) = read {
            self.unchecked.push(Unchecked { server: "events".to_owned(), reason: format!("{error:#}") });
        }
        last_seen
    }
}

/// The pinned servers in use whose last check failed.
fn failed_checks(group: &ServerGroup) -> Result<Vec<Unchecked>> {
    let mut failed = group.project.failed_checks()?;
    failed.retain(|name, _| {
        let is_in_use = group.active().any(|target| target.name == *name) || group.skill_folders.contains_key(name);
        is_in_use && group.lock.servers.contains_key(name)
    });
    let unchecked = |(server, FailedCheck { time, reason })| Unchecked {
        server,
        reason: format!("its last check failed at {time}, and `rugstop diff` tries again: {reason}"),
    };
    Ok(failed.into_iter().map(unchecked).collect())
}
