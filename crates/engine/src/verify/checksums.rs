//! Reads a signed checksum file, as `sha256sum` or BSD's `sha256` writes one.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rugstop_contract::Digest;
use rugstop_store::files;
use rugstop_store::signing::{Purpose, Signers};

/// What may follow a version in a file's name. Anything else may make it another version, as `-rc1` does.
const FORMS: &str = "7z aarch64 amd64 any apk appimage apple arm64 armv7 bin crate darwin deb dmg dxt exe freebsd gem gz i686 jar \
    js linux mac macos mcpb msi nupkg pkg py2 py3 rpm source src tar tgz txz vsix wasm whl win win32 win64 windows x64 x86 xz zip zst";

/// The digests of `version`: those under a line `# version V`, and without one, those of files that have V in their name.
/// The signed text must say the version, or an old release with its old checksums would pass as any.
pub fn digests(path: &Path, keys: &Path, version: &str) -> Result<Vec<Digest>> {
    let (signers, file) = (Signers::read(keys)?, files::EditableFile::read(path)?);
    let bytes = file.bytes.as_deref().with_context(|| format!("{}: no such file", path.display()))?;
    // The publisher signed its bytes, and a checkout may have changed their line ends since.
    let check = |content: &[u8]| signers.check_file(Purpose::Checksums, path, content);
    let checked = check(bytes).or_else(|_| check(file.text.replace("\r\n", "\n").as_bytes()));
    checked.map_err(|error| anyhow!("{} is not trusted: {error:#}", path.display()))?;
    let (mut heading, mut digests) = (None, Vec::new());
    for (line, number) in file.text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty()) {
        if let Some(comment) = line.strip_prefix('#') {
            let (word, rest) = comment.trim().split_once([' ', ':', '=', '\t']).unwrap_or_default();
            heading =
                word.eq_ignore_ascii_case("version").then(|| rest.trim_matches([' ', ':', '=', '\t'])).or(heading);
            continue;
        }
        let (digest, name) =
            entry(line).with_context(|| format!("{}: line {number}: expected a SHA-256 and a name", path.display()))?;
        digests
            .extend(heading.map_or_else(|| is_in_name(version, name), |heading| heading == version).then_some(digest));
    }
    Ok(digests)
}

fn entry(line: &str) -> Option<(Digest, &str)> {
    let tagged =
        line.strip_prefix("SHA256").and_then(|rest| rest.rsplit_once('=')).map(|(name, digits)| (digits, name));
    let (digits, name) = tagged.or_else(|| line.trim_start_matches('\\').split_once([' ', '\t']))?;
    Some((Digest::of_hex(digits)?, name))
}

/// `1.2.3` is the version of `tool-v1.2.3.tgz`, and not of `tool-11.2.3.tgz`, `tool-1.2.3-rc1.tgz` or `tool-2.0-lib-1.2.3.tgz`.
fn is_in_name(version: &str, path: &str) -> bool {
    let (name, version) = (path.rsplit(['/', '\\']).next().unwrap_or(path), version.trim_start_matches('v'));
    let is_digit = |letter: char| letter.is_ascii_digit();
    let mut words = name.match_indices(['-', '_', ' ', '@']).map(|(at, _)| name[at + 1..].trim_start_matches('v'));
    let first = words.find(|rest| rest.starts_with(is_digit) && rest.trim_start_matches(is_digit).starts_with('.'));
    let Some(rest) = first.and_then(|rest| rest.trim_end_matches([')', ' ']).strip_prefix(version)) else {
        return false;
    };
    let next = rest.strip_prefix(['.', '-', '_']).and_then(|rest| rest.split(['.', '-', '_']).next());
    rest.is_empty() || next.is_some_and(|word| FORMS.split_whitespace().any(|form| form.eq_ignore_ascii_case(word)))
}
