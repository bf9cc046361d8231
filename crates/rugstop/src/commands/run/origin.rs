//! The flags by which a wrapped entry tells its guard which server it stands before.

use std::path::PathBuf;

use anyhow::Result;
use rugstop_contract::Invocation;
use rugstop_engine::guarding::Origin;
use rugstop_engine::written;
use rugstop_store::Folders;

use crate::flags::{Address, Trust};

#[derive(clap::Args)]
pub(super) struct OriginFlags {
    /// The server's name in its config
    #[arg(long, alias = "server")]
    name: String,
    /// The config that starts this guard, so that its entry can be held to the approved launch
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// For Claude Code's local scope: the project that the entry is under
    #[arg(long, value_name = "FOLDER", requires = "config")]
    project: Option<PathBuf>,
    /// rugstop's own folders, where the server's variables would move them
    #[arg(long, num_args = 3, value_names = ["HOME", "CONFIG", "STATE"])]
    folders: Vec<PathBuf>,
    /// Use your own lock, in place of the project's
    #[arg(long, short)]
    global: bool,
    #[command(flatten)]
    trust: Trust,
    /// The server's command
    #[arg(last = true, required_unless_present = "url", conflicts_with = "url")]
    command: Vec<String>,
    #[command(flatten)]
    address: Address,
}

impl OriginFlags {
    pub(super) fn origin(&self) -> Result<Origin> {
        Ok(Origin {
            name: self.name.clone(),
            config: self.config.clone(),
            project: self.project.clone(),
            folders: self.folders.clone().try_into().ok().map(|[home, config, state]: [PathBuf; 3]| Folders {
                home,
                config,
                state,
            }),
            global: self.global,
            trust: self.trust.file.clone(),
            invocation: Invocation { remote: self.address.remote()?, ..written::invocation_of(&self.command) },
        })
    }
}
