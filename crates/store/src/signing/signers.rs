//! Trusted keys: public keys, one a line, or OpenSSH's allowed-signers format.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use ssh_key::{HashAlg, PublicKey, SshSig};
use wildmatch::WildMatch;

use super::Purpose;
use crate::files;

/// The public keys whose signatures are trusted.
pub struct Signers {
    /// The file that they came from, for messages.
    source: String,
    entries: Vec<Entry>,
}

struct Entry {
    key: PublicKey,
    namespaces: Option<String>,
    valid: (Timestamp, Timestamp),
    /// It vouches for certificates, and not for signatures of its own.
    is_authority: bool,
}

impl Signers {
    /// Reads a file of keys. `path` may also be the text of one public key.
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(
            !path.as_os_str().is_empty(),
            "{} is empty; give it the trusted keys, or unset it",
            super::TRUST_VARIABLE
        );
        if Self::is_inline_key(path) {
            return Self::parse(&path.to_string_lossy(), "the given key");
        }
        Self::parse(&files::read_text(path)?, &path.display().to_string())
    }

    pub(crate) fn is_inline_key(path: &Path) -> bool {
        path.to_str().is_some_and(|text| text.contains(" AAAA"))
    }

    pub(super) fn of(key: Option<PublicKey>, source: &Path) -> Self {
        Self { source: source.display().to_string(), entries: key.into_iter().map(Entry::of).collect() }
    }

    fn parse(text: &str, source: &str) -> Result<Self> {
        ensure!(!text.contains("PRIVATE KEY-----"), "{source}: this is a private key; give its .pub file");
        let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let entries =
            lines.map(|(line, number)| Entry::parse(line).with_context(|| format!("{source}: line {number}")));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        ensure!(!entries.is_empty(), "{source}: there is no public key in it");
        Ok(Self { source: source.to_owned(), entries })
    }

    /// Checks a file's content against the signature beside it.
    pub fn check_file(&self, purpose: Purpose, path: &Path, content: impl Read) -> Result<()> {
        let beside = super::signature_path(path);
        let signature = files::read_text_if_present(&beside)?;
        let signature = signature.with_context(|| format!("it is not signed: there is no {}", beside.display()))?;
        self.check(purpose, content, &signature)
    }

    /// Checks a signature. The error calls the signed thing "it", for the caller to name.
    pub fn check(&self, purpose: Purpose, content: impl Read, signature: &str) -> Result<()> {
        let signature = super::as_signed(signature);
        let signature =
            SshSig::from_pem(signature.trim()).map_err(|error| anyhow!("its signature is damaged ({error})"))?;
        let (namespace, fingerprint) = (purpose.namespace(), signature.public_key().fingerprint(HashAlg::Sha256));
        ensure!(signature.namespace() == namespace, "its signature is for another purpose than `{namespace}`");
        let own = self.entries.iter().filter(|entry| entry.key.key_data() == signature.public_key());
        let judged = own.map(|entry| (entry.objection(namespace), entry));
        let entry = match judged.min_by_key(|(objection, _)| *objection) {
            Some((None, entry)) => entry,
            Some((Some(objection), _)) => bail!("it is signed by {fingerprint}, which in {} {objection}", self.source),
            None if signature.public_key().is_certificate() => {
                bail!("it is signed with a certificate; use the plain key")
            }
            None => bail!("it is signed by {fingerprint}, which is not in {}", self.source),
        };
        let algorithm =
            if signature.hash_alg() == HashAlg::Sha256 { &ring::digest::SHA256 } else { &ring::digest::SHA512 };
        let holds = entry.key.verify_prehash(namespace, super::hash(algorithm, content)?.as_ref(), &signature);
        holds.ok().context("it has changed since it was signed")
    }
}

impl Entry {
    fn of(key: PublicKey) -> Self {
        Self { key, namespaces: None, valid: (Timestamp::MIN, Timestamp::MAX), is_authority: false }
    }

    /// `[principals [options]] type base64 [comment]`
    fn parse(line: &str) -> Result<Self> {
        let words = split_outside_quotes(line, &[' ', '\t']);
        let key_at =
            |index: usize| Some((index, PublicKey::from_openssh(&words.get(index..index + 2)?.join(" ")).ok()?));
        let (index, key) = (0..3).find_map(key_at).context("expected a public key, such as `ssh-ed25519 AAAA…`")?;
        let mut entry = Self::of(key);
        // `known_hosts` and `authorized_keys` put a marker or options where the principals are.
        ensure!(index == 0 || !words[0].starts_with('@'), "a line cannot start with `@`; remove a key to revoke it");
        let has_options = index == 2 || (index == 1 && (words[0].contains("=\"") || words[0] == "cert-authority"));
        for option in if has_options { split_outside_quotes(words[index - 1], &[',']) } else { Vec::new() } {
            let (name, value) =
                option.split_once('=').map_or((option, ""), |(name, value)| (name, value.trim_matches('"')));
            match name.to_ascii_lowercase().as_str() {
                "cert-authority" => entry.is_authority = true,
                "namespaces" => entry.namespaces = Some(value.to_owned()),
                "valid-after" => entry.valid.0 = parse_time(value)?,
                "valid-before" => entry.valid.1 = parse_time(value)?,
                _ => bail!("unknown option `{name}`"),
            }
        }
        Ok(entry)
    }

    /// Why this key may not sign in `namespace` now.
    fn objection(&self, namespace: &str) -> Option<&'static str> {
        let allows = |list: &String| {
            let has = |is_negated: bool| {
                let mut patterns = list.split(',').map(str::trim).filter(|one| one.starts_with('!') == is_negated);
                patterns.any(|pattern| WildMatch::new(pattern.trim_start_matches('!')).matches(namespace))
            };
            has(false) && !has(true)
        };
        match Timestamp::now() {
            _ if self.is_authority => Some("is only a certificate authority"),
            _ if !self.namespaces.as_ref().is_none_or(allows) => Some("is limited to other namespaces"),
            now if now < self.valid.0 => Some("is not yet valid"),
            now => (now > self.valid.1).then_some("has expired"),
        }
    }
}

fn split_outside_quotes<'a>(text: &'a str, separators: &[char]) -> Vec<&'a str> {
    let (mut parts, mut start, mut is_quoted) = (Vec::new(), 0, false);
    for (index, letter) in text.char_indices() {
        is_quoted ^= letter == '"';
        if !is_quoted && separators.contains(&letter) {
            parts.push(&text[start..index]);
            start = index + 1;
        }
    }
    parts.into_iter().chain([&text[start..]]).filter(|part| !part.is_empty()).collect()
}

/// `YYYYMMDD[HHMM[SS]][Z]`, always in UTC, so that all machines agree.
fn parse_time(text: &str) -> Result<Timestamp> {
    let digits = Some(text.trim_end_matches(['Z', 'z'])).filter(|digits| matches!(digits.len(), 8 | 12 | 14));
    let time = digits.and_then(|digits| DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}")).ok());
    time.and_then(|time| Offset::UTC.to_timestamp(time).ok()).context("expected a time as YYYYMMDD or YYYYMMDDHHMM")
}
