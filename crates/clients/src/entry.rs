//! The servers in an `mcpServers` file.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use rugstop_contract::Invocation;

use crate::document::{Document, Fault, Node};
use crate::variables::expand;

pub struct Entry {
    pub name: String,
    pub disabled: bool,
    pub transport: Transport,
    /// Variables that the entry uses and the environment lacks.
    pub unset: Vec<String>,
}

pub enum Transport {
    Stdio(Invocation),
    Remote,
    /// Why the entry cannot be used. The file's other entries still can.
    Invalid(String),
}

pub fn read_config(path: &Path) -> Result<Vec<Entry>> {
    let document = Document::read(path)?;
    let locate = |fault: Fault| fault.located(path, &document.text);
    let servers = document.root.members("the file").and_then(|_| match document.root.get("mcpServers") {
        Some(servers) => servers.members("`mcpServers`"),
        None => Ok(&[][..]),
    });
    let entry = |(name, node): &(String, Node)| {
        let mut unset = Vec::new();
        let transport = transport(node, &mut unset).unwrap_or_else(|fault| Transport::Invalid(locate(fault)));
        let is = |key: &str, value: &str| node.get(key).and_then(Node::text) == Some(value);
        Entry { name: name.clone(), disabled: is("disabled", "true") || is("enabled", "false"), transport, unset }
    };
    Ok(servers.map_err(|fault| anyhow!(locate(fault)))?.iter().map(entry).collect())
}

fn transport(node: &Node, unset: &mut Vec<String>) -> Result<Transport, Fault> {
    node.members("a server's entry")?;
    let Some(command) = node.get("command") else {
        let is_remote = ["url", "serverUrl", "httpUrl"].iter().any(|key| node.get(key).is_some());
        return if is_remote { Ok(Transport::Remote) } else { Err(node.fault("the entry has no `command`")) };
    };
    let program = expand(command.text().ok_or_else(|| command.fault("`command` must be a string"))?, unset);
    let args = node.get("args").map(|args| args.texts("`args`")).transpose()?.unwrap_or_default();
    let env = node.get("env").map(|env| env.members("`env`")).transpose()?.unwrap_or_default();
    let mut invocation = Invocation {
        program,
        args: args.iter().map(|arg| expand(arg, unset)).collect(),
        env: env.iter().map(|(name, value)| (name.clone(), value.text().map(|text| expand(text, unset)))).collect(),
        cwd: node.get("cwd").and_then(Node::text).map(|cwd| PathBuf::from(expand(cwd, unset))),
    };
    // Some clients take a whole command line as `command`.
    if !invocation.cwd.clone().unwrap_or_default().join(&invocation.program).is_file()
        && let Some([program, words @ ..]) = shlex::split(&invocation.program).as_deref()
        && !words.is_empty()
    {
        invocation.args.splice(..0, words.iter().cloned());
        invocation.program = program.clone();
    }
    Ok(Transport::Stdio(invocation))
}
