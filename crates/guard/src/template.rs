//! Whether a URI template (RFC 6570) can give a URI.

use regex::Regex;

pub(crate) fn matches(template: &str, uri: &str) -> bool {
    let prefix = template.split('{').next().unwrap_or_default();
    // A value can also finish a `..` that the template's last segment begins.
    let folder = prefix.trim_end_matches(|letter| letter != '/' && letter != '\\');
    [prefix, folder].iter().all(|fixed| uri.strip_prefix(fixed).is_some_and(|rest| !climbs(rest)))
        && expression(template).is_some_and(|pattern| pattern.is_match(uri))
}

/// `..` would lead out of the place that the template names, and URL parsers skip what could disguise it.
fn climbs(rest: &str) -> bool {
    let path = rest.split(['?', '#']).next().unwrap_or_default().to_ascii_lowercase();
    let decoded = path.replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    rest.contains(char::is_control) || decoded.split(['/', '\\']).any(|segment| segment.trim() == "..")
}

fn expression(template: &str) -> Option<Regex> {
    let mut pattern = String::from("^");
    let mut rest = template;
    while let Some((literal, open)) = rest.split_once('{') {
        let (variable, after) = open.split_once('}')?;
        pattern += &regex::escape(literal);
        pattern += match variable.chars().next()? {
            '+' => ".*",
            '#' => "(#.*)?",
            '.' => r"(\.[^/?#]*)?",
            '/' if variable.contains(['*', ',']) => "(/[^?#]*)?",
            '/' => "(/[^/?#]*)?",
            ';' => "(;[^/?#]*)?",
            '?' | '&' => "([?&][^#]*)?",
            // The specification's own `file:///{path}` means a path with slashes, and so does FastMCP's `{rest*}`.
            _ if variable.ends_with('*') || variable.to_ascii_lowercase().ends_with("path") => "[^?#]*",
            _ => "[^/?#]*",
        };
        rest = after;
    }
    Regex::new(&format!("{pattern}{}$", regex::escape(rest))).ok()
}
