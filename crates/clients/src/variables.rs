//! `${NAME}`, `${NAME:-default}` and `${env:NAME}`.

/// Fills in variables from the environment. One that is not set stays as written, and joins `unset`.
pub(crate) fn expand(text: &str, unset: &mut Vec<String>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, (inside, after))) =
        rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok().or(default.map(str::to_owned));
        expanded += before;
        expanded += &value.unwrap_or_else(|| {
            unset.push(name.to_owned());
            format!("${{{inside}}}")
        });
        rest = after;
    }
    expanded + rest
}
