//! The names that clients give to the keys of a server's entry.

pub(crate) const COMMAND: [&str; 2] = ["command", "cmd"];
pub(crate) const ENV: [&str; 3] = ["env", "environment", "envs"];
/// Each key for the URL, with the guard's flag that stands for it, so that unwrapping needs nothing but the file.
/// Gemini CLI prefers them in this order.
pub(crate) const URL: [(&str, &str); 4] =
    [("httpUrl", "--http-url"), ("url", "--url"), ("serverUrl", "--server-url"), ("uri", "--uri")];
pub(crate) const TYPE: [&str; 2] = ["type", "transportType"];
pub(crate) const HEADERS: [&str; 2] = ["headers", "http_headers"];
pub(crate) const BEARER_KEY: &str = "bearer_token_env_var";
pub(crate) const NAMED_KEY: &str = "env_http_headers";
