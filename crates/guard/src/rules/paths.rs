//! Paths and URIs in each way that a server may read them. Only the text is looked at, so links are not followed.

use std::path::Path;

use percent_encoding::percent_decode_str;

/// Text that is still encoded after so many rounds is no honest path.
const MAX_DECODINGS: usize = 4;

pub(super) struct Places<'a> {
    pub(super) home: &'a Path,
    pub(super) folder: &'a Path,
}

/// The text, and what each round of decoding and each kind of slash makes of it.
fn readings(text: &str) -> Vec<String> {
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

fn spelled(path: &Path) -> String {
    path.to_string_lossy().replace('\\', "/")
}

/// With `~`, `file:` and a drive letter turned into a path from the root.
fn anchored(path: &str, places: &Places) -> Option<String> {
    let is_file = path.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"));
    let path = if is_file {
        path[5..].strip_prefix("//localhost").or(path[5..].strip_prefix("//")).unwrap_or(&path[5..])
    } else {
        path
    };
    match path.as_bytes() {
        [b'~'] | [b'~', b'/', ..] => {
            anchored(&(spelled(places.home) + &path[1..]), places).filter(|_| places.home.is_absolute())
        }
        [b'~' | b'$' | b'%', ..] => None,
        [_, b':', b'/' | b'\\', ..] => Some(format!("/{}", path.replace('\\', "/"))),
        _ if (is_file && !path.starts_with('/')) || path.contains("://") || path.trim() != path => None,
        _ => Some(path.to_owned()),
    }
}

/// `None` if it depends on how the server reads the path, or on where it resolves a relative one.
pub(super) fn is_under(path: &str, folders: &[String], places: &Places) -> Option<bool> {
    let of_reading = |path: &String| {
        let path = anchored(path, places)
            .filter(|path| !path.is_empty() && !path.contains(char::is_control) && !path.contains('\u{fffd}'))?;
        let (own, mut answer) = (steps(&path)?, Some(false));
        for folder in folders.iter().filter_map(|folder| anchored(&folder.replace('\\', "/"), places)) {
            let folder = match (path.starts_with('/'), folder.starts_with('/')) {
                (true, false) => anchored(&format!("{}/{folder}", spelled(places.folder)), places)?,
                (false, true) => {
                    answer = None;
                    continue;
                }
                _ => folder,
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
    };
    let answers: Vec<bool> = readings(path).iter().map(of_reading).collect::<Option<_>>()?;
    answers.iter().all(|answer| *answer == answers[0]).then(|| answers[0])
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
