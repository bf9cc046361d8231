//! One server in a config. The clients' ways of writing it do not conflict, so one reader knows them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rugstop_contract::Launch;
use rugstop_inspect::packages::program_name;
use rugstop_store::files::RealPath;

use crate::document::{Content, Document, Fault, Node};
use crate::remote::{self, Access, Flags, URL};
use crate::{Config, Input, Scope};

const COMMAND: [&str; 2] = ["command", "cmd"];
pub(crate) const ENV: [&str; 3] = ["env", "environment", "envs"];

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub config: Arc<Config>,
    /// The project that an entry of Claude Code's local scope is for.
    pub project: Option<PathBuf>,
    pub line: usize,
    pub is_disabled: bool,
    pub wrapper: Option<Wrapper>,
    pub server: Server,
    /// Variables that the client passes on by name.
    pub(crate) forwarded: Vec<String>,
    pub(crate) inputs: Vec<Input>,
}

#[derive(Clone, PartialEq)]
pub enum Server {
    /// As written, secrets included, and without the guard around it.
    Stdio(Launch),
    Remote(Launch, Access),
    BuiltIn,
    /// Why the entry cannot be used. The file's other entries still can.
    Invalid(String),
}

/// The words before the server's own: `rugstop run … --`. For a remote server, those that do not tell of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Wrapper(pub Vec<String>);

impl Wrapper {
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        let joined = self.0.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
        joined.or_else(|| self.0.iter().skip_while(|word| *word != flag).nth(1).map(String::as_str))
    }

    fn take(config: &Config, words: &mut Vec<String>) -> Option<Self> {
        let is_remote = || Flags::take(&mut words.clone()).url().is_some();
        let end = match words.iter().position(|word| word == "--") {
            Some(end) => Some(end).filter(|end| end + 1 < words.len())?,
            None => is_remote().then(|| words.len() - 1)?,
        };
        // A repository could hide any program behind the guard's name, so a path there is a launch like any other.
        let is_trusted = !words[0].contains(['/', '\\'])
            || config.scope == Scope::User
            || std::env::current_exe().is_ok_and(|own| own == Path::new(&words[0]))
            || (Path::new(&words[0]).is_absolute()
                && Path::new(&words[0]).real().is_ok_and(|real| !real.starts_with(&config.places.root)));
        let is_guard = program_name(&words[0]) == "rugstop" && words[..end].iter().any(|word| word == "run");
        (is_guard && is_trusted).then(|| Self(words.drain(..=end).collect()))
    }
}

impl Entry {
    /// The name under which it is pinned, unless another server has that.
    pub fn pin_name(&self) -> &str {
        let wrapper = self.wrapper.as_ref();
        wrapper.and_then(|wrapper| wrapper.value_of("--name").or(wrapper.value_of("--server"))).unwrap_or(&self.name)
    }

    pub fn written(&self) -> Option<&Launch> {
        match &self.server {
            Server::Stdio(launch) | Server::Remote(launch, _) => Some(launch),
            _ => None,
        }
    }

    /// Tells it from the file's other entries.
    pub fn label(&self) -> String {
        self.project.as_ref().map_or(self.name.clone(), |project| format!("{} in {}", self.name, project.display()))
    }
}

/// Where an entry keeps its command line.
pub(crate) struct Spot<'a> {
    pub(crate) holder: &'a Node,
    pub(crate) key: &'static str,
    /// A string, or a list with the arguments in it.
    pub(crate) command: &'a Node,
}

impl<'a> Spot<'a> {
    /// A remote entry's URL stands where its guard's command will.
    pub(crate) fn of_url(entry: &'a Node) -> Option<Self> {
        let holder = transport(entry);
        URL.iter().find_map(|(key, _)| Some(Self { holder, key, command: holder.get(key)? }))
    }

    pub(crate) fn of(entry: &'a Node) -> Option<Self> {
        let holder = transport(entry);
        let (key, command) = COMMAND.iter().find_map(|key| Some((*key, holder.get(key)?)))?;
        Some(match command.get("path") {
            Some(path) => Self { holder: command, key: "path", command: path },
            None => Self { holder, key, command },
        })
    }
}

/// Cline nests it.
pub(crate) fn transport(entry: &Node) -> &Node {
    entry.get("transport").filter(|nested| !nested.pairs().is_empty()).unwrap_or(entry)
}

