//! Keeps what a guard sees: in the event log, for `approve`, and in alerts.

use rugstop_contract::{ItemType, text};
use rugstop_guard::{Context, Event, Sighting, Witness};
use rugstop_inspect::secrets;
use rugstop_store::Project;

use super::notary::SharedJournal;
use super::tracer::Tracer;
use super::watch::Current;
use super::{Alerts, Notary};

pub(crate) struct Recorder {
    project: Project,
    server: String,
    settings: Current,
    journal: SharedJournal,
    alerts: Alerts,
    tracer: Tracer,
    /// Whatever the settings say.
    traces: bool,
}

impl Recorder {
    pub(crate) fn new(
        project: Project,
        server: &str,
        settings: Current,
        alerts: Alerts,
        notary: &Notary,
        traces: bool,
    ) -> Self {
        Self {
            tracer: Tracer::default(),
            traces,
            journal: notary.open_journal(),
            project,
            server: server.to_owned(),
            settings,
            alerts,
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.journal.get().close();
    }
}

impl Witness for Recorder {
    fn record(&mut self, context: &Context, event: &Event) -> bool {
        let mut journal = self.journal.get();
        // The process is ending, and a call that is not logged does not go on.
        if journal.is_closed() {
            return false;
        }
        let settings = self.settings.get();
        let appended = journal.append(context, event, settings.event_detail());
        drop(journal);
        if (self.traces || settings.records_calls(&self.server))
            && let Err(error) = self.tracer.note(&self.project, context, event)
        {
            self.alerts.remark(format!("a call is not recorded for the canary: {error:#}"));
        }
        self.alerts.note(context, event);
        if let Err(error) = &appended {
            self.alerts.note(context, &Event::Fault { problem: &format!("{error:#}"), fail: context.fail });
        }
        appended.is_ok()
    }

    fn saw(&mut self, sighting: &Sighting) {
        self.tracer.saw(sighting);
        let kept = self.project.update_pending(&self.server, |pending| {
            pending.forget(|id| id.kind == sighting.kind && (sighting.supersedes)(&id.name));
            sighting.differences.iter().for_each(|difference| pending.record(sighting.pins, difference));
            if sighting.kind == ItemType::Server && sighting.facts.is_some() {
                pending.facts.clone_from(&sighting.facts);
            }
        });
        if let Err(error) = kept {
            self.alerts.remark(format!("`approve` will not see what changed: {error:#}"));
        }
    }

    fn catch_up(&mut self) {
        self.journal.get().catch_up();
    }

    fn rest(&mut self) {
        self.journal.get().rest();
    }

    fn overheard(&mut self, text: &str) {
        self.alerts.remark(text::shorten(&secrets::redact(text), 2000).into_owned());
    }
}
