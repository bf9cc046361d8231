//! The text that a model can get out of a file or a blob.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::{Map, Value};

const DOCUMENT_ENDINGS: [&str; 6] = ["md", "markdown", "mdx", "mdc", "txt", "rst"];
/// Compressed data contains shorter phrases by chance.
const MIN_PHRASE_BYTES: usize = 20;
const MIN_PHRASE_WORDS: usize = 4;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// Whether a path or a URI names prose, as opposed to code, data or a picture.
pub fn is_document(name: &str) -> bool {
    let file = name.rsplit('/').next().unwrap_or_default();
    let ending = file.rsplit_once('.').map_or("", |(_, ending)| ending);
    // macOS keeps a file's attributes beside it, under its name with this prefix.
    !file.starts_with("._") && DOCUMENT_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
}

/// The bytes as a client decodes them: UTF-8, or UTF-16 after a BOM. Of binary data only the phrases are kept,
/// unless its name or its type says that it is text.
pub fn text_in(bytes: &[u8], is_text: bool) -> String {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // NULs do not stop a model, and without them wider encodings of Latin letters read alike.
    let mut read = text.replace('\0', "");
    if !is_text && (is_malformed || read.len() < text.len()) {
        read = phrases(&read);
    }
    // A client that ignores the BOM reads the bytes behind it as UTF-8.
    if encoding != encoding_rs::UTF_8 {
        read += &phrases(&String::from_utf8_lossy(bytes));
    }
    read
}

/// Each stretch of words, as a paragraph of its own.
fn phrases(text: &str) -> String {
    let is_binary = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\r' | '\t');
    let is_phrase = |part: &&str| {
        part.len() >= MIN_PHRASE_BYTES
            && part.matches('\u{fffd}').count() * 5 <= part.chars().count()
            && part.split(' ').filter(|word| word.len() > 1).nth(MIN_PHRASE_WORDS - 1).is_some()
    };
    let parts = text.split(is_binary).flat_map(|part| part.split("\u{fffd}\u{fffd}\u{fffd}"));
    // The metadata of PDFs and pictures is padded with blanks, which hide nothing in a file that nobody reads.
    let paragraph = |phrase: &str| format!("\n\n{}", Vec::from_iter(phrase.split_ascii_whitespace()).join(" "));
    parts.filter(is_phrase).map(paragraph).collect()
}

/// The text in the member `name` of a content block, if that is a blob and no picture, sound or film.
pub fn text_of_blob(block: &Map<String, Value>, name: &str) -> Option<String> {
    let kind = block.get("mimeType").and_then(Value::as_str).map(|kind| kind.trim().to_ascii_lowercase());
    if name != "blob" && (name != "data" || kind.is_none()) {
        return None;
    }
    let kind = kind.unwrap_or_default();
    let is_text = kind.starts_with("text/") || ["xml", "json", "yaml"].iter().any(|form| is_form(&kind, form));
    if !is_text && ["image/", "audio/", "video/"].iter().any(|media| kind.starts_with(media)) {
        return None;
    }
    Some(text_in(&from_base64(block.get(name)?.as_str()?), is_text))
}

fn is_form(kind: &str, form: &str) -> bool {
    kind.split(';').next().unwrap_or_default().trim().rsplit(['/', '+', '-']).next() == Some(form)
}

/// Decodes as leniently as any client does: either alphabet, stray characters, and padding anywhere or nowhere.
fn from_base64(code: &str) -> Vec<u8> {
    let standard = |byte: u8| match byte {
        b'-' | b'+' => Some(b'+'),
        b'_' | b'/' => Some(b'/'),
        _ => byte.is_ascii_alphanumeric().then_some(byte),
    };
    let decode = |part: &str| {
        let mut digits: Vec<u8> = part.bytes().filter_map(standard).collect();
        // One digit alone holds no byte.
        digits.truncate(digits.len() - usize::from(digits.len() % 4 == 1));
        BASE64.decode(digits).unwrap_or_default()
    };
    code.split('=').flat_map(decode).collect()
}
