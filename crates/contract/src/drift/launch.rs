//! Changes in how a server is started. A script or package that is known on one side only is `info`, and blocks
//! nothing.

use std::collections::BTreeSet;

use serde_json::json;

use crate::text::REDACTED;
use crate::{Change, Grade, Grades, Launch, Package, RunnerSettings, Severity, values};

pub(super) fn changes(old: &Launch, new: &Launch) -> Vec<Change> {
    let mut changes = Vec::new();
    let is_same_command = (&old.command, &old.args, &old.url) == (&new.command, &new.args, &new.url);
    if !is_same_command {
        let (field, what) =
            if old.command.is_none() && new.command.is_none() { ("url", "URL") } else { ("command", "command") };
        changes.push(change(field, Severity::High, format!("the {what} changed")).showing(old.line(), new.line()));
    }
    match (&old.identity, &new.identity) {
        (Some(old), Some(new)) if old != new => changes.push(
            change("identity", Severity::High, format!("its {} is not the pinned one", new.subject()))
                .showing(old.to_string(), new.to_string()),
        ),
        (None, Some(new)) => {
            changes.push(change("identity", Severity::Info, format!("the lock does not hold {new} yet")))
        }
        _ => {}
    }
    // An earlier release redacted commands such as `TOKEN_CMD`, so its lock cannot say whether one has changed.
    let is_unpinned = |name: &String| match (old.env.get(name), new.env.get(name)) {
        (Some(Some(old)), Some(Some(new))) => Launch::is_command_variable(name) && old == REDACTED && new != REDACTED,
        _ => false,
    };
    for (name, command) in new.env.iter().filter(|(name, _)| is_unpinned(name)) {
        let added =
            change(Launch::UNPINNED, Severity::Info, format!("the lock does not hold the command in {name} yet"));
        changes.push(added.showing("", command.clone().unwrap_or_default()));
    }
    let mut compare = |field: &str, label: &str, old: Option<serde_json::Value>, new: Option<serde_json::Value>| {
        let found = values::changes(Grade::Metadata, label, old.as_ref(), new.as_ref()).into_iter();
        changes.extend(found.map(|found| Change { text: found.text, ..change(field, Severity::High, found.summary) }));
    };
    for name in old.env.keys().chain(new.env.keys()).filter(|name| !is_unpinned(name)).collect::<BTreeSet<_>>() {
        let [old, new] = [old, new].map(|launch| launch.env.get(name).map(|value| json!(value)));
        compare("env", &format!("variable {name}"), old, new);
    }
    for name in old.headers.keys().chain(new.headers.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [old, new].map(|launch| launch.headers.get(name).map(|value| json!(value)));
        compare("headers", &format!("header {name}"), old, new);
    }
    let text = |value: &Option<String>| value.as_deref().map(Into::into);
    compare("envFile", "the env file", text(&old.env_file), text(&new.env_file));
    compare("cwd", "the working directory", text(&old.cwd), text(&new.cwd));

    // A lock that names no host may be older than this field.
    if !old.hosts.is_empty() && old.hosts != new.hosts {
        let moved = change("hosts", Severity::High, "a secret value names another host");
        changes.push(moved.showing(old.host_list(), new.host_list()));
    }

    let edited = new.scripts.iter().filter(|(name, digest)| old.scripts.get(*name).is_some_and(|old| old != *digest));
    changes.extend(edited.map(|(name, _)| change("scripts", Severity::High, Launch::edit_of(name))));
    let added = new.scripts.keys().filter(|name| is_same_command && !old.scripts.contains_key(*name));
    let unpinned = |summary: String| change(Launch::UNPINNED, Severity::Info, summary);
    changes.extend(added.map(|name| unpinned(format!("the lock does not hold the script {name} yet"))));
    match (&old.runner_settings, &new.runner_settings) {
        (Some(old), Some(new)) => changes.extend(settings_changes(old, new)),
        (None, Some(new)) => changes.extend(new.iter().map(|(file, settings)| {
            let lines = Vec::from_iter(settings.iter().map(|(key, value)| format!("{key} = {value}")));
            unpinned(Launch::unpinned_settings(file)).showing(String::new(), lines.join("\n"))
        })),
        _ => {}
    }
    if let Some(package) = &new.package {
        let earlier = old.package.as_ref().filter(|old| old.name == package.name);
        changes.extend(
            package_change(earlier, package).filter(|change| is_same_command || change.ungraded > Severity::Info),
        );
    }
    changes
}

fn settings_changes(old: &RunnerSettings, new: &RunnerSettings) -> Vec<Change> {
    let named = old.iter().chain(new).flat_map(|(file, settings)| settings.keys().map(move |key| (file, key)));
    let mut changes = Vec::new();
    for (file, key) in named.collect::<BTreeSet<_>>() {
        let [old, new] = [old, new].map(|all| Some(json!(all.get(file)?.get(key)?)));
        for found in values::changes(Grade::Metadata, &format!("`{key}` in {file}"), old.as_ref(), new.as_ref()) {
            changes.push(Change { text: found.text, ..change(Launch::RUNNER_SETTINGS, Severity::High, found.summary) });
        }
    }
    changes
}

fn package_change(old: Option<&Package>, new: &Package) -> Option<Change> {
    let Package { name, version, .. } = new;
    let Some(old) = old else {
        let summary = format!("{name} resolves to {version}, which is not in the lock yet");
        return Some(change("package", Severity::Info, summary));
    };
    let algorithm = |integrity: &str| integrity.split(['-', ':']).next().map(str::to_owned);
    let list = |package: &Package| {
        Vec::from_iter(package.dependencies.iter().map(|(name, version)| format!("{name} {version}"))).join(", ")
    };
    match (&old.integrity, &new.integrity) {
        _ if old.version != *version => {
            Some(change("package", Severity::Info, format!("{name} now resolves to {version} (was {})", old.version)))
        }
        (Some(before), Some(after)) if before != after && algorithm(before) == algorithm(after) => Some(change(
            "package",
            Severity::High,
            format!("{name} {version} has other bytes than when it was approved"),
        )),
        _ => (old.dependencies != new.dependencies).then(|| {
            change("package", Severity::Info, format!("{name} has different dependencies"))
                .showing(list(old), list(new))
        }),
    }
}

fn change(field: &str, severity: Severity, summary: impl Into<String>) -> Change {
    Change {
        field: field.to_owned(),
        grades: Grades::new(),
        ungraded: severity,
        ..Change::new(Grade::Metadata, summary)
    }
}
