//! Reads a command line: the runners and interpreters in it, and the packages or the image that it runs.

mod calls;
mod programs;

pub use calls::{Call, Word, calls, commands};
pub use programs::{Operand, Role, Tool};

/// Where a package comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Registry {
    Npm,
    Jsr,
    PyPi,
    Image,
    /// A repository, as npm names one: the revision follows `#`.
    NpmGit,
    /// A repository, as pip names one: the revision follows `@`.
    PipGit,
    /// An archive or a module at an address.
    Url,
}

/// A package as a command line names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec<'a> {
    pub registry: Registry,
    pub tool: Tool,
    /// The place in the command line of the runner, such as `npx`.
    pub runner: usize,
    /// The place of the word that holds the spec.
    pub word: usize,
    offset: usize,
    /// As written: `name@^1.2`.
    pub text: &'a str,
    pub name: &'a str,
    /// What follows the name and any extras.
    version: &'a str,
    is_flag_value: bool,
}

/// A program's name without its folder and without what Windows adds.
pub fn program_name(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_ascii_lowercase();
    [".exe", ".cmd", ".bat"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name).to_owned()
}

impl<'a> Spec<'a> {
    /// The package that has the server's command. A local path is no spec.
    pub fn find(words: &'a [String]) -> Option<Self> {
        commands(words).iter().flat_map(|command| calls(command)).find_map(|call| {
            let (own, beside) = (Self::own(&call), Self::beside(&call));
            let has_command = |spec: &&Self| call.operand.is_some_and(|command| command.text == spec.name);
            own.iter().chain(&beside).find(has_command).or(own.first()).cloned()
        })
    }

    /// Every package that the line installs, in its order.
    pub fn all(words: &'a [String]) -> Vec<Self> {
        let calls = commands(words).into_iter().flat_map(|command| calls(&command));
        let mut all: Vec<_> = calls.flat_map(|call| [Self::own(&call), Self::beside(&call)].concat()).collect();
        all.sort_by_key(|spec| (spec.word, spec.offset));
        all
    }

    fn own(call: &Call<'a>) -> Vec<Self> {
        if call.value(Role::Package).is_some() {
            return call.values_of(Role::Package).filter_map(|word| Self::read(call, word, true)).collect();
        }
        let is_package = matches!(call.takes, Operand::Package | Operand::Image) || call.tool == Tool::Deno;
        call.operand.filter(|_| is_package).and_then(|word| Self::read(call, word, false)).into_iter().collect()
    }

    fn beside(call: &Call<'a>) -> Vec<Self> {
        call.values_of(Role::With).flat_map(requirements).filter_map(|word| Self::read(call, word, true)).collect()
    }

    fn read(call: &Call<'a>, word: Word<'a>, is_flag_value: bool) -> Option<Self> {
        let (registry, word) = locate(call, word)?;
        let text = word.text;
        let (name, version) = split(registry, text)?;
        // What a variable holds is not known here.
        if name.contains('$') || version.contains('$') {
            return None;
        }
        let (tool, runner, offset) = (call.tool, call.program.index, word.offset);
        Some(Self { registry, tool, runner, word: word.index, offset, text, name, version, is_flag_value })
    }

    /// Whether the same line can run other code tomorrow.
    pub fn is_floating(&self) -> bool {
        let exact = match self.registry {
            Registry::Image => return !self.version.contains("@sha256:"),
            Registry::NpmGit | Registry::PipGit => return !is_digest(self.version.get(1..).unwrap_or_default()),
            Registry::Url => {
                let mut parts = self.text.split(['/', '@', '-', '_', '=', '#']).skip(3);
                return !parts.any(|part| is_digest(part) || starts_with_version(part.trim_start_matches('v')));
            }
            Registry::Npm | Registry::Jsr => {
                self.version.strip_prefix('@').map(|rest| rest.trim_start_matches(['=', 'v']))
            }
            Registry::PyPi => self.version.trim().strip_prefix("==").or(self.version.strip_prefix('@')).map(str::trim),
        };
        !exact.is_some_and(|version| {
            let numbers: Vec<_> = version.split(['-', '+']).next().unwrap_or_default().split('.').collect();
            let is_whole = numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok());
            let is_single =
                version.starts_with(|c: char| c.is_ascii_digit()) && !version.contains(['*', ',', ' ', '|']);
            is_single && (is_whole || self.registry == Registry::PyPi)
        })
    }

    /// The spec for exactly this version, commit or digest. An address has no place for one.
    pub fn exactly(&self, version: &str) -> String {
        let unversioned = &self.text[..self.text.len() - self.version.len()];
        match self.registry {
            Registry::NpmGit => format!("{unversioned}#{version}"),
            Registry::Url => self.text.to_owned(),
            Registry::PyPi if self.is_flag_value || !self.version.starts_with('@') => {
                format!("{unversioned}=={version}")
            }
            _ => format!("{unversioned}@{version}"),
        }
    }

    /// Puts exactly this version into the words that the spec was found in. Of several, the last comes first.
    pub fn write_exactly(&self, version: &str, words: &mut [String]) {
        let range = self.offset..self.offset + self.text.len();
        if let Some(word) = words.get_mut(self.word).filter(|word| word.get(range.clone()) == Some(self.text)) {
            word.replace_range(range, &self.exactly(version));
        }
    }
}

