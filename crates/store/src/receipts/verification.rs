//! One pass over the receipts and then the events, a line at a time, wherever they come from.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use rugstop_contract::{Digest, json};
use serde::Serialize;

use super::diagnosis::{Expected, Problem, ProblemKind, diagnose};
use super::ledger::{Receipt, ReceiptBody, VERSION};
use super::segments::Segments;
use crate::signing::{Purpose, Signers};

/// More than this would only repeat the finding.
const MAX_RECEIPT_PROBLEMS: usize = 20;
const UNLINKED: &str = "it does not follow the one before it, so a receipt was removed, added or moved";

/// The result of checking the event log against its receipts.
#[derive(Default, Serialize)]
pub struct Verification {
    #[serde(rename = "findings")]
    pub problems: Vec<Problem>,
    pub chains: Vec<SessionStatus>,
    pub receipts: u64,
    /// The hash of the last receipt.
    pub head: Option<Digest>,
    /// When the receipt that `--head` names was signed.
    pub anchored: Option<String>,
    /// How many of the events under that receipt were trimmed after it.
    pub trimmed_since: u64,
    #[serde(skip)]
    state: State,
}

/// What verification found in one session's file.
#[derive(Default, Serialize)]
pub struct SessionStatus {
    pub session: String,
    pub events: u64,
    /// The entries before its first that no trim accounts for, and that were gone before any receipt.
    pub unaccounted: u64,
    /// How many events came after the last receipt.
    pub unsigned: u64,
    pub trimmed: u64,
    /// Its last line is half written, as after a crash, and no receipt covers it.
    pub torn: bool,
    pub intact: bool,
    /// The receipt that would cover the unsigned events.
    #[serde(skip)]
    pub claim: Option<ReceiptBody>,
}

#[derive(Default)]
struct State {
    signers: Option<Signers>,
    /// The hash that `--head` names, until it is found.
    wanted: Option<Digest>,
    lines: u64,
    /// The line before was reported already, so a broken link to it is not reported again.
    follows_problem: bool,
    /// The first receipt's line and link, until a later one says that those before it were dropped.
    open_start: Option<(u64, String)>,
    has_dropped: bool,
    expected: BTreeMap<String, Expected>,
    current: Option<OpenSession>,
}

#[derive(Default)]
struct OpenSession {
    status: SessionStatus,
    expected: Expected,
    segments: Segments,
    matched: BTreeSet<u64>,
    /// Why the file could not be read to its end.
    failure: Option<String>,
}

impl Verification {
    pub(super) fn new(signers: Option<Signers>, wanted: Option<Digest>) -> Self {
        Self { state: State { signers, wanted, ..State::default() }, ..Self::default() }
    }

    pub fn events(&self) -> u64 {
        self.chains.iter().map(|chain| chain.events).sum()
    }

    pub fn unsigned(&self) -> u64 {
        self.chains.iter().map(|chain| chain.unsigned).sum()
    }

    /// A last line without its line break was cut short by a crash, and is ignored.
    pub(super) fn receipt(&mut self, line: &[u8]) -> Result<()> {
        self.state.lines += 1;
        let Some(text) = line.strip_suffix(b"\n").map(<[u8]>::trim_ascii).filter(|text| !text.is_empty()) else {
            return Ok(());
        };
        ensure!(self.state.signers.is_some(), "there are receipts, but no public key to check them with; give --pub");
        let (before, number) = (self.head.replace(Digest::of_bytes(text)), self.state.lines);
        let (receipt, follows_problem) = (self.parse_signed(text), std::mem::take(&mut self.state.follows_problem));
        match receipt {
            Ok(None) => bail!("receipt {number} was written by a newer rugstop; upgrade this one"),
            Ok(Some(Receipt { claim, prev_hash, time, .. })) => {
                self.receipts += 1;
                match before {
                    None => self.state.open_start = prev_hash.map(|link| (number, link)),
                    Some(before) if follows_problem || prev_hash == Some(before.to_string()) => {}
                    Some(_) => self.report_receipt(number, UNLINKED),
                }
                self.expect(claim);
                if self.state.wanted == self.head {
                    (self.state.wanted, self.anchored) = (None, Some(time));
                    for expected in self.state.expected.values_mut() {
                        expected.anchored = expected.end();
                    }
                }
            }
            Err(error) => {
                self.state.follows_problem = true;
                self.report_receipt(number, &format!("{error:#}"));
            }
        }
        Ok(())
    }

    fn report_receipt(&mut self, line: u64, cause: &str) {
        if self.problems.len() < MAX_RECEIPT_PROBLEMS {
            self.problems.push(Problem::of_receipt(line, cause));
        }
    }

