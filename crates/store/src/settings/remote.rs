//! The settings for remote servers, and the webhook.

use std::path::PathBuf;

use rugstop_contract::Trust;

use super::{File, Settings};

impl Settings {
    /// `given` is what flags say. It comes after the administrator's values, and before the user's and the project's.
    pub fn trust(&self, server: &str, given: Trust) -> Trust {
        let of_file = |file: &File| {
            let located = |path: &Option<PathBuf>| Some(file.locate(path.as_ref()?, &self.home));
            let own = file.server(server)?;
            let [ca_file, client_cert, client_key] = [&own.ca_file, &own.client_cert, &own.client_key].map(located);
            Some(Trust { ca_file, client_cert, client_key, pin: own.pin.clone(), allows_http: false })
        };
        let allows_http = |file: &File| file.server(server)?.allow_http;
        let allows_http = allows_http(&self.admin) != Some(false)
            && (given.allows_http || self.stricter(allows_http, Ord::min) == Some(true));
        let all = [of_file(&self.admin), Some(given), of_file(&self.user), of_file(&self.project)];
        Trust { allows_http, ..all.into_iter().flatten().fold(Trust::default(), Trust::or) }
    }

    pub fn webhook(&self) -> Option<&str> {
        self.highest(|file| file.alerts.webhook.as_ref()).map(|url| url.get_ref().0.as_str())
    }
}