fn is_digest(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn starts_with_version(text: &str) -> bool {
    text.split('.').take(2).filter(|number| number.parse::<u64>().is_ok()).count() == 2
}

/// `--with a,b[x,y]>=1,<2` names two packages.
fn requirements(list: Word<'_>) -> Vec<Word<'_>> {
    let (mut found, mut start, mut is_in_extras) = (Vec::new(), 0, false);
    for (at, character) in list.text.char_indices() {
        is_in_extras = character == '[' || (is_in_extras && character != ']');
        if character == ',' && !is_in_extras && list.text[at + 1..].starts_with(char::is_alphanumeric) {
            found.push(list.part(std::mem::replace(&mut start, at + 1), at));
        }
    }
    found.push(list.part(start, list.text.len()));
    found
}

/// Where a word's package comes from, and the part of the word that names it there.
fn locate<'a>(call: &Call, word: Word<'a>) -> Option<(Registry, Word<'a>)> {
    let text = word.text;
    let from = |marks: &[&str]| {
        let is_at_start = |at: &usize| *at == 0 || text[..*at].trim_end().ends_with('@');
        marks.iter().filter_map(|mark| text.find(mark)).find(is_at_start).map(|at| word.part(at, text.len()))
    };
    let url = from(&["https://", "http://"]);
    match call.tool {
        Tool::Container => Some((Registry::Image, word)),
        Tool::Uv | Tool::UvTool | Tool::Pipx => match from(&["git+"]) {
            Some(git) => Some((Registry::PipGit, git.part(0, git.text.find('#').unwrap_or(git.text.len())))),
            None => Some(url.map_or((Registry::PyPi, word), |url| (Registry::Url, url))),
        },
        Tool::Deno => {
            let named = |prefix, registry| Some((registry, without_path(word.strip_prefix(prefix)?)));
            let bare = (call.takes == Operand::Package).then_some((Registry::Npm, word));
            named("npm:", Registry::Npm)
                .or(named("jsr:", Registry::Jsr))
                .or(url.map(|url| (Registry::Url, url)))
                .or(bare)
        }
        _ => {
            let repository = text.split('#').next().unwrap_or(text);
            let is_shorthand = !repository.starts_with(['.', '/', '~'])
                && repository.matches('/').count() == 1
                && !repository.contains([':', '@'])
                && !matches!(repository.rsplit('.').next(), Some("js" | "cjs" | "mjs" | "ts" | "tgz"));
            let is_hosted = repository.ends_with(".git")
                || (repository.starts_with("https://github.com/")
                    && repository.trim_end_matches('/').split('/').count() == 5);
            let git = from(&["git+", "git://", "git@", "github:", "gitlab:", "bitbucket:", "gist:"]);
            let git = git.filter(|git| git.text.contains(':')).or(url.filter(|_| is_hosted));
            match (git.or(is_shorthand.then_some(word)), url) {
                (Some(git), _) => Some((Registry::NpmGit, git)),
                (_, Some(url)) => Some((Registry::Url, url)),
                _ => {
                    Some((Registry::Npm, from(&["npm:"]).and_then(|alias| alias.strip_prefix("npm:")).unwrap_or(word)))
                }
            }
        }
    }
}

/// `@scope/name@1` of Deno's `@scope/name@1/module`.
fn without_path(word: Word<'_>) -> Word<'_> {
    let end = word.text.match_indices('/').nth(usize::from(word.text.starts_with('@')));
    word.part(0, end.map_or(word.text.len(), |(at, _)| at))
}

fn split(registry: Registry, text: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "@/._-".contains(c))
    };
    let at = |place: Option<usize>| text.split_at(place.unwrap_or(text.len()));
    match registry {
        Registry::Npm | Registry::Jsr => {
            let (name, version) = at(text.get(1..)?.find('@').map(|at| at + 1));
            let is_local = name.ends_with(".tgz") || version.contains(':');
            (is_name(name) && name.starts_with('@') == name.contains('/') && !is_local).then_some((name, version))
        }
        Registry::PyPi => {
            let (name, rest) = at(text.find(['[', '@', '=', '>', '<', '~', '!', ' ']));
            let version = rest.rsplit(']').next().unwrap_or(rest);
            let is_local = name.contains('/') || [".whl", ".tar.gz"].iter().any(|ending| name.ends_with(ending));
            (is_name(name) && !is_local && !version.contains([':', '/'])).then_some((name, version))
        }
        Registry::Image => Some(at(text.find('@'))),
        Registry::NpmGit => Some(at(text.find('#'))),
        Registry::PipGit => {
            // An `@` before the path ends a user's name.
            let host = text.find("://")? + 3;
            let path = host + text[host..].find('/')?;
            Some(at(text[path..].find('@').map(|at| path + at)))
        }
        Registry::Url => Some((text, "")),
    }
}
