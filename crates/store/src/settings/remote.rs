//! The settings for remote servers, and the webhook.

use std::path::PathBuf;

use rugstop_contract::Trust;
use serde::Deserialize;

use super::{File, ServerSettings, Settings};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Webhook(String);

impl TryFrom<String> for Webhook {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let is_url = ["http://", "https://"].iter().any(|scheme| url.trim().to_ascii_lowercase().starts_with(scheme));
        is_url.then_some(Self(url)).ok_or("a webhook is a URL that starts with http:// or https://")
    }
}

impl File {
    /// `mail@cursor` is `mail` too, unless it has settings of its own.
    pub(super) fn server(&self, name: &str) -> Option<&ServerSettings> {
        self.servers.get(name).or_else(|| self.servers.get(name.rsplit_once('@')?.0))
    }
}

impl Settings {
    /// A higher file's values come first.
    pub fn trust(&self, server: &str) -> Trust {
        let of_file = |file: &File| {
            let located = |path: &Option<PathBuf>| Some(file.locate(path.as_ref()?, &self.home));
            let own = file.server(server)?;
            let [ca_file, client_cert, client_key] = [&own.ca_file, &own.client_cert, &own.client_key].map(located);
            Some(Trust { ca_file, client_cert, client_key, pin: own.pin.clone(), allows_http: false })
        };
        let allows_http = self.stricter(|file| file.server(server)?.allow_http, Ord::min) == Some(true);
        Trust { allows_http, ..self.stricter(of_file, Trust::or).unwrap_or_default() }
    }

    pub fn webhook(&self) -> Option<&str> {
        self.highest(|file| file.alerts.webhook.as_ref()).map(|url| url.get_ref().0.as_str())
    }
}
