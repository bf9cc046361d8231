//! An audit for people: a few lines on the terminal, and a dossier's page.

use std::collections::BTreeMap;

use rugstop_contract::text;
use rugstop_render::{events, markdown};
use rugstop_store::receipts::Audit;
use serde_json::Value;

/// The JSON file has all the rest.
const MAX_ROWS: usize = 1000;

pub(super) fn lines(audit: &Audit) -> Vec<String> {
    let count = |number: u64, noun: &str| text::count(number as usize, noun);
    let located = |session: Option<&String>, said: &str| {
        session.map_or(said.to_owned(), |session| format!("{session}.jsonl: {said}"))
    };
    let mut lines = Vec::from_iter(audit.problems.iter().map(|one| located(one.session.as_ref(), &one.message)));
    let torn = audit.chains.iter().filter(|chain| chain.torn);
    lines.extend(
        torn.map(|chain| located(Some(&chain.session), "its last line is torn, as by a crash; that is no tampering")),
    );
    let late = audit.chains.iter().filter(|chain| chain.unaccounted > 0);
    lines.extend(late.map(|chain| {
        located(
            Some(&chain.session),
            &format!("{} had gone from its start before it was signed", count(chain.unaccounted, "event")),
        )
    }));
    let sessions = audit.chains.iter().filter(|chain| chain.events > 0 || !chain.intact).count();
    let checked = format!(
        "{} in {}, {}",
        count(audit.events() - audit.unsigned(), "event"),
        text::count(sessions, "session"),
        count(audit.receipts, "receipt")
    );
    lines.push(match audit.problems.len() {
        0 => format!("Intact: {checked}."),
        problems => format!("Not as it was signed: {} among {checked}.", text::count(problems, "finding")),
    });
    let trimmed = audit.chains.iter().fold(0, |all: u64, chain| all.saturating_add(chain.trimmed));
    lines.extend((trimmed > 0).then(|| format!("Dropped by `events trim`: {}.", count(trimmed, "event"))));
    lines.extend(
        (audit.unsigned() > 0)
            .then(|| format!("Not signed yet, so not vouched for: {}.", count(audit.unsigned(), "event"))),
    );
    lines.extend(
        audit
            .anchored
            .as_ref()
            .map(|time| format!("The given head is here. It vouches for what was signed by {time}.")),
    );
    let lost = count(audit.trimmed_since, "event");
    lines.extend(
        (audit.trimmed_since > 0)
            .then(|| format!("Of those, `events trim` has since dropped {lost}. Make sure that you meant that.")),
    );
    lines
}

#[derive(Default)]
pub(super) struct Summary {
    period: Option<(String, String)>,
    /// Calls by server and item: all, and those that were not simply allowed.
    calls: BTreeMap<[String; 2], [u64; 2]>,
    decisions: Vec<[String; 5]>,
    left_out: u64,
}

impl Summary {
    pub(super) fn add(&mut self, event: &Value) {
        let field = |key: &str| event[key].as_str().unwrap_or_default().to_owned();
        let (time, item) = (field("time"), events::item_name(event).unwrap_or_default().to_owned());
        let (first, last) = self.period.take().unwrap_or((time.clone(), time.clone()));
        self.period = Some((first.min(time.clone()), last.max(time.clone())));
        let decision = field("verdict") + &field("action");
        let is_notable = !matches!(decision.as_str(), "" | "allow");
        if event["event"] == "call" {
            let key = [field("server"), item.clone()];
            let key = if self.calls.len() < MAX_ROWS || self.calls.contains_key(&key) {
                key
            } else {
                ["others", ""].map(str::to_owned)
            };
            let counts = self.calls.entry(key).or_default();
            *counts = [counts[0] + 1, counts[1] + u64::from(is_notable)];
        }
        if is_notable && self.decisions.len() < MAX_ROWS {
            let observed = if event["mode"] == "observe" { " (only observed)" } else { "" };
            let rules =
                event["rules"].as_array().into_iter().flatten().chain([&event["reason"]]).filter_map(Value::as_str);
            self.decisions.push([time, field("server"), item, decision + observed, Vec::from_iter(rules).join(", ")]);
        } else {
            self.left_out += u64::from(is_notable);
        }
    }

    pub(super) fn markdown(mut self, audit: &Audit, public_keys: &str) -> String {
        let (first, last) = self.period.unwrap_or_default();
        let head = audit.head.map(|head| head.to_string()).unwrap_or_default();
        let facts = [format!("From {first} to {last}"), format!("Head: {head}")].into_iter();
        let keys = public_keys.lines().map(|key| format!("Key: {key}"));
        let verdict: String = lines(audit)
            .into_iter()
            .chain(facts)
            .chain(keys)
            .map(|line| format!("- {}\n", markdown::text(&line)))
            .collect();
        let calls = self
            .calls
            .into_iter()
            .map(|([server, item], [all, held])| [server, item, all.to_string(), held.to_string()]);
        let calls = markdown::table(&["Server", "Item", "Calls", "Denied or asked"], calls);
        self.decisions.sort();
        let decisions = markdown::table(&["Time", "Server", "Item", "Verdict", "Why"], self.decisions.into_iter());
        let more = if self.left_out > 0 { format!("\nAnd {} more.\n", self.left_out) } else { String::new() };
        format!(
            "# rugstop dossier\n\n{verdict}\n## Calls\n\n{calls}\n## Decisions\n\n{decisions}{more}\n## Checking this dossier\n\n\
             `dossier.json` has every event and receipt. Take the public key from its owner, and not from this page.\n\n\
             ```sh\nrugstop receipts verify dossier.json --pub receipts.pub\n\n\
             # Without rugstop, for either file:\nsed 's/^/owner /' receipts.pub > signers\n\
             ssh-keygen -Y verify -f signers -I owner -n rugstop-dossier -s dossier.md.sig < dossier.md\n```\n"
        )
    }
}
