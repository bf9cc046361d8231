//! The parts of a git repository through which a later `git` command, run by the user, would start a program.
//!
//! Where a path is given as its names, they are in lower case.

use std::path::Path;

use super::names::{fold, split};

/// The protected parts of a repository at the top of its own folder.
pub(super) const AT_TOP: [&str; 2] = ["hooks", "config"];

/// Settings that start no program and name no file. A `*` stands for a subsection, such as a branch.
const HARMLESS: &str = "core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase \
    core.symlinks core.precomposeunicode core.autocrlf core.eol core.safecrlf core.quotepath core.longpaths \
    core.sparsecheckout core.sparsecheckoutcone extensions.objectformat extensions.refstorage user.name user.email \
    init.defaultbranch pull.rebase pull.ff push.default push.autosetupremote fetch.prune merge.ff gc.auto \
    commit.gpgsign tag.gpgsign branch.*.remote branch.*.pushremote branch.*.merge branch.*.rebase \
    branch.*.description remote.*.url remote.*.pushurl remote.*.fetch remote.*.push remote.*.tagopt remote.*.mirror \
    remote.*.prune remote.*.promisor remote.*.partialclonefilter submodule.*.url submodule.*.active";

/// People who work only in linked worktrees mostly call the repository `.bare`.
fn is_repository_name(name: &str) -> bool {
    name.ends_with(".git") || name == ".bare"
}

/// Where the names inside a repository's own folder begin, for each such folder on the path.
fn starts<'a>(names: &'a [&str]) -> impl Iterator<Item = usize> + 'a {
    names.iter().enumerate().filter(|(_, name)| is_repository_name(name)).map(|(at, _)| at + 1)
}

/// The names that may be a repository's own files, with their positions. A submodule's lie some folders deeper.
fn own_files<'a>(names: &'a [&str]) -> impl Iterator<Item = (usize, &'a str)> {
    starts(names).flat_map(move |start| {
        let is_nested = matches!(names.get(start), Some(&("modules" | "worktrees")));
        let inside = names.iter().copied().enumerate().skip(start).take(if is_nested { usize::MAX } else { 1 });
        // Branches can have any name. The name right after `modules` is a submodule's.
        inside.take_while(move |(at, name)| *at == start + 1 || !matches!(*name, "refs" | "logs" | "objects"))
    })
}

/// How many names of this path lead to a protected part of a repository.
pub(super) fn protected_depth(names: &[&str]) -> Option<usize> {
    let last = names.last()?;
    let is_protected = |(at, name): &(usize, &str)| match *name {
        "hooks" => at + 1 < names.len() && !last.ends_with(".sample"),
        "config" | "config.worktree" | "commondir" => at + 1 == names.len(),
        _ => false,
    };
    own_files(names).find(is_protected).map(|(at, _)| at + 1)
}

/// Whether a link here would give a repository other hooks or settings.
pub(super) fn is_on_route(names: &[&str]) -> bool {
    // `git init` makes a link of its own, to see whether the file system has them.
    let is_folder_of_git = |(at, name): (usize, &str)| {
        at + 1 == names.len()
            && (matches!(name, "hooks" | "modules" | "worktrees") || !matches!(names[at - 1], ".git" | ".bare"))
    };
    names.last() == Some(&".git") || own_files(names).any(is_folder_of_git)
}

/// Whether these rules protect the hooks and settings of a repository in this folder.
pub(super) fn is_known_repository(folder: &Path) -> bool {
    let head = fold(&folder.join("head"));
    let names = split(&head);
    own_files(&names).any(|(at, _)| at + 1 == names.len())
}

/// The names by which git knows a folder for a repository.
pub(super) const MARKS: [&str; 4] = ["HEAD", "objects", "refs", "commondir"];

/// Whether git would take this folder for a repository, although these rules do not protect its hooks and settings.
/// `has` says which of the [`MARKS`] are in it.
pub(super) fn is_unknown_repository(folder: &Path, has: impl Fn(&str) -> bool) -> bool {
    !is_known_repository(folder) && has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

/// Whether this is a repository's settings file.
pub(super) fn is_settings(names: &[&str]) -> bool {
    names.last() == Some(&"config") && protected_depth(names) == Some(names.len())
}

/// The values of a setting, in the sections whose names begin with `section`.
pub(super) fn values<'a>(text: &'a str, section: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let (mut is_in_section, lines) = (false, text.trim_start_matches('\u{feff}').lines());
    let values = lines.filter_map(move |mut line| {
        if let Some((header, rest)) = line.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (is_in_section, line) = (header.to_ascii_lowercase().starts_with(section), rest);
        }
        let (_, value) =
            line.split_once('=').filter(|(own, _)| is_in_section && own.trim().eq_ignore_ascii_case(key))?;
        match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => value.split(['#', ';']).next().map(str::trim),
        }
    });
    values.filter(|value| !value.is_empty())
}

