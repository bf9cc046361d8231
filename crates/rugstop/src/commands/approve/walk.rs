//! The questions that `approve` asks on a terminal, riskiest item first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;
use rugstop_contract::{Approval, Concern, Difference, ItemId, Kind, text};

use super::{Args, Decisions, Review, needs_reason};
use crate::render::{self, Subject};
use crate::terminal;

struct Choice {
    key: &'static str,
    help: String,
    action: Action,
}

enum Action {
    Accept(Approval),
    AcceptGroup,
    Skip,
    Quit,
}

/// One question: an item that differs, what was found in it, or both.
struct Question<'a> {
    subject: Option<Subject<'a>>,
    concerns: Vec<&'a Concern>,
}

pub(super) fn ask(review: &Review, args: &Args, has_quit: &mut bool) -> Result<Decisions> {
    review.show_part(&[], &review.refused)?;
    let (mut queue, approval, mut decisions) = (questions(review), args.approval(), Decisions::default());
    let total = queue.len();
    while let Some(question) = queue.pop_front() {
        review.show_part(question.differences(), question.concerns.iter().copied())?;
        review.show_side_effects(question.differences(), &approval)?;
        let group =
            queue.iter().filter(|other| question.shows_all_of(other)).filter_map(|other| other.subject.as_ref());
        let group: Vec<&str> = group.map(Subject::name).collect();
        if !group.is_empty() {
            let others = text::count(group.len(), "other item");
            terminal::print(&render::paragraph(&format!(
                "The same, and nothing else, in {others}: {}",
                group.join(", ")
            )))?;
        }
        let choices = choices(question.differences(), &approval, group.len());
        match choose(&format!("({}/{total}) Approve?", total - queue.len()), &choices)? {
            Action::Accept(how) => question.accept(how, args, &mut decisions)?,
            Action::AcceptGroup => {
                let before = decisions.items.len();
                question.accept(&approval, args, &mut decisions)?;
                if decisions.items.len() > before {
                    let mut same = queue.iter().filter(|other| question.shows_all_of(other));
                    same.try_for_each(|other| other.accept(&approval, args, &mut decisions))?;
                    queue.retain(|other| !question.shows_all_of(other));
                }
            }
            Action::Skip => {}
            Action::Quit => {
                *has_quit = true;
                break;
            }
        }
        terminal::print("\n")?;
    }
    Ok(decisions)
}

/// Those with findings come first.
fn questions(review: &Review) -> VecDeque<Question<'_>> {
    let mut concerns: BTreeMap<ItemId, Vec<&Concern>> = BTreeMap::new();
    review.concerns.iter().for_each(|concern| concerns.entry(concern.item()).or_default().push(concern));
    let mut questions = Vec::new();
    for subject in Subject::ranked(&review.differences) {
        let concerns = subject.differences.iter().filter_map(|one| concerns.remove(&one.id)).flatten().collect();
        questions.push(Question { subject: Some(subject), concerns });
    }
    questions.extend(concerns.into_values().map(|concerns| Question { subject: None, concerns }));
    questions.sort_by_key(|question| Reverse(question.concerns.iter().map(|concern| concern.severity).max()));
    questions.into()
}

impl Question<'_> {
    fn differences(&self) -> &[&Difference] {
        self.subject.as_ref().map_or(&[], |subject| &subject.differences)
    }

    /// An item with a finding is always asked about on its own.
    fn shows_all_of(&self, other: &Self) -> bool {
        other.concerns.is_empty()
            && self.subject.as_ref().zip(other.subject.as_ref()).is_some_and(|(own, theirs)| own.shows_all_of(theirs))
    }

    /// Does nothing if it needs a reason and is given none.
    fn accept(&self, how: &Approval, args: &Args, decisions: &mut Decisions) -> Result<()> {
        let mut reason = None;
        if args.reason.is_none() && self.concerns.iter().copied().any(needs_reason) {
            reason = terminal::ask("Why is this harmless? (kept in the lock; Enter skips the item)")?
                .filter(|text| !text.is_empty());
            if reason.is_none() {
                return Ok(());
            }
        }
        decisions.items.extend(self.differences().iter().map(|difference| ((*difference).clone(), how.clone())));
        decisions.concerns.extend(self.concerns.iter().map(|concern| ((*concern).clone(), reason.clone())));
        Ok(())
    }
}

fn choices(differences: &[&Difference], approval: &Approval, group: usize) -> Vec<Choice> {
    let choice = |key, help: &str, action| Choice { key, help: help.to_owned(), action };
    let mut choices = vec![
        choice("yes", "accept this", Action::Accept(approval.clone())),
        choice("no", "skip it; it stays pending", Action::Skip),
    ];
    if group > 0 {
        choices.push(choice(
            "group",
            &format!("accept this and the {group} with the same changes"),
            Action::AcceptGroup,
        ));
    }
    if let ([difference], Approval::Replace) = (differences, approval) {
        choices.push(match difference.kind() {
            Kind::Drift | Kind::Launch => {
                choice("variant", "accept both the old and the new", Action::Accept(Approval::Variant))
            }
            _ => choice("optional", "accept that it is sometimes there", Action::Accept(Approval::Optional)),
        });
        choices.extend(Difference::suggested_mask(difference).map(|(name, pattern)| {
            choice("mask", &format!("accept any {name} in that place"), Action::Accept(Approval::Mask(pattern.clone())))
        }));
    }
    choices.push(choice("quit", "keep what was accepted, and leave the rest pending", Action::Quit));
    choices
}

fn choose<'a>(question: &str, choices: &'a [Choice]) -> Result<&'a Action> {
    let keys: Vec<_> = choices.iter().map(|choice| format!("[{}]{}", &choice.key[..1], &choice.key[1..])).collect();
    loop {
        let Some(answer) = terminal::ask(&format!("{question} {}, [?]", keys.join(", ")))? else {
            return Ok(&Action::Quit);
        };
        let answer = answer.to_lowercase();
        if let Some(choice) = choices.iter().find(|choice| !answer.is_empty() && choice.key.starts_with(&answer)) {
            return Ok(&choice.action);
        }
        choices.iter().try_for_each(|choice| terminal::say(&format!("  {} - {}", &choice.key[..1], choice.help)))?;
    }
}
