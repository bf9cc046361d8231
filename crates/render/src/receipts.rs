//! The result of verifying the event log: a few lines for the terminal, and the Markdown page of a dossier.

use std::collections::BTreeMap;

use rugstop_contract::text;
use rugstop_guard::Mode;
use rugstop_store::events::{EventKind, LoggedEvent};
use rugstop_store::receipts::Verification;

use crate::markdown;

/// A table of the page has no more rows than this. The dossier's JSON file has everything.
const MAX_ROWS: usize = 1000;

pub fn lines(result: &Verification) -> Vec<String> {
    let events = |number: u64| text::count(number as usize, "event");
    let mut lines = Vec::new();
    for problem in &result.problems {
        let file = problem.session.as_ref().map(|session| format!("{session}.jsonl: "));
        lines.push(file.unwrap_or_default() + &problem.message);
    }
    for chain in result.chains.iter().filter(|chain| chain.torn) {
        lines.push(format!("{}.jsonl: its last line is torn, as by a crash; that is no tampering", chain.session));
    }
    for chain in result.chains.iter().filter(|chain| chain.unaccounted > 0) {
        let lost = events(chain.unaccounted);
        lines.push(format!("{}.jsonl: {lost} had gone from its start before it was signed", chain.session));
    }
    let sessions = result.chains.iter().filter(|chain| chain.events > 0 || !chain.intact).count();
    let checked = format!(
        "{} in {}, {}",
        events(result.events() - result.unsigned()),
        text::count(sessions, "session"),
        text::count(result.receipts as usize, "receipt")
    );
    lines.push(match result.problems.len() {
        0 => format!("Intact: {checked}."),
        problems => format!("Not as it was signed: {} among {checked}.", text::count(problems, "finding")),
    });
    let trimmed = result.chains.iter().map(|chain| chain.trimmed).fold(0, u64::saturating_add);
    if trimmed > 0 {
        lines.push(format!("Dropped by `events trim`: {}.", events(trimmed)));
    }
    if result.unsigned() > 0 {
        lines.push(format!("Not signed yet, so not vouched for: {}.", events(result.unsigned())));
    }
    if let Some(time) = &result.anchored {
        lines.push(format!("The given head is here. It vouches for what was signed by {time}."));
    }
    if result.trimmed_since > 0 {
        let lost = events(result.trimmed_since);
        lines.push(format!("Of those, `events trim` has since dropped {lost}. Make sure that you meant that."));
    }
    lines
}

/// Gathers the calls and decisions that a dossier's page shows.
#[derive(Default)]
pub struct DossierPage {
    period: Option<(String, String)>,
    /// By server and item: how many calls there were, and how many of them were not simply allowed.
    calls: BTreeMap<[String; 2], (u64, u64)>,
    decisions: Vec<[String; 5]>,
    left_out: u64,
}

impl DossierPage {
    pub fn add(&mut self, event: &LoggedEvent) {
        let time = event.time.clone().unwrap_or_default();
        let (server, item) = (event.server_name().to_owned(), event.item_name().unwrap_or_default().to_owned());
        let (first, last) = self.period.take().unwrap_or((time.clone(), time.clone()));
        self.period = Some((first.min(time.clone()), last.max(time.clone())));
        let decision = event.verdict.text().or(event.action.text()).filter(|word| *word != "allow");
        if event.kind.is(EventKind::Call) {
            let mut key = [server.clone(), item.clone()];
            if self.calls.len() >= MAX_ROWS && !self.calls.contains_key(&key) {
                key = ["others".to_owned(), String::new()];
            }
            let (all, held) = self.calls.entry(key).or_default();
            *all += 1;
            *held += u64::from(decision.is_some());
        }
        let Some(decision) = decision else { return };
        if self.decisions.len() < MAX_ROWS {
            let observed = if event.mode.is(Mode::Observe) { " (only observed)" } else { "" };
            let why = Vec::from_iter(event.rules.iter().map(String::as_str).chain(event.reason.text())).join(", ");
            self.decisions.push([time, server, item, format!("{decision}{observed}"), why]);
        } else {
            self.left_out += 1;
        }
    }

    pub fn markdown(mut self, result: &Verification, public_keys: &str) -> String {
        let (first, last) = self.period.unwrap_or_default();
        let head = result.head.map(|head| head.to_string()).unwrap_or_default();
        let mut facts = lines(result);
        facts.extend([format!("From {first} to {last}"), format!("Head: {head}")]);
        facts.extend(public_keys.lines().map(|key| format!("Key: {key}")));
        let facts: String = facts.iter().map(|line| format!("- {}\n", markdown::text(line))).collect();
        let calls = self
            .calls
            .into_iter()
            .map(|([server, item], (all, held))| [server, item, all.to_string(), held.to_string()]);
        let calls = markdown::table(&["Server", "Item", "Calls", "Denied or asked"], calls);
        self.decisions.sort();
        let decisions = markdown::table(&["Time", "Server", "Item", "Verdict", "Why"], self.decisions.into_iter());
        let more = if self.left_out > 0 { format!("\nAnd {} more.\n", self.left_out) } else { String::new() };
        format!(
            "# rugstop dossier\n\n{facts}\n## Calls\n\n{calls}\n## Decisions\n\n{decisions}{more}\n## Checking this dossier\n\n\
             `dossier.json` has every event and receipt. Take the public key from its owner, and not from this page.\n\n\
             ```sh\nrugstop receipts verify dossier.json --pub receipts.pub\n\n\
             # Without rugstop, for either file:\nsed 's/^/owner /' receipts.pub > signers\n\
             ssh-keygen -Y verify -f signers -I owner -n rugstop-dossier -s dossier.md.sig < dossier.md\n```\n"
        )
    }
}
