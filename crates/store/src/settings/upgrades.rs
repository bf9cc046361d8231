//! The settings for canaries and the feed.

use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use super::{File, Settings};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FeedSettings {
    pub(super) list: Option<Spanned<PathBuf>>,
    pub(super) folder: Option<Spanned<PathBuf>>,
}

impl Settings {
    /// What is kept is the user's to say. Where they have not, the project may.
    pub fn records_calls(&self, server: &str) -> bool {
        let of_file = |file: &File| file.of_server(server, |own| own.canary_record, file.canary_record);
        self.highest(of_file) == Some(true)
    }

    pub fn feed_list(&self) -> Option<PathBuf> {
        self.highest(|file| self.located(file, file.feed.list.as_ref()?.get_ref()))
    }

    pub fn feed_folder(&self) -> Option<PathBuf> {
        self.highest(|file| self.located(file, file.feed.folder.as_ref()?.get_ref()))
    }
}