pub(crate) fn has_server(entry: &Node) -> bool {
    COMMAND.iter().chain(URL.iter().map(|(key, _)| key)).any(|key| transport(entry).get(key).is_some())
}

pub(crate) fn read(
    config: &Arc<Config>,
    document: &Document,
    name: String,
    project: Option<PathBuf>,
    node: &Node,
) -> Entry {
    let says = |key: &str, value: &str| {
        node.get(key).and_then(Node::text).is_some_and(|text| text.eq_ignore_ascii_case(value))
    };
    let is_disabled = says("disabled", "true") || says("enabled", "false") || says("enable", "false");
    let mut wrapper = None;
    let server = server(config, node, &mut wrapper);
    let forwarded = ["env_vars", "env_keys"].iter().flat_map(|key| node.get(key).map(Node::items).unwrap_or_default());
    let inputs = ["inputs", "mcp.inputs", "settings.mcp.inputs"].iter().find_map(|key| document.root.at(key));
    Entry {
        name,
        config: Arc::clone(config),
        project,
        line: document.line_of(node),
        is_disabled,
        wrapper,
        server: server.unwrap_or_else(|fault| Server::Invalid(fault.located(&config.path, document.text))),
        forwarded: forwarded.filter_map(|name| name.get("name").unwrap_or(name).text()).map(str::to_owned).collect(),
        inputs: inputs.map(Node::items).unwrap_or_default().iter().filter_map(Input::read).collect(),
    }
}

fn server(config: &Config, node: &Node, wrapper: &mut Option<Wrapper>) -> Result<Server, Fault> {
    node.members("a server's entry")?;
    let text = |holder: &Node, key: &str| {
        holder.get(key).and_then(Node::text).filter(|text| !text.is_empty()).map(str::to_owned)
    };
    let url = URL.iter().find_map(|(key, _)| text(transport(node), key));
    let says_remote =
        text(transport(node), "type").is_some_and(|kind| !matches!(kind.to_lowercase().as_str(), "stdio" | "local"));
    let Some(Spot { holder, command, .. }) = Spot::of(node).filter(|_| url.is_none() || !says_remote) else {
        return match url {
            Some(url) => remote(node, &url, &Flags::default()),
            None if config.client.has_built_ins || text(node, "type").is_some_and(|kind| kind == "builtin") => {
                Ok(Server::BuiltIn)
            }
            None => Err(node.fault("the entry has neither `command` nor `url`")),
        };
    };
    holder.members("a server's entry")?;
    let mut words = match &command.content {
        Content::Scalar(program) => vec![program.trim().to_owned()],
        _ => command.texts("`command`")?,
    };
    words.extend(holder.get("args").map(|args| args.texts("`args`")).transpose()?.unwrap_or_default());
    if words.first().is_none_or(String::is_empty) {
        return Err(command.fault("`command` is empty"));
    }
    *wrapper = Wrapper::take(config, &mut words);
    if let Some(Wrapper(own)) = wrapper.as_mut().filter(|_| words.is_empty()) {
        let flags = Flags::take(own);
        return remote(node, flags.url().unwrap_or_default(), &flags);
    }
    let path = |key| {
        [holder, node]
            .into_iter()
            .find_map(|place| place.get(key))
            .and_then(Node::text)
            .filter(|path| !path.is_empty())
            .map(str::to_owned)
    };
    Ok(Server::Stdio(Launch {
        command: Some(words.remove(0)),
        args: words,
        url,
        env: variables([holder, node])?,
        env_file: path("envFile"),
        cwd: path("cwd"),
        ..Launch::default()
    }))
}

fn remote(node: &Node, url: &str, flags: &Flags) -> Result<Server, Fault> {
    let holder = transport(node);
    remote::read(holder, url, flags, variables([holder, node])?).map(|(launch, access)| Server::Remote(launch, access))
}

fn variables(places: [&Node; 2]) -> Result<BTreeMap<String, Option<String>>, Fault> {
    let env = places.into_iter().find_map(|place| ENV.iter().find_map(|key| place.get(key)));
    let variable = |(name, value): &(String, Node)| match &value.content {
        Content::Null | Content::Scalar(_) => Ok((name.clone(), value.text().map(str::to_owned))),
        _ => Err(value.fault(format!("the variable `{name}` must be a string"))),
    };
    env.map(|env| env.members("`env`")).transpose()?.unwrap_or_default().iter().map(variable).collect()
}
