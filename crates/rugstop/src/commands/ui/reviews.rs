//! The review on the page. An approval names the digests that were shown, and fails whole if one no longer waits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use rugstop_contract::{Approval, Digest, Kind, Severity, text};
use rugstop_engine::review::{self, Decisions, Guards, Question, Review};
use rugstop_engine::targets::Group;
use rugstop_engine::workspace::Workspace;
use rugstop_render::{self as render, Card, Warning};
use rugstop_store::signing::SigningKey;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::commands::sign::Renewal;
use crate::terminal;

#[derive(Deserialize)]
struct Request {
    digests: BTreeSet<Digest>,
    reason: Option<String>,
}

/// The view of the servers names a lock that cannot be read. Here it is an error only if nothing else is to be shown.
fn gather(groups: &[Result<Group>]) -> Result<Vec<(&Group, Review)>> {
    let (mut reviews, mut failure) = (Vec::new(), None);
    for group in groups {
        let group = group.as_ref().map_err(|error| anyhow!("{error:#}"));
        match group.and_then(|group| Ok((group, review::of_group(group)?))) {
            Ok((group, own)) => reviews.extend(own.into_iter().map(|review| (group, review))),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    // `--lock` stands for both locks, and a server may be in either's configs.
    let mut seen = BTreeSet::new();
    reviews.sort_by_key(|(group, review)| !group.active().any(|target| target.name == review.server));
    reviews.retain(|(_, review)| seen.insert((review.project.lock_path.clone(), review.server.clone())));
    failure.filter(|_| reviews.is_empty()).map_or(Ok(reviews), Err)
}

pub(super) fn show(workspace: &Workspace) -> Result<Value> {
    let groups = super::groups(workspace);
    let mut reviews = gather(&groups)?;
    reviews.sort_by_cached_key(|(_, review)| {
        let found = review.concerns.iter().map(|concern| concern.severity).max();
        std::cmp::Reverse((found, review.differences.iter().map(|one| one.severity()).max()))
    });
    reviews.iter().map(|(group, review)| Ok(server(workspace, review, &Guards::of(group, review)?))).collect()
}

fn server(workspace: &Workspace, review: &Review, guards: &Guards) -> Value {
    let questions = review.questions();
    // As in the terminal, an item with a finding is in no group.
    let plain = questions.iter().filter(|question| question.concerns.is_empty());
    let digests: BTreeMap<_, _> = plain.clone().map(|question| (&question.id, review.digest_of(question))).collect();
    let group = |card: Card| {
        let members = Vec::from_iter(card.items.iter().filter_map(|id| digests.get(id)));
        let keys = card.items.iter().filter_map(|id| Some((digests.get(id)?.to_string(), card.key_for(id))));
        let mut group = json!(card);
        group["keys"] = json!(BTreeMap::from_iter(keys));
        group["digests"] = json!(members);
        group
    };
    let groups = render::cards(plain.filter_map(|question| question.subject.as_ref()), &[]);
    json!({
        "server": text::inline(&review.server),
        "lock": text::inline(&workspace.show(&review.project.lock_path)),
        "can_approve": terminal::require_if_set(&review.project).is_ok(),
        "refused": Vec::from_iter(review.refused.iter().map(Warning::of)),
        "items": Vec::from_iter(questions.iter().map(|question| item(review, question, guards))),
        "groups": Vec::from_iter(groups.into_iter().map(group)),
    })
}

fn item(review: &Review, question: &Question, guards: &Guards) -> Value {
    let differences = question.differences().iter();
    let effects = differences.clone().flat_map(|one| review.pins.side_effects(one, &Approval::Replace));
    json!({
        "digest": review.digest_of(question),
        "name": render::label(&question.id),
        "definition": differences.clone().find_map(|one| Some(one.seen.as_ref()?.digest())),
        "capabilities": BTreeSet::from_iter(differences.flat_map(|one| one.capabilities())),
        "warnings": Vec::from_iter(question.concerns.iter().copied().map(Warning::of)),
        "exposure": guards.exposure(question),
        "needs_reason": question.needs_reason(),
        "changes": render::cards(&question.subject, &question.concerns),
        "effects": Vec::from_iter(effects.map(|effect| text::inline(&effect))),
    })
}

/// One request is about one server, since an approval can change what is found on another.
pub(super) fn approve(workspace: &Workspace, body: &Value) -> Result<Value> {
    let Request { digests, reason } = Request::deserialize(body).context("the request is malformed")?;
    let reason = reason.and_then(|text| review::reason(&text).ok());
    let groups = super::groups(workspace);
    let reviews = gather(&groups)?;
    let shown = reviews.iter().map(|(_, review)| {
        let questions = review.questions().into_iter();
        (review, Vec::from_iter(questions.filter(|question| digests.contains(&review.digest_of(question)))))
    });
    let (review, questions) = { shown }
        .find(|(_, questions)| !digests.is_empty() && questions.len() == digests.len())
        .context("Nothing was approved: this has changed since the page showed it. Read it again.")?;
    terminal::require_if_set(&review.project)?;
    ensure!(
        reason.is_some() || !questions.iter().any(Question::needs_reason),
        "Nothing was approved: say why this is harmless."
    );
    let mut decisions = Decisions::default();
    questions.iter().for_each(|question| question.accept(&Approval::Replace, None, &mut decisions));
    // A question in the terminal would go unseen, and this request would hang on it.
    let asks = |path: PathBuf| SigningKey::read(&path).is_ok_and(|key| key.may_ask());
    let renewal =
        Renewal::start(&review.project).filter(|_| !review.project.key_path().ok().flatten().is_some_and(asks));
    review.apply(&decisions, reason.as_deref())?;
    let lock = workspace.show(&review.project.lock_path);
    let done = format!("Approved {} of {} in {lock}.", text::count(questions.len(), "item"), review.server);
    terminal::note(&done);
    renewal.into_iter().try_for_each(|renewal| renewal.finish(workspace))?;
    let is_launch =
        decisions.items.iter().any(|(one, _)| one.kind() == Kind::Launch && one.severity() > Severity::Info);
    let unsigned = review.project.trusted().is_err().then(|| {
        format!("Its guards refuse everything until it is signed: run `{}`.", review.project.signing_command())
    });
    let reconnect =
        is_launch.then(|| "A new launch may offer other things: check the servers, and reconnect.".to_owned());
    Ok(json!({ "message": text::inline(&done), "warning": unsigned.or(reconnect) }))
}
