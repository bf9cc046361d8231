//! What an approved item is used for: the kill switch, the rules, the question to a person, and the budgets.

use std::borrow::Cow;
use std::collections::HashMap;

use rugstop_contract::{Capability, ItemId, ItemType};
use serde_json::Value;

use super::Guard;
use super::asking::Answer;
use crate::message::Resumed;
use crate::replies::Halt;
use crate::rules::{self, Action, Charge, Judgement, Profile, Ruling, ToolCall};
use crate::{Decision, Event, Fail, Reason};
use crate::{Mark, Question, Source};

/// So many identical calls in a row are reported.
const LOOP: usize = 5;

#[derive(Default)]
pub(super) struct Judged {
    pub(super) halt: Option<Halt>,
    pub(super) rules: Vec<String>,
    /// A person has said yes.
    pub(super) is_approved: bool,
}

#[derive(Default)]
pub(super) struct Tally {
    /// Of the budgets per connection.
    spent: HashMap<String, u64>,
    last_call: Option<(ItemId, Value)>,
    repeats: usize,
    /// This server has sent a secret, and the client got its placeholder.
    pub(super) has_scrubbed: bool,
}

impl Judged {
    pub(super) fn refusing(reason: Reason, detail: String) -> Self {
        Self { halt: Some(Halt::Refuse(reason, detail)), ..Self::default() }
    }

    pub(super) fn by(ruling: Ruling, reason: Reason) -> Self {
        let halt = (ruling.action != Action::Allow)
            .then(|| Halt::Refuse(reason, format!("{} (rule `{}`)", ruling.why, ruling.rules.join("`, `"))));
        Self { halt, rules: ruling.rules, is_approved: false }
    }

    pub(super) fn decision(&self) -> (Decision, Option<Reason>) {
        match &self.halt {
            None => (Decision::Allow, self.is_approved.then_some(Reason::Approved)),
            Some(Halt::Refuse(reason, _)) => (Decision::Deny, Some(*reason)),
            Some(Halt::Ask(_)) => (Decision::Ask, Some(Reason::Rule)),
            Some(Halt::Ticket(..)) => (Decision::Ask, Some(Reason::Ticket)),
        }
    }
}

impl Guard {
    pub(super) fn police(&mut self, item: &ItemId, arguments: &Value, resumed: Resumed) -> Judged {
        let files = self.shared.local_files();
        match item.kind {
            ItemType::Tool => {}
            ItemType::Resource | ItemType::Skill => {
                return Judged::by(self.policy.rules.on_resource(&item.name, &files), Reason::Rule);
            }
            _ => return Judged::default(),
        }
        let Some(tool) = self.approved_tool(&item.name) else { return Judged::default() };
        let server = self.policy.server.clone();
        let call =
            ToolCall::known(&server, &item.name, tool.definition.value(), Cow::Borrowed(&tool.traits), arguments)
                .among(&files);
        let Judgement { mut ruling, reason, charges } = rules::decide(&self.policy.rules, &call, self.shared.as_mut());
        // A file that was read and is written back would lose its secret.
        let may_write_back = self.tally.has_scrubbed && tool.traits.capabilities.contains(&Capability::Write);
        if ruling.rules.is_empty() && may_write_back && self.vault.leaves_placeholder(arguments) {
            ruling =
                Ruling::new(Action::Ask, "placeholder", "it would write a placeholder where the server had a secret");
        }
        if ruling.action == Action::Deny {
            return Judged::by(ruling, reason);
        } else if resumed == Resumed::Continuing {
            // A call that goes on after the server asked for input was approved and paid for at its start.
            return Judged::default();
        }
        let mut judged = Judged { rules: ruling.rules.clone(), ..Judged::default() };
        if ruling.action == Action::Ask {
            let question = self.question(item, Some(tool.definition.digest()), arguments, call.destinations(), ruling);
            judged.halt = self.halt_for(question, resumed);
            judged.is_approved = judged.halt.is_none();
        }
        if judged.halt.is_some() && self.policy.enforces() {
            return judged;
        }
        let refusal = self.charge(charges);
        if refusal.is_none() && tool.traits.reaches_outside && self.policy.rules.profile != Profile::None {
            self.trust_destinations(&call);
        }
        refusal.unwrap_or(judged)
    }

    /// Puts the question in whichever way there is, unless it has been answered.
    pub(super) fn halt_for(&mut self, question: Question, resumed: Resumed) -> Option<Halt> {
        match self.answer_to(&question, resumed) {
            Answer::Yes => None,
            Answer::No(reason) => Some(Halt::Refuse(reason, question.why)),
            Answer::Ticket(id) => Some(Halt::Ticket(id, question.why)),
            Answer::NotYet => Some(Halt::Ask(question.into())),
        }
    }

    fn charge(&mut self, charges: Vec<Charge>) -> Option<Judged> {
        let (own, shared): (Vec<_>, Vec<_>) = charges.into_iter().partition(|charge| charge.period.length().is_none());
        let over = own
            .iter()
            .find(|charge| !charge.fits_after(self.tally.spent.get(&charge.account).copied().unwrap_or(0)))
            .cloned();
        match if over.is_some() || shared.is_empty() { Ok(over) } else { self.shared.spend(&shared) } {
            Ok(Some(charge)) => return Some(Judged::by(charge.refusal(), Reason::Budget)),
            Ok(None) => {}
            Err(problem) => {
                self.record(&Event::Fault { problem: &problem, fail: self.policy.fail });
                return (self.policy.fail == Fail::Closed).then(|| Judged::refusing(Reason::Fault, String::new()));
            }
        }
        // Two budgets on one account count a call once.
        let amounts: HashMap<_, _> = own.into_iter().map(|charge| (charge.account, charge.amount)).collect();
        amounts.into_iter().for_each(|(account, amount)| *self.tally.spent.entry(account).or_default() += amount);
        None
    }

    /// What the client names by itself came from its user, unless something has been flagged.
    fn trust_destinations(&mut self, call: &ToolCall) {
        let destinations = call.destinations();
        if !destinations.is_empty() && self.shared.latest_flag().is_none() {
            let marks =
                destinations.iter().flat_map(|address| [Mark::place(&address.place), Mark::host(&address.host)]);
            self.shared.remember(&Vec::from_iter(marks), Source::Trusted);
        }
    }

    pub(super) fn watch_for_loop(&mut self, item: &ItemId, arguments: &Value) {
        let Tally { last_call, repeats, .. } = &mut self.tally;
        if last_call.as_ref().is_some_and(|(last, values)| last == item && values == arguments) {
            *repeats += 1;
        } else {
            (*last_call, *repeats) = (Some((item.clone(), arguments.clone())), 1);
        }
        if *repeats == LOOP {
            self.record(&Event::Loop { item, calls: LOOP });
        }
    }
}
