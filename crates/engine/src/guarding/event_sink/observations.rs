//! Tells what a session's server has newly shown from what it merely goes on showing.
//!
//! A server that was started before an upgrade keeps its old definitions. Once the upgrade is approved they differ
//! from the pins, but they are no change to review: approving them would roll the lock back. Nor may such a session
//! displace what `diff` has seen since it started.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rugstop_contract::{Definition, Difference, Digest, ItemId, ItemType, Pending, ServerFacts, ServerPins};
use rugstop_guard::Observation;

/// So many of an item's definitions are remembered.
const HISTORY: usize = 16;

/// What one session has been shown.
pub(super) struct Observations {
    /// What waited for review when the session started, and what the session has added. It withdraws nothing else.
    known: Pending,
    /// Each item's pin when the server last matched it, or else when the session started.
    matched: Option<ServerPins>,
    differing: BTreeMap<ItemId, Differing>,
    /// The server's version at its last handshake.
    version: Option<Option<String>>,
}

struct Differing {
    /// `None` if the server leaves the item out.
    seen: Option<Definition>,
    /// What the session has been shown, the newest last.
    history: VecDeque<Option<Digest>>,
    /// The approved digests when the server began to show `seen`.
    against: Vec<Digest>,
}

/// What one observation means for the pending review.
pub(super) struct Update<'a> {
    observation: &'a Observation<'a>,
    known: Pending,
    pub(super) news: Vec<&'a Difference>,
    repeats: Vec<&'a Difference>,
    facts: Option<&'a ServerFacts>,
}

impl Observations {
    pub(super) fn new(known: Pending) -> Self {
        Self { known, matched: None, differing: BTreeMap::new(), version: None }
    }

    /// `was_unpinned` says whether a person has unpinned an item, which then awaits review in any session.
    pub(super) fn sort<'a>(
        &mut self,
        observation: &'a Observation<'a>,
        was_unpinned: impl Fn(&ItemId) -> bool,
    ) -> Update<'a> {
        let Observation { pins, differences, supersedes, .. } = observation;
        let matched = self.matched.get_or_insert_with(|| (*pins).clone());
        let (mut news, mut repeats) = (Vec::new(), Vec::new());
        for difference in differences {
            let (id, seen) = (&difference.id, &difference.seen);
            // After a change of the pins, a guard judges again what it was shown before, and supersedes nothing.
            let is_repeat = !supersedes(&id.name)
                || match self.differing.get(id) {
                    Some(earlier) => earlier.seen == *seen,
                    None => matched.difference(id, seen.as_ref()).is_none(),
                };
            let first = || Differing { seen: None, history: VecDeque::new(), against: matched.digests(id) };
            let (own, approved) = (self.differing.entry(id.clone()).or_insert_with(first), pins.digests(id));
            own.note(seen);
            let is_unpinned = || approved.is_empty() && (pins.is_empty() || was_unpinned(id));
            if !is_repeat || (own.against != approved && (own.has_moved_past(&approved) || is_unpinned())) {
                own.against = approved;
                news.push(difference);
            } else if own.against == approved {
                repeats.push(difference);
            }
        }
        self.note_matches(observation);
        let known = self.known.clone();
        let update = Update { observation, known, news, repeats, facts: self.new_facts(observation) };
        update.apply(&mut self.known);
        update
    }

    fn note_matches(&mut self, observation: &Observation) {
        let differs = BTreeSet::from_iter(observation.differences.iter().map(|one| &one.id));
        let is_match = |id: &ItemId| is_superseded(observation, id) && !differs.contains(id);
        self.differing.retain(|id, _| !is_match(id));
        if let Some(matched) = &mut self.matched {
            matched.items.retain(|id, _| !is_match(id));
            let current = observation.pins.items.iter().filter(|(id, _)| is_match(id));
            matched.items.extend(current.map(|(id, pin)| (id.clone(), pin.clone())));
        }
    }

    /// A handshake that is repeated with the same version says nothing new.
    fn new_facts<'a>(&mut self, observation: &'a Observation) -> Option<&'a ServerFacts> {
        if !is_superseded(observation, &ItemId::SERVER) || observation.kind != ItemType::Server {
            return None;
        }
        let version = &observation.facts.as_ref().unwrap_or(&observation.pins.facts).version;
        let is_new = self.version.replace(version.clone()).as_ref() != Some(version);
        observation.facts.as_ref().filter(|_| is_new)
    }

    /// `None` if the server is as pinned. Otherwise, whether it shows anything from before the pins changed.
    pub(super) fn is_outdated(&self, pins: &ServerPins) -> Option<bool> {
        let is_approved = |id: &ItemId, own: &Differing| match &own.seen {
            Some(seen) => pins.digests(id).contains(&seen.digest()),
            None => pins.items.get(id).is_none_or(|pin| pin.optional),
        };
        let differing = self.differing.iter().filter(|(id, own)| !is_approved(id, own));
        differing.map(|(id, own)| own.against != pins.digests(id)).max()
    }
}

impl Differing {
    fn note(&mut self, seen: &Option<Definition>) {
        let digest = seen.as_ref().map(Definition::digest);
        if self.history.back() != Some(&digest) {
            self.history.push_back(digest);
            self.history.drain(..self.history.len().saturating_sub(HISTORY));
        }
        self.seen.clone_from(seen);
    }

    /// Whether the server showed what is approved now before what it shows now, which is then the newer.
    fn has_moved_past(&self, approved: &[Digest]) -> bool {
        self.history.iter().any(|shown| shown.map_or(approved.is_empty(), |digest| approved.contains(&digest)))
    }
}

impl Update<'_> {
    pub(super) fn apply(&self, pending: &mut Pending) {
        let pins = self.observation.pins;
        pending.withdraw(&self.known, |id| is_superseded(self.observation, id));
        for difference in &self.news {
            pending.record(pins, difference);
        }
        for difference in &self.repeats {
            if !pending.has(pins, &difference.id) {
                pending.record(pins, difference);
            }
        }
        if let Some(facts) = self.facts {
            pending.facts = Some(facts.clone());
        }
    }
}

fn is_superseded(observation: &Observation, id: &ItemId) -> bool {
    id.kind == observation.kind && (observation.supersedes)(&id.name)
}
