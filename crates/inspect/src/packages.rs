//! Finds the package or the image that a command line runs.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Registry {
    Npm,
    PyPi,
    Image,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Spec<'a> {
    pub registry: Registry,
    /// The place in the command line of the runner's last word, such as `npx` or the `run` of `uv tool run`.
    pub runner: usize,
    /// The place of the word that holds the spec.
    pub word: usize,
    /// As written: `name@^1.2`.
    pub text: &'a str,
    pub name: &'a str,
    /// What follows the name and any extras.
    version: &'a str,
    is_flag_value: bool,
}

struct Runner {
    registry: Registry,
    commands: &'static [&'static [&'static str]],
    package_flags: &'static [&'static str],
    /// Flags that take no value for images, and flags that take one for the others.
    flags: &'static str,
}

const RUNNERS: [Runner; 3] = [
    Runner {
        registry: Registry::Npm,
        commands: &[
            &["npx"],
            &["bunx"],
            &["pnpx"],
            &["npm", "exec"],
            &["npm", "x"],
            &["pnpm", "dlx"],
            &["yarn", "dlx"],
            &["bun", "x"],
        ],
        package_flags: &["-p", "--package"],
        flags: "--registry --cache --prefix --userconfig --loglevel --node-options -c --call -w --workspace",
    },
    Runner {
        registry: Registry::PyPi,
        commands: &[&["uvx"], &["uv", "tool", "run"], &["pipx", "run"]],
        package_flags: &["--from", "--spec"],
        flags: "-p --python -w --with --with-editable --with-requirements --index --default-index -i --index-url \
                --extra-index-url -f --find-links -c --constraints --overrides --env-file --cache-dir --directory \
                --project --exclude-newer --prerelease --resolution --index-strategy --refresh-package --pip-args",
    },
    Runner {
        registry: Registry::Image,
        commands: &[&["docker", "run"], &["podman", "run"], &["docker", "container", "run"], &["nerdctl", "run"]],
        package_flags: &[],
        flags: "-i -t -it -ti -d -q -P --rm --init --interactive --tty --detach --privileged --read-only --quiet \
                --no-healthcheck --publish-all",
    },
];

/// A program's name without its folder and without what Windows adds.
pub fn program_name(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_ascii_lowercase();
    [".exe", ".cmd", ".bat"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name).to_owned()
}

impl<'a> Spec<'a> {
    /// The runner may stand after `cmd /c`, `env` or the like. A local path or a URL is no spec.
    pub fn find(words: &'a [String]) -> Option<Self> {
        let (runner, start) = (0..words.len().min(6)).find_map(|start| {
            let mut all =
                RUNNERS.iter().flat_map(|runner| runner.commands.iter().map(move |command| (runner, command)));
            let (program, rest) = (program_name(&words[start]), &words[start + 1..]);
            let found =
                all.find(|(_, command)| command[0] == program && rest.iter().take(command.len() - 1).eq(&command[1..]));
            found.map(|(runner, command)| (runner, start + command.len()))
        })?;
        let mut index = start;
        let (text, is_flag_value) = loop {
            let word = words.get(index)?;
            let (flag, value) = word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
            if runner.package_flags.contains(&flag) {
                index += usize::from(value.is_none());
                break (value.or(words.get(index).map(String::as_str))?, true);
            } else if !word.starts_with('-') {
                break (word.as_str(), false);
            }
            let is_listed = runner.flags.split(' ').any(|known| known == flag);
            index +=
                1 + usize::from(value.is_none() && word != "--" && is_listed != (runner.registry == Registry::Image));
        };
        let (name, version) = split(runner.registry, text)?;
        Some(Self { registry: runner.registry, runner: start - 1, word: index, text, name, version, is_flag_value })
    }

    /// Whether the same line can run other code tomorrow.
    pub fn is_floating(&self) -> bool {
        let exact = match self.registry {
            Registry::Image => return !self.version.contains("@sha256:"),
            Registry::Npm => self.version.strip_prefix('@').map(|rest| rest.trim_start_matches(['=', 'v'])),
            Registry::PyPi => self.version.strip_prefix("==").or(self.version.strip_prefix('@')),
        };
        !exact.is_some_and(|version| {
            let numbers: Vec<_> = version.split(['-', '+']).next().unwrap_or_default().split('.').collect();
            let is_whole = numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok());
            let is_single =
                version.starts_with(|c: char| c.is_ascii_digit()) && !version.contains(['*', ',', ' ', '|']);
            is_single && (is_whole || self.registry == Registry::PyPi)
        })
    }

    /// The spec for exactly this version, or digest.
    pub fn exactly(&self, version: &str) -> String {
        let unversioned = &self.text[..self.text.len() - self.version.len()];
        match self.registry {
            Registry::Image => format!("{}@{version}", self.text),
            Registry::PyPi
                if self.is_flag_value
                    || self.version.starts_with(['=', '>', '<', '~', '!'])
                    || self.version.is_empty() =>
            {
                format!("{unversioned}=={version}")
            }
            _ => format!("{unversioned}@{version}"),
        }
    }
}

fn split(registry: Registry, text: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "@/._-".contains(c))
    };
    match registry {
        Registry::Npm => {
            let (name, version) = text.split_at(text.get(1..)?.find('@').map_or(text.len(), |at| at + 1));
            (is_name(name) && name.starts_with('@') == name.contains('/') && !version.contains([':', '$']))
                .then_some((name, version))
        }
        Registry::PyPi => {
            let (name, rest) = text.split_at(text.find(['[', '@', '=', '>', '<', '~', '!']).unwrap_or(text.len()));
            let version = rest.rsplit(']').next().unwrap_or(rest);
            (is_name(name) && !name.contains('/') && !name.ends_with(".whl") && !version.contains([':', '$']))
                .then_some((name, version))
        }
        Registry::Image => Some(text.split_at(text.find('@').unwrap_or(text.len()))).filter(|_| !text.contains('$')),
    }
}
