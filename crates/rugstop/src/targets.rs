//! Which servers a command works on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rugstop_clients::Transport;
use rugstop_contract::Invocation;
use rugstop_store::Project;

use crate::terminal;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Servers")]
pub(crate) struct Selection {
    /// A file with an `mcpServers` object [default: .mcp.json]
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub(crate) config: Vec<PathBuf>,
    /// Only this server of the configs, or the name for the command after `--`
    #[arg(long, alias = "server")]
    pub(crate) name: Vec<String>,
    /// Start the server with this command instead of a config
    #[arg(last = true, requires = "name")]
    pub(crate) command: Vec<String>,
}

pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) config: Option<PathBuf>,
    /// Or why it cannot be started.
    pub(crate) invocation: Result<Invocation, String>,
}

impl Selection {
    /// Never empty, and in order of name.
    pub(crate) fn targets(&self, project: &Project) -> Result<Vec<Target>> {
        if let [program, args @ ..] = self.command.as_slice() {
            let [name] = self.name.as_slice() else { bail!("a command after `--` takes exactly one --name") };
            let invocation = Invocation { program: program.clone(), args: args.to_vec(), ..Invocation::default() };
            return Ok(vec![Target { name: name.clone(), config: None, invocation: Ok(invocation) }]);
        }
        let configs = self.configs(project)?;
        let mut targets: BTreeMap<String, Target> = BTreeMap::new();
        for config in &configs {
            for entry in rugstop_clients::read_config(config)? {
                let name = entry.name;
                if !self.name.is_empty() && !self.name.contains(&name) {
                    continue;
                } else if entry.disabled {
                    terminal::note(&format!("{name}: disabled in {}, skipped", terminal::path(config)));
                    continue;
                }
                entry.unset.iter().for_each(|variable| terminal::warn(&format!("{name}: `{variable}` is not set")));
                let invocation = match entry.transport {
                    Transport::Stdio(invocation) => Ok(invocation),
                    Transport::Remote => Err("a remote server, and rugstop only checks stdio servers".to_owned()),
                    Transport::Invalid(reason) => Err(reason),
                };
                if targets.get(&name).is_some_and(|earlier| earlier.invocation != invocation) {
                    bail!("two different servers are named `{name}`; rename one, or give each config its own --lock");
                }
                targets.entry(name.clone()).or_insert(Target { name, config: Some(config.clone()), invocation });
            }
        }
        let examined = configs.iter().map(|config| terminal::path(config)).collect::<Vec<_>>().join(", ");
        if let Some(name) = self.name.iter().find(|name| !targets.contains_key(*name)) {
            bail!("no enabled server is named `{name}` in {examined}");
        } else if targets.is_empty() {
            bail!("nothing to check: no enabled server under `mcpServers` in {examined}");
        }
        Ok(targets.into_values().collect())
    }

    fn configs(&self, project: &Project) -> Result<Vec<PathBuf>> {
        if !self.config.is_empty() {
            return Ok(self.config.clone());
        }
        let usual = [PathBuf::from(".mcp.json"), project.root().join(".mcp.json")];
        match usual.into_iter().find(|path| path.exists()) {
            Some(path) => Ok(vec![path]),
            None => {
                bail!("nothing to check: no .mcp.json here; name servers with --config FILE or --name NAME -- CMD…")
            }
        }
    }
}