/// Whether new settings differ from the old only in harmless ones.
pub(super) fn is_harmless_change(old: &[u8], new: &[u8]) -> bool {
    other_settings(&String::from_utf8_lossy(old)) == other_settings(&String::from_utf8_lossy(new))
}

/// Every line that is not plainly harmless, with its section. After one that is hard to read, that is every line.
fn other_settings(text: &str) -> Vec<(&str, &str)> {
    let (mut header, mut section, mut is_lost) = ("", String::new(), false);
    let mut others = Vec::new();
    for whole in text.split_terminator('\n') {
        let line = whole.trim_matches([' ', '\t', '\r']);
        // A backslash at the end joins two lines, and a header can have a setting after it.
        is_lost |= line.ends_with('\\') || line.contains(['\r', '\0', '\u{feff}']);
        is_lost |= line.starts_with('[') && section_of(line).is_none();
        if is_lost {
            others.push((header, whole));
        } else if let Some(name) = section_of(line) {
            (header, section) = (line, name);
        } else if !(line.is_empty() || line.starts_with(['#', ';']) || is_harmless(&section, line)) {
            others.push((header, line));
        }
    }
    others
}

/// `core` for `[core]`, and `branch.*` for `[branch "main"]`.
fn section_of(line: &str) -> Option<String> {
    let inside = line.strip_prefix('[')?.strip_suffix(']')?;
    let (name, mark) = match inside.split_once(" \"") {
        Some((name, rest)) => (name, rest.strip_suffix('"').filter(|rest| !rest.contains(['"', '\\'])).map(|_| ".*")?),
        None => (inside, ""),
    };
    name.chars().all(|one| one.is_ascii_alphanumeric() || one == '-').then(|| name.to_ascii_lowercase() + mark)
}

fn is_harmless(section: &str, line: &str) -> bool {
    let (key, value) = line.split_once('=').unwrap_or((line, ""));
    let key = format!("{section}.{}", key.trim_end().to_ascii_lowercase());
    // A remote such as `ext::COMMAND` is a program, and quotes could hide that.
    let is_address = key.ends_with("url") || key.ends_with("remote");
    HARMLESS.split(' ').any(|harmless| harmless == key)
        && !(is_address && (value.contains("::") || value.contains('"')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hooks_and_settings_are_protected_and_branches_of_those_names_are_not() {
        let is_protected = |path: &str| protected_depth(&path.split('/').collect::<Vec<_>>()).is_some();
        for path in
            [".git/config", "a/.git/hooks/pre-commit", "a.git/config", ".git/modules/a/b/hooks/x", ".git/commondir"]
        {
            assert!(is_protected(path), "{path}");
        }
        for path in ["config", ".git/refs/heads/config", ".git/modules/a/refs/heads/hooks/x", ".git/hooks/a.sample"] {
            assert!(!is_protected(path), "{path}");
        }
    }

    #[test]
    fn a_setting_is_found_however_it_is_written() {
        let text =
            "\u{feff}[Core] hooksPath=a # note\r\n\tHOOKSPATH = \"b #c\"\n# hooksPath = d\n[user]\nhooksPath = e";
        assert_eq!(Vec::from_iter(values(text, "core", "hookspath")), ["a", "b #c"]);
    }

    #[test]
    fn only_harmless_settings_may_change() {
        let old = "[core]\n\tpager = less\n";
        let may_add = |lines: &str| is_harmless_change(old.as_bytes(), format!("{old}{lines}\n").as_bytes());
        assert!(may_add("[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a\n[user]\n\tname = A"));
        for lines in [
            "\tfsmonitor = true",
            "[include]\npath = other",
            "[user] name = a\n[core] editor = true",
            "[user]\nname = a\\\n[branch \"a\"]\nmerge = b",
            "[remote \"a\"]\nurl = ext:\"\":true",
        ] {
            assert!(!may_add(lines), "{lines}");
        }
        assert!(!is_harmless_change(old.as_bytes(), b"[core]\n"));
    }
}
