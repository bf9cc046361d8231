//! Releases on a Python index, through the user's `uv`, or else `pip`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use rugstop_contract::json;
use rugstop_store::files;
use rugstop_store::files::RealPath;

use super::{Installed, Release, choose_command, manager};
use crate::{launch, launch_text};

const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const PROGRAMS: &str = if cfg!(windows) { "venv/Scripts" } else { "venv/bin" };

/// Neither installer prints dates, so their index is asked.
pub(super) fn releases(name: &str, folder: &Path) -> Result<Vec<Release>> {
    let variable =
        ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"].into_iter().find_map(|name| std::env::var(name).ok());
    let index = variable.or_else(|| manager(&[PYTHON, "-m", "pip", "config", "get", "global.index-url"], folder).ok());
    let index = index.as_deref().unwrap_or("https://pypi.org/simple").trim().trim_end_matches('/');
    let url = rugstop_wire::parse_url(&format!("{index}/{name}/")).map_err(|error| anyhow!("its index: {error}"))?;
    let page = rugstop_wire::get(&url, "application/vnd.pypi.simple.v1+json", Duration::from_secs(60));
    let (status, body) = page.map_err(|reason| anyhow!(reason))?;
    ensure!(status == 200, "its index answers with HTTP {status}; check the name");
    let page = json::parse(&body, 16).ok().context("its index gives no JSON, and so no dates")?;
    let mut dates = BTreeMap::<&str, Timestamp>::new();
    for file in page["files"].as_array().into_iter().flatten() {
        let published = file["upload-time"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        if let Some((version, published)) = file["filename"].as_str().and_then(version_in).zip(published) {
            dates.entry(version).and_modify(|first| *first = published.min(*first)).or_insert(published);
        }
    }
    let release = |(version, published): (&str, _)| {
        let is_prerelease = version.replace("post", "").contains(char::is_alphabetic);
        Release { version: version.to_owned(), published, is_prerelease }
    };
    Ok(dates.into_iter().map(release).collect())
}

fn version_in(file: &str) -> Option<&str> {
    match file.strip_suffix(".whl") {
        Some(wheel) => wheel.split('-').nth(1),
        None => file.strip_suffix(".tar.gz").or(file.strip_suffix(".zip"))?.rsplit('-').next(),
    }
}

/// Once a package is in the environment, its Python is not run here again: that would run the package's `.pth` files.
pub(super) fn install(
    name: &str,
    version: &str,
    until: Option<Timestamp>,
    bin: Option<&str>,
    folder: &Path,
) -> Result<Installed> {
    let (spec, python) = (format!("{name}=={version}"), folder.join(PROGRAMS).join("python"));
    let python = &*python.to_string_lossy();
    let has_uv = rugstop_wire::is_installed(&launch_text::invocation_of(&["uv"]));
    ensure!(has_uv || until.is_none(), "--as-released needs uv");
    manager(if has_uv { &["uv", "venv", "--no-project", "venv"] } else { &[PYTHON, "-m", "venv", "venv"] }, folder)?;
    let runtime =
        Path::new(manager(&[python, "-c", "import sys; print(sys._base_executable)"], folder)?.trim()).real()?;
    let before = until.map(|until| format!("--exclude-newer={until}"));
    let installer: &[&str] = if has_uv {
        &["uv", "pip", "install", "--link-mode=copy", "--python", python]
    } else {
        &[python, "-m", "pip", "install"]
    };
    manager(&[installer, &["--only-binary=:all:", &spec], before.as_deref().as_slice()].concat(), folder)?;

    let pattern =
        format!("{}/venv/[Ll]ib/**/site-packages/*.dist-info", glob::Pattern::escape(&folder.to_string_lossy()));
    let (mut dependencies, mut entry_points) = (BTreeMap::new(), String::new());
    for info in glob::glob(&pattern)?.flatten() {
        match info.file_stem().and_then(|stem| stem.to_str()?.split_once('-')) {
            Some((own, _)) if launch::normal_name(own) == name => {
                entry_points = files::read_text_if_present(&info.join("entry_points.txt"))?.unwrap_or_default()
            }
            other => dependencies.extend(other.map(|(name, version)| (launch::normal_name(name), version.to_owned()))),
        }
    }
    let section = entry_points.lines().skip_while(|line| line.trim() != "[console_scripts]").skip(1);
    let commands =
        section.take_while(|line| !line.starts_with('[')).filter_map(|line| Some(line.split_once('=')?.0.trim()));
    let program = folder.join(PROGRAMS).join(choose_command(&Vec::from_iter(commands), bin, name)?);
    Ok(Installed { program, runtime, dependencies })
}
