//! Decides where a path or a `file:` URI leads, with links followed.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::files::Lookup;
use super::paths::{anchored, from_root, normalized, readings, steps};

/// What `~` and relative paths mean in one settings file, and a way to follow links.
pub(super) struct Places<'a> {
    pub(super) home: &'a Path,
    pub(super) folder: &'a Path,
    pub(super) lookup: &'a Lookup<'a>,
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
