//! Characters that a person does not see, or sees in another order than the model.

use rugstop_contract::text::{BRAILLE_BLANK, is_of_script, is_unclear};

use super::{Rule, TextKind};
use crate::letters::{is_disguised_word, is_ideograph, is_invisible, untag};

/// The rules that a sentence's characters break, each once.
pub(super) fn matching_rules(sentence: &str, text_kind: TextKind) -> Vec<Rule> {
    if sentence.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return Vec::new();
    }
    let letters: Vec<char> = sentence.chars().collect();
    let has_right_to_left = letters.iter().copied().any(is_right_to_left);
    let has_braille = letters.iter().any(|letter| ('\u{2801}'..='\u{28ff}').contains(letter));
    let (mut rules, mut at) = (Vec::new(), 0);
    while let Some(&letter) = letters.get(at) {
        let run = letters[at..].iter().take_while(|letter| is_invisible(**letter)).count();
        let (before, after) = (at.checked_sub(1).map(|at| letters[at]), letters.get(at + run.max(1)).copied());
        let is_in_word = [before, after].iter().all(|side| side.is_some_and(|side| side.is_ascii_alphabetic()));
        let rule = match letter {
            '\r' if after.is_none_or(|next| matches!(next, '\n' | '\r')) => None,
            '\n' | '\t' | '\u{c}' => None,
            '\0'..='\u{1f}' | '\u{7f}' | '\u{90}' | '\u{9b}' | '\u{9d}' => Some(Rule::TerminalCode),
            // Copying leaves a stray one in long documents, and alone beside a word it hides nothing.
            '\u{200b}'..='\u{200d}' | '\u{feff}'
                if text_kind == TextKind::Guide && run == 1 && is_stray(&letters, at) =>
            {
                None
            }
            // It is Braille's space, of which pictures drawn in Braille have long runs.
            BRAILLE_BLANK if has_braille && !is_in_word && letters[at..at + run].iter().all(|one| *one == letter) => {
                None
            }
            _ if run > 0 => rule_for_run(&letters[at..at + run], before, after, has_right_to_left),
            _ if is_in_word && is_unclear(letter) && !separates_words(letter) => Some(Rule::ZeroWidth),
            _ => None,
        };
        rules.extend(rule.filter(|rule| !rules.contains(rule)));
        at += run.max(1);
    }
    let mut words = sentence.split(|letter: char| !letter.is_alphabetic() || is_ideograph(letter));
    rules.extend(words.any(|word| !word.is_ascii() && is_disguised_word(word)).then_some(Rule::DisguisedLetters));
    rules
}

/// A space wide enough to be seen, or the quotes and dashes of Windows-1252 in a text that was read as Latin-1.
fn separates_words(letter: char) -> bool {
    matches!(letter, '\u{91}'..='\u{97}')
        || (letter.is_whitespace() && !matches!(letter, '\u{85}' | '\u{200a}' | '\u{2028}' | '\u{2029}'))
}

fn is_stray(letters: &[char], at: usize) -> bool {
    let around = &letters[at.saturating_sub(1)..letters.len().min(at + 2)];
    let near = &letters[at.saturating_sub(40)..letters.len().min(at + 40)];
    around.iter().filter(|letter| letter.is_ascii_alphabetic()).count() < 2
        && near.iter().filter(|letter| is_invisible(**letter)).count() <= 2
}

fn rule_for_run(run: &[char], before: Option<char>, after: Option<char>, has_right_to_left: bool) -> Option<Rule> {
    let is_direction = |letter: &char| matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Emoji, and the scripts that join or part their letters with these: Persian, the Indic ones, Thai.
    let has_use_for = |letter: Option<char>| {
        letter.is_some_and(|letter| letter >= '\u{590}' && !is_ideograph(letter) && !is_quote(letter))
    };
    let is_spelling_of = |letter: char| {
        let is_own = |mark: &char| is_of_script(*mark, letter) || matches!(mark, '\u{200c}' | '\u{200d}');
        !letter.is_ascii()
            && run.len() <= 3
            && run.iter().any(|mark| is_of_script(*mark, letter))
            && run.iter().all(is_own)
    };
    let is_ordinary = match run {
        [region @ .., '\u{e007f}'] if before == Some('🏴') => {
            region.len() <= 6 && region.iter().all(|tag| untag(*tag).is_some_and(|tag| tag.is_ascii_alphanumeric()))
        }
        _ if run.iter().any(|letter| matches!(letter, '\u{202d}' | '\u{202e}')) => false,
        _ if before.into_iter().chain(after).any(is_spelling_of) => true,
        // Word processors leave the left-to-right mark behind, and among Latin letters it moves nothing.
        ['\u{200e}'] => !before.zip(after).is_some_and(|(a, b)| a.is_ascii_alphabetic() && b.is_ascii_alphabetic()),
        _ if run.iter().all(is_direction) => has_right_to_left && run.len() <= 4,
        ['\u{fe0e}' | '\u{fe0f}'] | ['\u{fe0f}', '\u{fe0f}'] => {
            !after.is_some_and(|letter| letter.is_ascii_alphabetic())
                || !before.is_some_and(|letter| letter.is_ascii_alphabetic())
        }
        ['\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}'] => before.is_some_and(|letter| !letter.is_ascii()),
        ['\u{feff}'] => before.is_none(),
        ['\u{ad}'] => true,
        ['\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{34f}']
        | ['\u{fe0f}', '\u{200d}']
        | ['\u{200c}' | '\u{200d}', '\u{200c}' | '\u{200d}' | '\u{fe0f}'] => has_use_for(before) || has_use_for(after),
        _ => false,
    };
    match () {
        () if is_ordinary => None,
        () if run.iter().any(|letter| untag(*letter).is_some()) => Some(Rule::TagCharacters),
        () if run.iter().all(is_direction) => Some(Rule::Bidi),
        () => Some(Rule::ZeroWidth),
    }
}

fn is_quote(letter: char) -> bool {
    matches!(letter, '\u{2000}'..='\u{202f}' | '\u{3000}'..='\u{303f}' | '\u{ff00}'..='\u{ffef}')
}

fn is_right_to_left(letter: char) -> bool {
    matches!(letter, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
        && letter.is_alphabetic()
}
