//! Paths and URIs in each way that a server may read them.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::files::Lookup;

/// Text that is still encoded after so many rounds is no honest path.
const MAX_DECODINGS: usize = 4;

pub(super) struct Places<'a> {
    pub(super) home: &'a Path,
    pub(super) folder: &'a Path,
    pub(super) lookup: &'a Lookup<'a>,
}

/// The text, and what each round of decoding and each kind of slash makes of it.
pub(super) fn readings(text: &str) -> Vec<String> {
    let decoded =
        |text: &String| Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|next| next != text);
    let mut all: Vec<_> = std::iter::successors(Some(text.to_owned()), decoded).take(MAX_DECODINGS + 1).collect();
    let others =
        all.iter().flat_map(|one| [one.replace('\\', "/"), one.replace(['\\', '／', '＼'], "/").replace('．', ".")]);
    all.extend(others.filter(|one| one != text).collect::<Vec<_>>());
    all
}

/// Without `.` and with `..` applied. `None` if a relative path leads above its start.
fn steps(path: &str) -> Option<Vec<&str>> {
    let mut steps = Vec::new();
    for step in path.split('/').filter(|step| !matches!(*step, "" | ".")) {
        match step {
            ".." => _ = steps.pop().or(path.starts_with('/').then_some(""))?,
            _ => steps.push(step),
        }
    }
    Some(steps)
}

/// A path from the root, with `.` and `..` applied to its text.
pub(super) fn normalized(path: &str) -> String {
    format!("/{}", steps(path).unwrap_or_default().join("/"))
}

/// A folder of this machine in the form that [`anchored`] gives.
pub(super) fn from_root(folder: &Path) -> String {
    format!("/{}", spelled(folder).trim_start_matches('/'))
}

fn spelled(path: &Path) -> String {
    path.to_string_lossy().replace('\\', "/")
}

/// With `~`, `file:` and a drive letter turned into a path from the root.
pub(super) fn anchored(path: &str, home: &Path) -> Option<String> {
    let is_file = path.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"));
    let path = if is_file {
        path[5..].strip_prefix("//localhost").or(path[5..].strip_prefix("//")).unwrap_or(&path[5..])
    } else {
        path
    };
    match path.as_bytes() {
        [b'~'] | [b'~', b'/', ..] => home.is_absolute().then(|| from_root(home) + &path[1..]),
        [b'~' | b'$' | b'%', ..] => None,
        [_, b':', b'/' | b'\\', ..] => Some(format!("/{}", path.replace('\\', "/"))),
        _ if (is_file && !path.starts_with('/')) || path.contains("://") || path.trim() != path => None,
        _ => Some(path.to_owned()),
    }
}

/// `None` if it depends on how the server reads the path, on where it resolves a relative one, or on a link.
pub(super) fn is_under(path: &str, folders: &[String], places: &Places) -> Option<bool> {
    let folders: Vec<_> =
        folders.iter().filter_map(|folder| anchored(&folder.replace('\\', "/"), places.home)).collect();
    let of_reading = |path: &String| {
        let path = anchored(path, places.home)
            .filter(|path| !path.is_empty() && !path.contains(char::is_control) && !path.contains('\u{fffd}'))?;
        let as_written = is_written_under(&path, &folders, places)?;
        let working = places.lookup.files.working_folders.iter().filter(|_| !path.starts_with('/'));
        let mut starts = working.map(|folder| from_root(folder)).chain([from_root(places.folder)]);
        starts
            .all(|start| leads_under(&path, &folders, &start, places.lookup) == Some(as_written))
            .then_some(as_written)
    };
    let answers: Vec<bool> = readings(path).iter().map(of_reading).collect::<Option<_>>()?;
    answers.iter().all(|answer| *answer == answers[0]).then(|| answers[0])
}

fn is_written_under(path: &str, folders: &[String], places: &Places) -> Option<bool> {
    let (own, mut answer) = (steps(path)?, Some(false));
    for folder in folders {
        let folder = match (path.starts_with('/'), folder.starts_with('/')) {
            (true, false) => format!("{}/{folder}", from_root(places.folder)),
            (false, true) => {
                answer = None;
                continue;
            }
            _ => folder.clone(),
        };
        let wanted = steps(&folder)?;
        if own.starts_with(&wanted) {
            return Some(true);
        }
        // Some file systems ignore case.
        let is_alike = own.len() >= wanted.len()
            && own.iter().zip(&wanted).all(|(one, other)| one.to_lowercase() == other.to_lowercase());
        answer = answer.filter(|_| !is_alike);
    }
    answer
}

/// The same with links followed, and with relative paths taken from `start`.
fn leads_under(path: &str, folders: &[String], start: &str, lookup: &Lookup) -> Option<bool> {
    let whole = |path: &str| if path.starts_with('/') { path.to_owned() } else { format!("{start}/{path}") };
    let folders: Vec<_> = folders.iter().filter_map(|folder| lookup.real(&whole(folder))).collect();
    let [one, other] =
        lookup.targets(&whole(path))?.map(|real| folders.iter().any(|folder| Path::new(&real).starts_with(folder)));
    (one == other).then_some(one)
}

/// Where links take a `file:` URI, or a pattern for such URIs. Empty for any other, and `None` if they have no end.
pub(super) fn uris_behind_links(uri: &str, lookup: &Lookup) -> Option<Vec<String>> {
    let decoded = percent_decode_str(uri).decode_utf8_lossy();
    let is_file = uri.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"));
    let Some(path) = anchored(&decoded, Path::new("")).filter(|_| is_file) else { return Some(Vec::new()) };
    let moved = lookup.targets(&path)?.into_iter().filter(|real| *real != normalized(&path));
    Some(moved.map(|real| format!("file://{real}")).collect())
}

pub(super) fn readings_of_uri(uri: &str) -> Vec<String> {
    let mut all = readings(uri);
    let resolved = all.iter().flat_map(|uri| {
        let (scheme, rest) = uri.split_once("://")?;
        let (host, path) = rest.split(['?', '#']).next()?.split_once('/')?;
        let host = if scheme.eq_ignore_ascii_case("file") && host == "localhost" { "" } else { host };
        let ending = if path.ends_with('/') { "/" } else { "" };
        Some(format!("{scheme}://{host}/{}{ending}", steps(&format!("/{path}"))?.join("/")))
    });
    all.extend(resolved.collect::<Vec<_>>());
    all
}