    /// `None` for a receipt that has a valid signature and a later format.
    fn parse_signed(&self, text: &[u8]) -> Result<Option<Receipt>> {
        let line = json::parse(text, 8).ok().context("it is damaged")?;
        let signers = self.state.signers.as_ref().context("there is no key")?;
        ensure!(line.as_object().is_some_and(|members| members.len() == 2), "it is damaged");
        let signature = line["signature"].as_str().unwrap_or_default();
        signers.check(Purpose::Receipt, json::compact(&line["receipt"]).as_slice(), signature)?;
        if line["receipt"]["version"].as_u64() > Some(VERSION) {
            return Ok(None);
        }
        serde_json::from_slice(&json::compact(&line["receipt"])).ok().context("it is damaged")
    }

    fn expect(&mut self, claim: ReceiptBody) {
        match claim {
            ReceiptBody::Head { session, first, last, hash, closed } => {
                let expected = self.state.expected.entry(session).or_default();
                expected.first = if expected.heads.is_empty() { first } else { expected.first.min(first) };
                expected.is_closed |= closed;
                // A later receipt cannot take back an earlier one.
                if let Some(hash) = Digest::parse(&hash).filter(|_| last < 1 << 53) {
                    expected.heads.entry(last).or_insert(hash);
                }
            }
            ReceiptBody::Trim { session, last } => {
                let expected = self.state.expected.entry(session).or_default();
                let lost = last.min(expected.anchored).saturating_sub(expected.trimmed);
                self.trimmed_since = self.trimmed_since.saturating_add(lost);
                expected.trimmed = expected.trimmed.max(last);
            }
            ReceiptBody::Drop { through } => {
                self.state.has_dropped = true;
                if self.state.open_start.as_ref().is_some_and(|(_, link)| *link == through) {
                    self.state.open_start = None;
                }
            }
        }
    }

    pub(super) fn begin(&mut self, session: &str) {
        self.end_chain();
        let expected = self.state.expected.remove(session).unwrap_or_default();
        let status =
            SessionStatus { session: session.to_owned(), trimmed: expected.trimmed, ..SessionStatus::default() };
        self.state.current = Some(OpenSession { status, expected, ..OpenSession::default() });
    }

    pub(super) fn event(&mut self, line: &[u8]) {
        let Some(current) = &mut self.state.current else { return };
        let Some((seq, hash)) = current.segments.add(line, &current.status.session) else { return };
        current.status.events += 1;
        current.status.unsigned += u64::from(seq > current.expected.end());
        if current.expected.heads.get(&seq) == Some(&hash) {
            current.matched.insert(seq);
        }
        if self.state.wanted == Some(hash) {
            self.state.wanted = None;
        }
    }

    pub(super) fn unreadable(&mut self, why: String) {
        if let Some(current) = &mut self.state.current {
            current.failure = Some(why);
        }
    }

    pub(super) fn finish(&mut self) {
        self.end_chain();
        if let Some((line, _)) = self.state.open_start.take() {
            self.problems.insert(0, Problem::of_receipt(line, UNLINKED));
        }
        for (session, expected) in std::mem::take(&mut self.state.expected) {
            let (first, last, trimmed) = (expected.start(), expected.end(), expected.trimmed);
            if first <= last {
                let message = format!("its file is missing, with the signed entries {first} to {last}");
                let problem = Problem::new(ProblemKind::Missing, message);
                self.problems.push(Problem { session: Some(session.clone()), seq: Some(first), ..problem });
            }
            self.chains.push(SessionStatus { session, trimmed, intact: first > last, ..SessionStatus::default() });
        }
        if let Some(head) = self.state.wanted {
            let unless = if self.state.has_dropped { ", or it is older than the receipts that are kept" } else { "" };
            let message = format!(
                "no receipt or event has the hash {head}, so the receipts were cut or replaced after you saved it{unless}"
            );
            self.problems.push(Problem::new(ProblemKind::Head, message));
        }
    }

    fn end_chain(&mut self) {
        let Some(OpenSession { mut status, expected, segments, matched, failure }) = self.state.current.take() else {
            return;
        };
        let problems = match failure {
            Some(why) => vec![Problem::new(ProblemKind::Damaged, why)],
            None => diagnose(&segments, &expected, &matched),
        };
        status.intact = problems.is_empty();
        status.torn = status.intact && segments.is_torn;
        if status.intact
            && let Some(segment) = segments.all.first()
            && let Some((first, last)) = segment.entries
        {
            status.unaccounted = (first - 1).saturating_sub(expected.trimmed);
            if segments.all.len() == 1 && status.unsigned > 0 {
                // `trim` has its own receipt, and this one must not excuse more.
                let first = if expected.heads.is_empty() { first } else { expected.first };
                let (session, hash) = (status.session.clone(), segment.hash.to_string());
                status.claim = Some(ReceiptBody::Head { session, first, last, hash, closed: false });
            }
        }
        for problem in problems {
            self.problems.push(Problem { session: Some(status.session.clone()), ..problem });
        }
        self.chains.push(status);
    }
}
