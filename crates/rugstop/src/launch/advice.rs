//! What is unwise about a launch, approved or not.

use rugstop_clients::Places;
use rugstop_contract::{Finding, ItemId, Kind, Launch, Severity};
use rugstop_inspect::packages::{Registry, Spec};

use super::installed;
use crate::targets::Target;
use crate::written::{command_of, words_of};

const WHOLE_FOLDERS: [&str; 9] =
    ["", "~", "$HOME", "${HOME}", "${env:HOME}", "{env:HOME}", "${userHome}", "%USERPROFILE%", "${env:USERPROFILE}"];

pub(crate) fn advise(target: &Target, launch: &Launch, places: &Places) -> Vec<Finding> {
    let words = words_of(&command_of(launch));
    let advice = [(Kind::Floating, floating(target, &words, launch, places)), (Kind::Scope, too_wide(&words))];
    let finding = |(kind, message): (Kind, Option<String>)| {
        Some(Finding {
            file: target.file(),
            ..Finding::new(kind, Severity::Low, &target.name, ItemId::SERVER, message?)
        })
    };
    advice.into_iter().filter_map(finding).collect()
}

/// The argument that names a floating package, by its place, as it would be with the version that was seen.
pub(crate) fn exact_argument(target: &Target, launch: &Launch, places: &Places) -> Option<(usize, String)> {
    let words: Vec<_> = launch.words().cloned().collect();
    let spec = floating_spec(target, &words, places)?;
    Some((
        spec.word.checked_sub(1)?,
        words[spec.word].replace(spec.text, &spec.exactly(&launch.package.as_ref()?.version)),
    ))
}

fn floating_spec<'a>(target: &Target, words: &'a [String], places: &Places) -> Option<Spec<'a>> {
    let is_projects =
        |spec: &Spec| target.invocation.as_ref().is_ok_and(|run| installed::in_project(run, places, spec).is_some());
    Spec::find(words).filter(|spec| spec.is_floating() && !is_projects(spec))
}

fn floating(target: &Target, words: &[String], launch: &Launch, places: &Places) -> Option<String> {
    let spec = floating_spec(target, words, places)?;
    let (version, lookup) = match (&launch.package, spec.registry) {
        (Some(package), _) => (package.version.as_str(), String::new()),
        (_, Registry::Npm) => ("VERSION", format!(" (`npm view {} version` gives it)", spec.text)),
        (_, Registry::PyPi) => ("VERSION", format!(" (`pip index versions {}` gives it)", spec.name)),
        (_, Registry::Image) => ("sha256:DIGEST", format!(" (`docker images --digests {}` gives it)", spec.text)),
    };
    let mut exact = words.to_vec();
    exact[spec.word] = words[spec.word].replace(spec.text, &spec.exactly(version));
    let line = Launch { args: exact, ..Launch::default() }.line();
    Some(format!("{} can be other code at any start; use `{line}`{lookup}", spec.text))
}

fn too_wide(words: &[String]) -> Option<String> {
    let server = words.iter().position(|word| word.to_lowercase().contains("filesystem"))?;
    let is_whole = |word: &&String| {
        let path = word.replace('\\', "/");
        let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
        match parts[..] {
            [only] => !word.is_empty() && (WHOLE_FOLDERS.contains(&only) || (only.len() == 2 && only.ends_with(':'))),
            [drive, "home" | "Users"] | [drive, "home" | "Users", _] => drive.is_empty() || drive.ends_with(':'),
            _ => false,
        }
    };
    let folder = words[server + 1..].iter().find(is_whole)?;
    Some(format!(
        "this server may use all of `{folder}`, keys and other servers' configs included; give it only the folders that it needs"
    ))
}
