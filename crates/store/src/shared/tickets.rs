//! Calls that were refused for want of an answer. The same call has the same ticket.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rugstop_guard::{Question, Ticket};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::key::Key;
use crate::versioned;
use crate::{Folders, Project, files};

const WAITS_SECONDS: u64 = 3600;
pub const ANSWER_SECONDS: u64 = 600;
const MAX_TICKETS: usize = 200;
const ID_LENGTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    Allowed,
    Denied,
}

#[derive(Serialize, Deserialize)]
pub struct Filed {
    pub id: String,
    pub state: State,
    pub time: u64,
    pub until: u64,
    pub question: Question,
    /// A keyed digest of the lock, the server, the definition and the arguments.
    binding: String,
}

pub struct Tickets {
    folder: PathBuf,
}

impl Tickets {
    pub fn new(folders: &Folders) -> Self {
        Self { folder: folders.state.join("tickets") }
    }

    /// Those that have not expired, the oldest first.
    pub fn list(&self) -> Result<Vec<Filed>> {
        let read = files::json_files(&self.folder).filter_map(|path| versioned::read::<Filed>(&path).transpose());
        let mut all = read.collect::<Result<Vec<_>>>()?;
        all.retain(Filed::is_current);
        all.sort_by(|one, other| (one.time, &one.id).cmp(&(other.time, &other.id)));
        Ok(all)
    }

    pub fn find(&self, id: &str) -> Result<Filed> {
        let named = self.list()?.into_iter().find(|filed| filed.id.eq_ignore_ascii_case(id));
        named.with_context(|| {
            format!("there is no ticket {id}; it may have expired, and `rugstop calls` lists the others")
        })
    }

    /// Answers the ticket as it was shown.
    pub fn answer(&self, shown: &Filed, state: State) -> Result<()> {
        let (_turn, path) = (files::take_turn(&self.folder)?, self.path(&shown.binding));
        let filed: Filed = versioned::read(&path)?.with_context(|| format!("ticket {} is gone", shown.id))?;
        versioned::write(&path, &Filed { state, until: super::now() + ANSWER_SECONDS, ..filed })
    }

    pub fn present(&self, project: &Project, question: &Question) -> Result<Ticket> {
        let digest = Key::of_user(&project.folders)?.digest(&json!([
            project.lock_path.to_string_lossy(),
            question.server,
            question.binding
        ]));
        let binding = digest.rsplit(':').next().unwrap_or_default().to_owned();
        let (_turn, path) = (files::take_turn(&self.folder)?, self.path(&binding));
        match versioned::read::<Filed>(&path)?.filter(Filed::is_current).map(|filed| (filed.state, filed.id)) {
            Some((State::Allowed, _)) => return files::remove_if_present(&path).map(|()| Ticket::Allowed),
            Some((State::Denied, _)) => return Ok(Ticket::Denied),
            Some((State::Waiting, id)) => return Ok(Ticket::Waiting(id)),
            None => {}
        }
        let is_old = |path: &PathBuf| {
            path.metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() > WAITS_SECONDS))
        };
        let is_known = |path: &PathBuf| versioned::read::<Filed>(path).is_ok();
        files::json_files(&self.folder)
            .filter(is_old)
            .filter(is_known)
            .try_for_each(|old| files::remove_if_present(&old))?;
        ensure!(
            files::json_files(&self.folder).count() < MAX_TICKETS,
            "{MAX_TICKETS} tickets are waiting, so no more are filed; see `rugstop calls`"
        );
        let (id, time) = (binding[..ID_LENGTH].to_owned(), super::now());
        let filed = Filed {
            id: id.clone(),
            state: State::Waiting,
            time,
            until: time + WAITS_SECONDS,
            question: question.clone(),
            binding,
        };
        versioned::write(&path, &filed).map(|()| Ticket::Waiting(id))
    }

    fn path(&self, binding: &str) -> PathBuf {
        self.folder.join(crate::project::short_name(binding.as_bytes()) + ".json")
    }
}

impl Filed {
    /// A clock that was set back lengthens nothing.
    fn is_current(&self) -> bool {
        (super::now()..=super::now() + WAITS_SECONDS).contains(&self.until)
    }
}
