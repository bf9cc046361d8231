//! The paths that no command should destroy.

const HOMES: [&str; 8] =
    ["~", "$home", "$env:userprofile", "$env:home", "$env:homepath", "%userprofile%", "%homepath%", "~root"];
const DRIVES: [&str; 2] = ["$env:systemdrive", "%systemdrive%"];
const SYSTEM: [&str; 14] =
    ["bin", "boot", "dev", "etc", "home", "lib", "opt", "root", "sbin", "usr", "var", "users", "windows", "system"];
const DISKS: [&str; 11] = ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "mapper/", "md", "dm-"];

/// The root, a home or a system folder, or all that is in one. `is_inside` says that the working directory is one.
pub(super) fn is_critical_path(path: &str, is_inside: bool) -> bool {
    let path = path.to_lowercase().replace('\\', "/");
    let mut parts = path.split('/');
    let mut steps = match parts.next().unwrap_or_default() {
        "" if !path.is_empty() => Vec::new(),
        first if DRIVES.contains(&first) || (first.len() == 2 && first.ends_with(':')) => Vec::new(),
        first if HOMES.contains(&first) => vec!["home", "me"],
        "." | "*" | ".." if is_inside => vec!["home", "me"],
        _ => return false,
    };
    for part in parts.filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { steps.truncate(steps.len().saturating_sub(1)) } else { steps.push(part) }
    }
    while steps.pop_if(|last| matches!(*last, "*" | "**" | ".*" | "*.*")).is_some() {}
    match steps[..] {
        [] | ["home" | "users", _] => true,
        [folder] => SYSTEM.contains(&folder),
        _ => false,
    }
}

/// `/{bin,usr}` is two paths.
pub(super) fn expanded(word: &str) -> Vec<String> {
    let parts = word.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    match parts.filter(|_| word.len() < 1000) {
        Some((before, (choices, after))) => {
            choices.split(',').map(|choice| format!("{before}{choice}{after}")).collect()
        }
        None => vec![word.to_owned()],
    }
}

pub(super) fn is_disk(path: &str) -> bool {
    let path = path.to_lowercase();
    path.strip_prefix("/dev/").is_some_and(|name| DISKS.iter().any(|disk| name.starts_with(disk)))
        || path.contains("physicaldrive")
}
