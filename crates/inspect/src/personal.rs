//! Finds personal data in text: card and account numbers by their checksums, and contact details by their form.

use std::ops::Range;

/// Addresses that reach no person.
const ROLES: [&str; 5] = ["git", "noreply", "no-reply", "donotreply", "user"];
const NOT_DOMAINS: [&str; 9] = ["png", "jpg", "jpeg", "svg", "gif", "webp", "js", "ts", "css"];
/// The length of an IBAN in the countries that have the most.
const IBANS: &str =
    "AT20 BE16 CH21 CZ24 DE22 DK18 ES24 FI18 FR27 GB22 GR27 HU28 IE22 IT27 LU20 NL18 NO15 PL28 PT25 RO24 SE24 TR26";

/// A kind of personal data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Personal {
    Card,
    BankAccount,
    SocialSecurity,
    Email,
    Phone,
}

/// The personal data in `text`, in order and without overlaps.
pub fn find(text: &str) -> Vec<(Personal, Range<usize>)> {
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::<(Personal, Range<usize>)>::new(), 0);
    while let Some(&byte) = bytes.get(at) {
        let starts_word = at == 0 || !(bytes[at - 1].is_ascii_alphanumeric() || b"_.-+/%#".contains(&bytes[at - 1]));
        let one = match byte {
            b'@' => {
                email(bytes, found.last().map_or(0, |(_, last)| last.end), at).map(|range| (Personal::Email, range))
            }
            b'0'..=b'9' | b'+' | b'(' if starts_word => {
                number(&bytes[at..]).map(|(kind, length)| (kind, at..at + length))
            }
            b'A'..=b'Z' if starts_word => iban(&bytes[at..]).map(|length| (Personal::BankAccount, at..at + length)),
            _ => None,
        };
        at = one.as_ref().map_or(at + 1, |(_, range)| range.end);
        found.extend(one);
    }
    found
}

fn email(bytes: &[u8], floor: usize, at: usize) -> Option<Range<usize>> {
    let belongs = |extra: &'static [u8]| move |byte: &&u8| byte.is_ascii_alphanumeric() || extra.contains(byte);
    let start = at - bytes[floor..at].iter().rev().take(64).take_while(belongs(b"._+-")).count();
    let domain = &bytes[at + 1..][..bytes[at + 1..].iter().take(255).take_while(belongs(b".-")).count()];
    let (user, domain) =
        (str::from_utf8(&bytes[start..at]).ok()?, str::from_utf8(domain).ok()?.trim_end_matches(['.', '-']));
    let ending = domain.rsplit_once('.')?.1;
    // In a URL, this is a user or a password before its host.
    let is_in_url = bytes[start.saturating_sub(64)..start]
        .rsplit(u8::is_ascii_whitespace)
        .next()?
        .windows(3)
        .any(|mark| mark == b"://");
    let is_domain =
        ending.len() > 1 && ending.bytes().all(|byte| byte.is_ascii_alphabetic()) && !NOT_DOMAINS.contains(&ending);
    (is_domain && !user.is_empty() && !ROLES.contains(&user) && !is_in_url).then(|| start..at + 1 + domain.len())
}

/// Tries each place where the run of digits could end, the longest first.
fn number(bytes: &[u8]) -> Option<(Personal, usize)> {
    let run = bytes.iter().take(24).take_while(|byte| byte.is_ascii_digit() || b" -.()+".contains(byte)).count();
    let ends_here = |end: &usize| {
        let goes_on = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        bytes[end - 1].is_ascii_digit()
            && !goes_on(bytes.get(*end))
            && !(matches!(bytes.get(*end), Some(b'.' | b'-')) && goes_on(bytes.get(end + 1)))
    };
    (10..=run).rev().filter(ends_here).find_map(|end| Some((kind_of_number(&bytes[..end])?, end)))
}

fn kind_of_number(written: &[u8]) -> Option<Personal> {
    let digits: Vec<u8> = written.iter().filter(|byte| byte.is_ascii_digit()).map(|digit| digit - b'0').collect();
    let form: String = written.iter().map(|byte| if byte.is_ascii_digit() { '9' } else { char::from(*byte) }).collect();
    let card_forms = ["9999 9999 9999 9999", "9999 999999 99999", "9999 999999 9999", "9999 9999 9999 9999 999"];
    match form.as_str() {
        _ if (digits.len() == form.len() || card_forms.contains(&form.replace('-', " ").as_str()))
            && is_card(&digits) =>
        {
            Some(Personal::Card)
        }
        "999-99-9999" if digits[0] != 9 && digits[..3] != [0; 3] && digits[3..5] != [0; 2] => {
            Some(Personal::SocialSecurity)
        }
        "(999) 999-9999" | "(999)999-9999" | "999-999-9999" | "999.999.9999" | "9-999-999-9999" => {
            Some(Personal::Phone)
        }
        _ if form.rfind('+') == Some(0)
            && form.starts_with("+9")
            && !form.contains('.')
            && (9..=15).contains(&digits.len())
            && digits[0] != 0 =>
        {
            Some(Personal::Phone)
        }
        _ => None,
    }
}

/// An issuer's prefix and length, and Luhn's checksum. One in ten ids and timestamps passes the checksum alone.
fn is_card(digits: &[u8]) -> bool {
    let is_issued = matches!(
        (digits, digits.len()),
        ([4, ..] | [5, 1..=5, ..] | [2, 2..=7, ..] | [6, 0, 1, 1, ..] | [6, 2 | 5, ..] | [3, 5, ..], 16)
            | ([3, 4 | 7, ..], 15)
            | ([3, 0 | 6 | 8, ..], 14)
    );
    let weigh = |(at, digit): (usize, &u8)| u32::from(if at % 2 == 1 { digit * 2 % 10 + digit / 5 } else { *digit });
    is_issued && digits.iter().rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}

fn iban(bytes: &[u8]) -> Option<usize> {
    let country =
        bytes.get(..2).filter(|_| bytes.get(2..4).is_some_and(|check| check.iter().all(u8::is_ascii_digit)))?;
    let length: usize = IBANS.split(' ').find(|known| known.as_bytes().starts_with(country))?[2..].parse().ok()?;
    let signs = bytes.iter().enumerate().take(2 * length).filter(|(_, byte)| **byte != b' ').take(length);
    let signs: Vec<_> = signs.map(|(at, byte)| Some((at, char::from(*byte).to_digit(36)?))).collect::<Option<_>>()?;
    let rest = signs
        .iter()
        .cycle()
        .skip(4)
        .take(length)
        .fold(0, |rest, (_, value)| (rest * if *value > 9 { 100 } else { 10 } + value) % 97);
    signs.get(length - 1).filter(|_| rest == 1).map(|(at, _)| at + 1)
}
