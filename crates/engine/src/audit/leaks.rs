//! Secrets and personal data in a file. A finding gives the kind and the line, and never the value.

use std::collections::BTreeMap;

use rugstop_contract::{Concern, ItemId, Kind, Severity};
use rugstop_inspect::personal::{self, Personal};
use rugstop_inspect::secrets::{self, Secret};

use super::pieces::Piece;

/// The most leaks of one kind that are listed one by one. The rest are only counted.
const LISTED: usize = 200;
const LINES_NAMED: usize = 5;

/// The secrets and personal data found so far in one file.
pub(super) struct Leaks {
    /// Documentation is full of examples.
    is_documentation: bool,
    /// Text for a model has even more, so there a secret-like name alone is a minor finding.
    is_for_a_model: bool,
    found: BTreeMap<LeakKind, Tally>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LeakKind {
    rule: &'static str,
    what: &'static str,
    severity: Severity,
}

#[derive(Default)]
struct Tally {
    count: usize,
    /// The first few, each with its line and what ties an acceptance to it.
    first: Vec<(usize, String)>,
}

impl Leaks {
    pub(super) fn new(is_documentation: bool, is_for_a_model: bool) -> Self {
        Self { is_documentation, is_for_a_model, found: BTreeMap::new() }
    }

    pub(super) fn read(&mut self, piece: &Piece) {
        // Nothing shorter is a secret or an address.
        if piece.text.len() < 6 {
            return;
        }
        let named = (!matches!(piece.key, "" | "type" | "description") && secrets::is_secret_name(piece.key))
            .then(|| format!("\"{}\": \"{}\"", piece.key, piece.text));
        let text = named.as_deref().unwrap_or(piece.text);
        let secrets = secrets::find(text);
        let is_in_secret = |start: usize| {
            secrets
                .get(secrets.partition_point(|one| one.range.end <= start))
                .is_some_and(|one| one.range.start <= start)
        };
        let personal = personal::find(text).into_iter().filter(|(_, range)| !is_in_secret(range.start));
        let mut all: Vec<_> = personal.map(|(kind, range)| (range, of_personal(kind, self.is_for_a_model))).collect();
        all.extend(secrets.iter().filter_map(|secret| Some((secret.range.clone(), self.of_secret(secret, text)?))));
        all.sort_by_key(|(range, _)| range.start);
        let (mut line, mut counted) = (1, 0);
        for (range, kind) in all {
            line += text[std::mem::replace(&mut counted, range.start)..range.start].matches('\n').count();
            let tally = self.found.entry(kind).or_default();
            tally.count += 1;
            if tally.first.len() < LISTED {
                tally.first.push((piece.line(line), tie(&text[range])));
            }
        }
    }

    fn of_secret(&self, secret: &Secret, text: &str) -> Option<LeakKind> {
        let (rule, is_token) = match secret.kind {
            "private key" => ("private-key", true),
            "password in a URL" => ("url-credentials", false),
            _ if secret.has_known_form() => ("provider-token", true),
            _ => ("credential", false),
        };
        let severity = match (secret.is_sample(text), self.is_documentation) {
            (true, _) if secret.kind == "JSON Web Token" => return None,
            (true, true) if !is_token => return None,
            (true, false) if rule == "credential" => return None,
            (true, true) => Severity::Low,
            _ if rule == "credential" && self.is_for_a_model => Severity::Low,
            _ if rule == "credential" => Severity::Medium,
            _ => Severity::High,
        };
        Some(LeakKind { rule, what: secret.kind, severity })
    }

    /// Each with its line.
    pub(super) fn concerns(self) -> Vec<(usize, Concern)> {
        let mut concerns = Vec::new();
        for (LeakKind { rule, what, severity }, Tally { count, first }) in self.found {
            let mut add = |line: usize, place: String, why: String, tie: &str| {
                let concern = Concern::new(Kind::Secret, &ItemId::SERVER, rule, why, &format!("{rule} {tie}"));
                concerns.push((line, Concern { severity, place, ..concern }));
            };
            if severity == Severity::Low {
                let lines = Vec::from_iter(first.iter().take(LINES_NAMED).map(|(line, _)| line.to_string())).join(", ");
                let plural = if count > 1 { "s" } else { "" };
                let place = format!("line{plural} {lines}{}:", if count > LINES_NAMED { ", …" } else { "" });
                add(first[0].0, place, format!("{what} in plain text ({count} in all)"), &count.to_string());
                continue;
            }
            let advice = if rule.ends_with("number") {
                "take it out before sharing"
            } else {
                "put it in a variable, and replace it if the file was shared"
            };
            for (line, tie) in &first {
                add(*line, format!("line {line}:"), format!("{what} in plain text; {advice}"), tie);
            }
            if let Some((line, _)) = first.last().filter(|_| count > LISTED) {
                let why = format!("{} more like that {what}", count - LISTED);
                add(*line, format!("after line {line}:"), why, &count.to_string());
            }
        }
        concerns
    }
}

/// What ties a finding's id to the value. A short value could be guessed from its digest, so most of that is cut off.
fn tie(value: &str) -> String {
    let digest = rugstop_contract::Digest::of_bytes(value.as_bytes()).hex();
    if value.len() >= 32 { digest } else { digest[..3].to_owned() }
}

fn of_personal(kind: Personal, is_likely_sample: bool) -> LeakKind {
    let (rule, what, severity) = match kind {
        Personal::Card => ("card-number", "card number", Severity::Medium),
        Personal::BankAccount => ("bank-account-number", "bank account number", Severity::Medium),
        Personal::SocialSecurity => ("social-security-number", "US social security number", Severity::Medium),
        Personal::Email => ("email-address", "email address", Severity::Low),
        Personal::Phone => ("phone-number", "phone number", Severity::Low),
    };
    LeakKind { rule, what, severity: if is_likely_sample { Severity::Low } else { severity } }
}
