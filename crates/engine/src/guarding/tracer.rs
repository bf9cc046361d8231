//! Keeps a guard's calls of tools for `canary replay`.

use std::collections::BTreeMap;

use anyhow::Result;
use rugstop_contract::ItemType;
use rugstop_guard::{Context, Decision, Event, Mode, Observation, Outcome};
use rugstop_store::Project;
use rugstop_store::traces::Trace;

const MAX_OPEN: usize = 256;

#[derive(Default)]
pub(super) struct Tracer {
    server_version: Option<String>,
    open: BTreeMap<u64, Trace>,
}

impl Tracer {
    pub(super) fn observe(&mut self, observation: &Observation) {
        if observation.kind == ItemType::Server || self.server_version.is_none() {
            self.server_version.clone_from(&observation.facts.as_ref().unwrap_or(&observation.pins.facts).version);
        }
    }

    pub(super) fn note(&mut self, project: &Project, context: &Context, event: &Event) -> Result<()> {
        match event {
            Event::Call(call)
                if call.method == "tools/call"
                    && (call.decision == Decision::Allow || context.mode == Mode::Observe) =>
            {
                self.open.insert(call.number, Trace::of_call(context.server, &call.item.name, call.arguments));
                if self.open.len() > MAX_OPEN {
                    self.open.pop_first();
                }
            }
            &Event::Result { call, outcome, latency, result, .. } => {
                let has_ended = matches!(outcome, Outcome::Ok | Outcome::ToolError | Outcome::Error);
                if let Some((mut trace, result)) = self.open.remove(&call).zip(result).filter(|_| has_ended) {
                    trace.end(result, outcome != Outcome::Ok, latency);
                    trace.server_version.clone_from(&self.server_version);
                    return project.add_trace(trace);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
