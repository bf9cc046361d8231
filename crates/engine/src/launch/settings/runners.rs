//! Which files each runner obeys.

use std::path::Path;

use rugstop_inspect::packages::{Call, Operand, Role, Tool, Word, program_name};

use super::Kind;

const BUN_ENV_FILES: &str = ".env .env.local .env.development .env.development.local .env.production \
                             .env.production.local .env.test .env.test.local";

fn each(names: &'static str, kind: Kind) -> Vec<(&'static str, Kind)> {
    names.split(' ').map(|name| (name, kind.clone())).collect()
}

/// The files that it looks for in its working folder and above.
pub(in crate::launch) fn of_runner(call: &Call) -> Vec<(&'static str, Kind)> {
    let manifests = |names| each(names, Kind::Manifest(manifest_keys(call)));
    let npm = || [each(".npmrc", Kind::Npm), manifests("package.json"), each("node_modules", Kind::Installed)].concat();
    let parts = match call.tool {
        Tool::Npm => vec![npm()],
        Tool::Pnpm => vec![
            npm(),
            each("pnpm-workspace.yaml", Kind::Npm),
            each(".pnpmfile.cjs .pnpmfile.mjs", Kind::Whole),
            each(".corepack.env", Kind::Env),
        ],
        Tool::Yarn => vec![npm(), each(".yarnrc.yml .yarnrc", Kind::Npm), each(".env.yarn .corepack.env", Kind::Env)],
        Tool::Bun => vec![npm(), each("bunfig.toml", Kind::Npm), each(BUN_ENV_FILES, Kind::Env)],
        Tool::Deno => vec![npm(), manifests("deno.json deno.jsonc")],
        Tool::Node if call.task().is_some() => vec![manifests("package.json"), each("node_modules", Kind::Installed)],
        Tool::Uv => vec![
            each("uv.toml pyproject.toml", Kind::Uv(call.operand.map(|command| command.text.to_owned()))),
            each("uv.lock", Kind::UvLock),
            each(".python-version", Kind::PythonVersion),
            each(".venv", Kind::Installed),
        ],
        Tool::Pipx => vec![each("__pypackages__", Kind::Installed)],
        _ => Vec::new(),
    };
    parts.concat()
}

/// The same for runners whose flags need not be understood.
pub(in crate::launch) fn of_other_runners(command: &[Word]) -> Vec<(&'static str, Kind)> {
    let names: Vec<_> = command.iter().take(4).map(|word| program_name(word.text)).collect();
    let of = |name: &String| match name.split('@').next().unwrap_or(name) {
        "dotenv" | "dotenv-cli" | "dotenvx" | "env-cmd" | "pipenv" => each(".env", Kind::Env),
        "cargo" => each(".cargo/config.toml .cargo/config", Kind::Whole),
        "dnx" | "dotnet" => each("nuget.config NuGet.config NuGet.Config", Kind::Whole),
        "compose" | "docker-compose" | "podman-compose" => each(
            "compose.yaml compose.yml compose.override.yaml compose.override.yml docker-compose.yaml \
             docker-compose.yml docker-compose.override.yaml docker-compose.override.yml",
            Kind::Compose,
        ),
        _ => Vec::new(),
    };
    names.iter().flat_map(of).collect()
}

/// The files that its own words name, as paths from its working folder.
pub(in crate::launch) fn named_by(call: &Call, folder: &Path) -> Vec<(String, Kind)> {
    let settings = match call.tool {
        Tool::Npm | Tool::Bun => Kind::Npm,
        Tool::Uv | Tool::UvTool => Kind::Uv(None),
        Tool::Deno => Kind::Manifest(manifest_keys(call)),
        _ => Kind::Whole,
    };
    let of_flag = |(role, word): &(Role, Word)| match role {
        Role::EnvFile => Some((word.text.to_owned(), Kind::Env)),
        Role::SettingsFile => Some((word.text.to_owned(), settings.clone())),
        Role::Requirements => Some((word.text.to_owned(), Kind::Whole)),
        _ => None,
    };
    let mut named: Vec<_> = call.values.iter().filter_map(of_flag).collect();
    // Python looks in the working folder before it looks among the installed packages.
    if let Some(package) = call.value(Role::Module).and_then(|module| module.text.split('.').next()) {
        named.extend([".py", ".pyc", "/__init__.py"].map(|ending| (format!("{package}{ending}"), Kind::Shadow)));
    }
    match (call.tool, call.operand) {
        (Tool::Pipx, Some(app)) => named.push((app.text.to_owned(), Kind::Shadow)),
        (Tool::Node, Some(main)) if folder.join(main.text).is_dir() => {
            named.push((format!("{}/package.json", main.text), Kind::Manifest(vec!["main".to_owned()])));
        }
        // With no value, `--env-file` means this one.
        (Tool::Deno, _) => named.push((".env".to_owned(), Kind::Env)),
        _ => {}
    }
    named
}

/// The kind of file that a variable's value names, if it names one.
pub(in crate::launch) fn named_by_variable(name: &str) -> Option<Kind> {
    match name.to_ascii_uppercase().as_str() {
        "NPM_CONFIG_USERCONFIG" | "NPM_CONFIG_GLOBALCONFIG" => Some(Kind::Npm),
        "UV_CONFIG_FILE" => Some(Kind::Uv(None)),
        "UV_ENV_FILE" | "DOTENV_CONFIG_PATH" => Some(Kind::Env),
        "PIP_CONFIG_FILE" | "PIP_CONSTRAINT" | "UV_CONSTRAINT" | "UV_OVERRIDE" => Some(Kind::Whole),
        _ => None,
    }
}

/// The task that is run with those around it, or the project's own command that would be taken for a package's.
fn manifest_keys(call: &Call) -> Vec<String> {
    let mut keys = Vec::new();
    if let Some(task) = call.task().map(|task| task.text) {
        keys.extend(["scripts.pre", "scripts.", "scripts.post", "tasks."].map(|start| format!("{start}{task}")));
    }
    if matches!(call.takes, Operand::Package | Operand::Command) {
        for word in call.operand.into_iter().chain(call.values_of(Role::Package)) {
            let unscoped = word.text.rsplit('/').next().unwrap_or(word.text);
            let unversioned = unscoped.split('@').next().unwrap_or(unscoped);
            keys.extend([format!("bin.{unscoped}"), format!("bin.{unversioned}")]);
        }
    }
    keys
}
