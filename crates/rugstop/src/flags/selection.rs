//! The servers that a command line names: by configs, or as one command or URL.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use rugstop_clients::Scope;
use rugstop_contract::Invocation;
use rugstop_engine::launch_text;
use rugstop_engine::targets::{ConfigSelection, ServerGroup, examined};
use rugstop_engine::workspace::Workspace;

use super::Address;
use crate::terminal;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Servers")]
pub(crate) struct Selection {
    #[command(flatten)]
    pub(crate) configs: ConfigFlags,
    /// The command that starts the server named by --name, instead of an entry in a config
    #[arg(last = true, requires = "name", conflicts_with_all = ["config", "all", "url"])]
    pub(crate) command: Vec<String>,
    #[command(flatten)]
    pub(crate) address: Address,
}

impl Selection {
    /// The selected servers, by lock. It fails if there is nothing to check.
    pub(crate) fn groups(&self, workspace: &Workspace) -> Result<Vec<ServerGroup>> {
        let remote = self.address.remote()?;
        if !self.command.is_empty() || remote.is_some() {
            let [name] = self.configs.name.as_slice() else {
                bail!("--url, or a command after `--`, takes exactly one --name")
            };
            ensure!(
                self.configs.config.is_empty() && !self.configs.all,
                "--url names the server itself, so it takes no config"
            );
            let mut group = ServerGroup::new(workspace, scope(self.configs.global))?;
            let invocation = Invocation { remote, ..launch_text::invocation_of(&self.command) };
            group.targets.push(group.target_of(name, invocation));
            return Ok(vec![group]);
        }
        let groups = self.configs.configs().groups(workspace)?;
        for target in groups.iter().flat_map(|group| &group.targets) {
            if let Some((why, file)) = target.skipped().zip(target.file()) {
                terminal::note(&format!("{}: {why} in {file}, skipped", target.name));
            }
        }
        if groups.iter().all(ServerGroup::is_empty) {
            if let Some((_, reason)) = groups.iter().find_map(|group| group.broken.first()) {
                bail!("{reason}");
            }
            let hint = "name servers with --config FILE, --global, --name NAME -- CMD… or --name NAME --url URL";
            bail!("nothing to check: no enabled server in {}; {hint}", examined(workspace, &groups));
        } else if self.configs.config.is_empty() {
            terminal::note(&format!("Examined {}.", examined(workspace, &groups)));
        }
        Ok(groups)
    }
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Servers")]
pub(crate) struct ConfigFlags {
    /// A client's config file [default: the project's]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Vec<PathBuf>,
    /// Use your own configs and lock instead of the project's
    #[arg(long, short)]
    pub(crate) global: bool,
    /// Use both the project's configs and your own
    #[arg(long, conflicts_with_all = ["global", "config"])]
    pub(crate) all: bool,
    /// Work only on the server with this name
    #[arg(long, alias = "server")]
    pub(crate) name: Vec<String>,
}

impl ConfigFlags {
    /// For a command that takes both the project's configs and the user's unless it is told otherwise.
    pub(crate) fn help_for_both(flag: clap::Arg) -> clap::Arg {
        flag.help("A client's config file [default: the project's and your own]")
    }

    pub(crate) fn configs(&self) -> ConfigSelection {
        let Self { config, global, all, name } = self.clone();
        ConfigSelection { config, global, all, name }
    }
}

/// `--global` selects the user's lock in place of the project's.
pub(crate) fn scope(global: bool) -> Scope {
    if global { Scope::User } else { Scope::Project }
}

#[derive(clap::Args, Default)]
pub(crate) struct Trust {
    /// Require the lock to be signed by a key in this public key or allowed-signers file [default: RUGSTOP_TRUST, or your settings]
    #[arg(long = "trust", value_name = "FILE", help_heading = "Files")]
    pub(crate) file: Option<PathBuf>,
}
