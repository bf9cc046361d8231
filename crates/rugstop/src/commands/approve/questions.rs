//! The questions that `approve` asks on a terminal, riskiest item first.

use std::collections::VecDeque;

use anyhow::Result;
use rugstop_contract::{Approval, Difference, Kind, Pattern, text};
use rugstop_engine::review::{Decisions, Question, Review};
use rugstop_render::{self as render, ChangedItem};

use super::{Args, show};
use crate::terminal;

struct Answer {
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

pub(super) fn ask(review: &Review, args: &Args, has_quit: &mut bool) -> Result<Decisions> {
    show::part(review, &[], &review.refused)?;
    let (mut queue, approval, mut decisions) =
        (VecDeque::from(review.questions()), args.approval(), Decisions::default());
    let total = queue.len();
    while let Some(question) = queue.pop_front() {
        show::part(review, question.differences(), question.concerns.iter().copied())?;
        show::side_effects(review, question.differences(), &approval)?;
        let group =
            queue.iter().filter(|other| question.shows_all_of(other)).filter_map(|other| other.subject.as_ref());
        let group: Vec<&str> = group.map(ChangedItem::name).collect();
        if !group.is_empty() {
            let (others, names) = (text::count(group.len(), "other item"), group.join(", "));
            terminal::print(&render::paragraph(&format!("The same, and nothing else, in {others}: {names}")))?;
        }
        let choices = choices(question.differences(), &approval, group.len());
        match choose(&format!("({}/{total}) Approve?", total - queue.len()), &choices)? {
            Action::Accept(how) => accept(&question, how, args, &mut decisions)?,
            Action::AcceptGroup => {
                let before = decisions.items.len();
                accept(&question, &approval, args, &mut decisions)?;
                if decisions.items.len() > before {
                    let mut same = queue.iter().filter(|other| question.shows_all_of(other));
                    same.try_for_each(|other| accept(other, &approval, args, &mut decisions))?;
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

/// Does nothing if the question needs a reason and is given none.
fn accept(question: &Question, how: &Approval, args: &Args, decisions: &mut Decisions) -> Result<()> {
    if args.reason.is_some() || !question.needs_reason() {
        question.accept(how, None, decisions);
    } else if let Some(reason) = terminal::ask("Why is this harmless? (kept in the lock; Enter skips the item)")?
        && !reason.is_empty()
    {
        question.accept(how, Some(&reason), decisions);
    }
    Ok(())
}

fn choices(differences: &[&Difference], approval: &Approval, group: usize) -> Vec<Answer> {
    let choice = |key, help: &str, action| Answer { key, help: help.to_owned(), action };
    let mut choices = vec![
        choice("yes", "accept this", Action::Accept(approval.clone())),
        choice("no", "skip it; it stays pending", Action::Skip),
    ];
    if group > 0 {
        let help = format!("accept this and the {group} with the same changes");
        choices.push(choice("group", &help, Action::AcceptGroup));
    }
    if let ([difference], Approval::Replace) = (differences, approval) {
        choices.push(match difference.kind() {
            Kind::Drift | Kind::Launch => {
                choice("variant", "accept both the old and the new", Action::Accept(Approval::Variant))
            }
            _ => choice("optional", "accept that it is sometimes there", Action::Accept(Approval::Optional)),
        });
        choices.extend(difference.suggested_mask().map(|patterns| {
            let names = Vec::from_iter(patterns.iter().filter_map(Pattern::name)).join(" or ");
            choice("mask", &format!("accept any {names} where that changed"), Action::Accept(Approval::Mask(patterns)))
        }));
    }
    choices.push(choice("quit", "keep what was accepted, and leave the rest pending", Action::Quit));
    choices
}

fn choose<'a>(question: &str, choices: &'a [Answer]) -> Result<&'a Action> {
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
