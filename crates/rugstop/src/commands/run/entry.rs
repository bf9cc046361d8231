//! The flags by which a wrapped entry tells its guard which server it guards.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rugstop_contract::Invocation;
use rugstop_engine::guarding::WrappedEntry;
use rugstop_engine::launch_text;
use rugstop_store::Folders;

use crate::flags::{Address, Trust};

#[derive(clap::Args)]
pub(super) struct EntryFlags {
    /// The server's name in its config
    #[arg(long, alias = "server")]
    name: String,
    /// The config that starts this guard; its entry is compared with the approved launch
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// For Claude Code's local scope: the project that the entry is under
    #[arg(long, value_name = "FOLDER", requires = "config")]
    project: Option<PathBuf>,
    /// rugstop's own folders, for a server whose variables would otherwise move them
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

impl EntryFlags {
    pub(super) fn entry(&self, lock: Option<&Path>) -> Result<WrappedEntry> {
        Ok(WrappedEntry {
            lock: lock.map(Path::to_owned),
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
            invocation: Invocation { remote: self.address.remote()?, ..launch_text::invocation_of(&self.command) },
        })
    }
}
