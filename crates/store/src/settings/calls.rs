//! The settings for calls and their results.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use rugstop_guard::rules::{Action, Layer, Lists, Profile, Rules, Treatment};
use serde::Deserialize;

use super::{File, ServerSettings, Settings, in_any_case};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ResultSettings {
    #[serde(deserialize_with = "in_any_case")]
    injections: Option<Treatment>,
    #[serde(deserialize_with = "in_any_case")]
    secrets: Option<Treatment>,
    flag_minutes: Option<NonZeroU32>,
}

impl File {
    fn layer(&self, server: &str, may_allow: bool) -> Layer {
        let none = ServerSettings::default();
        let own = self.server(server).unwrap_or(&none);
        Layer {
            rules: self.rules.iter().map(|rule| rule.get_ref().clone()).collect(),
            tools: Lists { allow: own.allow_tools.clone(), deny: own.deny_tools.clone() },
            resources: Lists { allow: own.allow_resources.clone(), deny: own.deny_resources.clone() },
            may_allow,
            folder: self.path.parent().unwrap_or(&self.path).to_owned(),
        }
    }
}

impl Settings {
    pub fn profile(&self) -> Profile {
        self.stricter(|file| file.profile, Ord::min).unwrap_or_default()
    }

    pub(super) fn rules(&self, server: &str) -> Rules {
        let of_sampling = |file: &File| file.servers.get(server)?.sampling;
        let project_may_allow = self.user.profile.is_none();
        let budgets = [&self.user, &self.project].into_iter().flat_map(|file| &file.budgets);
        Rules {
            layers: vec![self.user.layer(server, true), self.project.layer(server, project_may_allow)],
            profile: self.profile(),
            budgets: budgets.map(|budget| budget.get_ref().clone()).collect(),
            sampling: [
                of_sampling(&self.user),
                of_sampling(&self.project).filter(|action| project_may_allow || *action != Action::Allow),
            ]
            .into_iter()
            .flatten()
            .min(),
            injections: self.stricter(|file| file.results.injections, Ord::min).unwrap_or_default(),
            secrets: self.stricter(|file| file.results.secrets, Ord::min).unwrap_or_default(),
            home: self.home.clone(),
        }
    }

    pub fn flags_last(&self) -> Duration {
        Duration::from_secs(
            60 * self.stricter(|file| file.results.flag_minutes, Ord::max).map_or(60, |minutes| minutes.get().into()),
        )
    }

    pub(super) fn patience(&self) -> Duration {
        Duration::from_secs(
            self.stricter(|file| file.ask_seconds, Ord::min).map_or(120, |seconds| seconds.get().into()),
        )
    }

    pub fn approval_needs_terminal(&self) -> bool {
        self.stricter(|file| file.approve_needs_terminal, Ord::max) == Some(true)
    }

    /// These settings with another file in place of the project's.
    pub fn with_project_file(&self, path: &Path) -> anyhow::Result<Self> {
        let project = File::parse(&std::path::absolute(path)?, &crate::files::read_text(path)?, false)?;
        Ok(Self { project, ..self.clone() })
    }
}
