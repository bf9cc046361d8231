//! Keeps the event log within its bounds of size and age.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;
use rugstop_contract::{Limits, json};

use crate::events::{LoggedEvent, folder, sessions};
use crate::trim::Trim;
use crate::{Folders, Settings, files, receipts};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
/// A clock that has moved further than this since a guard last ran may be wrong, and would then cost the whole log.
const SUSPECT_CLOCK_JUMP: Duration = DAY.saturating_mul(30);
/// For this long after such a jump, no event is dropped because of its age.
const AGE_PAUSE: Duration = DAY.saturating_mul(7);

/// How much of the event log is kept. `None` is no bound.
#[derive(Clone, Copy)]
pub struct Retention {
    bytes: Option<u64>,
    age: Option<Duration>,
}

/// How much the event log holds.
pub struct LogSize {
    pub bytes: u64,
    pub oldest: Option<Timestamp>,
}

impl LogSize {
    pub fn of(folders: &Folders) -> Result<Self> {
        let all = sessions(&folder(folders))?;
        // Sessions are named by when they began, so one that began after the oldest event so far has no older one.
        let mut oldest: Option<Timestamp> = None;
        for (session, path) in &all {
            if oldest.is_none_or(|time| *session < time.strftime("%Y%m%dT%H%M%SZ").to_string()) {
                oldest = oldest.into_iter().chain(first_time(path)).min();
            }
        }
        Ok(Self { bytes: all.values().map(|path| files::size(path)).sum(), oldest })
    }
}

fn first_time(path: &Path) -> Option<Timestamp> {
    let mut line = Vec::new();
    files::read_line(&mut BufReader::new(File::open(path).ok()?), &mut line).ok()?;
    LoggedEvent::from_json(json::parse(&line, Limits::MAX_NESTING + 1).ok()?).timestamp()
}

impl Retention {
    pub fn of(settings: &Settings) -> Self {
        let (mib, days) = (settings.keep_mib(), settings.keep_days());
        Self { bytes: (mib > 0).then(|| u64::from(mib) << 20), age: (days > 0).then(|| DAY.saturating_mul(days)) }
    }

    /// Allows one day more, so that the log is not trimmed again each time an event becomes too old.
    pub fn is_exceeded_by(&self, log: &LogSize) -> bool {
        let is_too_old = log.oldest.zip(self.age.and_then(|age| ago(age + DAY))).is_some_and(|(time, end)| time < end);
        is_too_old || self.bytes.is_some_and(|bytes| log.bytes > bytes)
    }

    /// Trims the log if it is past a bound, unless another process is at it. Otherwise this only lists its files.
    pub fn enforce(mut self, folders: &Folders) -> Result<()> {
        let own = folders.state.join("retention");
        // A state folder that cannot be used is reported by the first event.
        let Some(_lock) = folders.state.exists().then(|| files::try_lock_folder(&own)).flatten() else { return Ok(()) };
        let [ran, stepped, stuck] = ["ran", "stepped", "stuck"].map(|name| TimeMarker(own.join(name)));
        if ran.distance().is_some_and(|distance| distance > SUSPECT_CLOCK_JUMP) {
            stepped.set();
        }
        ran.set();
        if stepped.distance().is_some_and(|distance| distance < AGE_PAUSE) {
            self.age = None;
        }

        let is_due = || LogSize::of(folders).is_ok_and(|log| self.is_exceeded_by(&log));
        if stuck.distance().is_some_and(|distance| distance < HOUR) || !is_due() {
            return Ok(());
        }
        let trimmed = self.trim(folders);
        // An export or a finding holds events back. Wait an hour, so that not every new guard verifies the log again.
        if is_due() {
            stuck.set();
        }
        trimmed
    }

    fn trim(&self, folders: &Folders) -> Result<()> {
        let (trim, since) = (Trim::start(folders)?, self.age.and_then(ago));
        // A tenth is made free, so that the next trim is not soon.
        let size = trim.intact_bytes()?;
        let mut excess = self.bytes.filter(|bytes| size > *bytes).map_or(0, |bytes| size - bytes / 10 * 9);
        trim.drop_while(|event, line| {
            let is_excess = excess > 0 || event.timestamp().zip(since).is_some_and(|(time, since)| time < since);
            excess = excess.saturating_sub(line.len() as u64);
            is_excess
        })?;
        match self.bytes {
            Some(bytes) if trim.has_intact_receipts => receipts::shorten(folders, bytes / 4),
            _ => Ok(()),
        }
    }
}

fn ago(age: Duration) -> Option<Timestamp> {
    Timestamp::now().checked_sub(age).ok()
}

/// A moment, kept as the time of an empty file, for which even a full disk has room.
struct TimeMarker(PathBuf);

impl TimeMarker {
    fn set(&self) {
        drop(File::create(&self.0).and_then(|file| file.set_modified(SystemTime::now())));
    }

    /// How far it is from now, in either direction.
    fn distance(&self) -> Option<Duration> {
        Some(self.0.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_else(|ahead| ahead.duration()))
    }
}
