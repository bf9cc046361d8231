//! The questions that `approve` asks on a terminal, riskiest item first.

use std::collections::VecDeque;

use anyhow::Result;
use rugstop_contract::{Approval, Difference, Kind, text};

use super::{Decision, Review};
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

pub(super) fn ask(review: &Review, approval: &Approval, has_quit: &mut bool) -> Result<Vec<Decision>> {
    let mut queue: VecDeque<Subject> = Subject::ranked(&review.differences).into();
    let total = queue.len();
    let mut decisions = Vec::new();
    let mut accept = |subject: &Subject, approval: &Approval| {
        decisions.extend(subject.differences.iter().map(|difference| ((*difference).clone(), approval.clone())));
    };
    while let Some(subject) = queue.pop_front() {
        terminal::print(&render::review(&review.findings(subject.differences.iter().copied())))?;
        review.show_side_effects(subject.differences.iter().copied(), approval)?;
        let group: Vec<&str> = queue.iter().filter(|other| subject.shows_all_of(other)).map(Subject::name).collect();
        if !group.is_empty() {
            let others = text::count(group.len(), "other item");
            terminal::print(&render::paragraph(&format!(
                "The same, and nothing else, in {others}: {}",
                group.join(", ")
            )))?;
        }
        let choices = choices(&subject, approval, group.len());
        match choose(&format!("({}/{total}) Approve?", total - queue.len()), &choices)? {
            Action::Accept(approval) => accept(&subject, approval),
            Action::AcceptGroup => {
                accept(&subject, approval);
                queue.iter().filter(|other| subject.shows_all_of(other)).for_each(|other| accept(other, approval));
                queue.retain(|other| !subject.shows_all_of(other));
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

fn choices(subject: &Subject, approval: &Approval, group: usize) -> Vec<Choice> {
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
    if let ([difference], Approval::Replace) = (subject.differences.as_slice(), approval) {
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
