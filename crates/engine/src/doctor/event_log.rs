//! Whether calls can be logged, and whether the log is within its bounds.

use rugstop_clients::Scope;
use rugstop_store::{LogSize, Retention, files};

use super::Doctor;

impl Doctor<'_> {
    pub(super) fn check_log(&mut self) {
        let folders = &self.workspace.folders;
        let state = self.workspace.show(&folders.state);
        match rugstop_store::try_logging(folders) {
            Ok(()) => {}
            Err(error) if files::is_disk_full(&error) => self.problem(
                format!("The disk that holds {state} is full, so guards cannot log calls."),
                "Make room; `rugstop events trim --keep-last 1000` drops the older events.",
            ),
            Err(_) => self.problem(
                format!("{state} cannot be written, so guards cannot log calls."),
                "Correct that, or set RUGSTOP_HOME.",
            ),
        }
        // A log or settings that cannot be read are reported by the other checks.
        let settings = self.workspace.project(Scope::User).and_then(|project| project.settings());
        let (Ok(log), Ok(settings)) = (LogSize::of(folders), settings) else { return };
        if Retention::of(&settings).is_exceeded_by(&log) {
            let since = log.oldest.map(|time| format!(" since {}", time.strftime("%Y-%m-%d"))).unwrap_or_default();
            let mib = log.bytes.div_ceil(1 << 20);
            self.note(
                format!("The event log holds {mib} MiB{since}, which is more than `events.keep-mib` and `events.keep-days` allow."),
                "Guards trim it as they run, except for what an export still needs or what fails `rugstop receipts verify`.",
            );
        }
    }
}
