//! Paths and URIs in each way that a server may read them.

use std::path::Path;

use percent_encoding::percent_decode_str;

/// Text that is still encoded after so many rounds is no honest path.
const MAX_DECODINGS: usize = 4;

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
pub(super) fn steps(path: &str) -> Option<Vec<&str>> {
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
    format!("/{}", folder.to_string_lossy().replace('\\', "/").trim_start_matches('/'))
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
