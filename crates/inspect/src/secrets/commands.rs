//! Tells a password with odd characters from a command that poses as one.

use std::ops::Range;

use super::{is_among_in_any_case, is_token_character, runs};

/// These run their arguments as a line of their own, so quotes protect nothing from them. Nor do single ones in `cmd`.
const EVALUATORS: &str = "eval sh bash zsh dash ksh fish ssh su xargs watch source trap alias set cmd cmd.exe \
                          powershell pwsh iex";
const SEPARATORS: [char; 8] = [';', '|', '&', '<', '>', '\n', '`', '('];

/// Whether a shell could do something with this. A word such as `Tail81z` is no program, no path and no variable.
pub(super) fn could_be_command(text: &str) -> bool {
    text.split_whitespace().any(|word| {
        let name = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_name = !name.is_empty() && !name.contains(char::is_uppercase) && word.len() - name.len() <= 2;
        let is_name = is_name && name.chars().all(|c| c.is_alphabetic() || "-_".contains(c));
        let is_odd = word.contains(|c: char| c.is_ascii_digit() || "!@#%^".contains(c));
        is_name || !is_odd || word.contains(['/', '\\', '=', '.', '~', '{', '(', '`', '\'', '"', '$'])
    })
}

/// What a shell would make of a text that may be a line for one.
pub(super) struct ShellLine<'a> {
    text: &'a str,
    /// The insides of its quotes, in order, as far as they are surely no more than data.
    literals: Vec<Range<usize>>,
    /// Whether it may run a variable's value.
    runs_variable: bool,
}

impl<'a> ShellLine<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        let words = || runs(text, 0..text.len(), is_token_character).map(|word| &text[word]);
        let runs_variable = text.match_indices('$').any(|(at, _)| {
            let before = text[..at].trim_end_matches([' ', '"', '{']);
            before.ends_with(SEPARATORS) || ["eval", "exec", "sudo", "-c"].iter().any(|word| before.ends_with(word))
        });
        let is_evaluated = runs_variable || words().any(|word| is_among_in_any_case(EVALUATORS, word));
        Self { text, literals: if is_evaluated { Vec::new() } else { literals(text) }, runs_variable }
    }

    /// The part of a secret that can be redacted without hiding a command from the reviewer.
    pub(super) fn before_commands(&self, secret: Range<usize>) -> Range<usize> {
        let around = self.literals.get(self.literals.partition_point(|literal| literal.end < secret.end));
        let value = &self.text[secret.clone()];
        let length = if around.is_some_and(|literal| literal.start <= secret.start) {
            before_evident_command(value)
        } else if self.runs_variable && could_be_command(value) {
            0
        } else {
            // What looks like its opening quote may well close one, as in `echo 'token='a; reboot; echo ''`.
            let is_break = |c: char| c.is_whitespace() || SEPARATORS.contains(&c);
            let mut breaks = value.match_indices(is_break);
            let command = breaks.find(|(at, sign)| {
                could_be_command(value[at + sign.len()..].split(is_break).next().unwrap_or_default())
            });
            let length = command.map_or(value.len(), |(at, _)| value[..at].trim_end_matches(is_break).len());
            length.min(before_evident_command(value))
        };
        secret.start..secret.start + length
    }
}

/// The length of a value up to the first program with arguments. A reviewer is shown those even if they seem harmless.
pub(super) fn before_evident_command(value: &str) -> usize {
    let mut start = 0;
    for part in value.split(SEPARATORS) {
        let (program, arguments) = part.trim().split_once(' ').unwrap_or_default();
        let is_program = !program.is_empty() && !program.contains(char::is_uppercase) && could_be_command(program);
        // A passphrase is words and nothing else.
        let has_operand = arguments.starts_with('-')
            || arguments.contains(['/', '~'])
            || arguments.contains(" -")
            || arguments.split(' ').any(|word| word.trim_end_matches('.').contains('.'));
        if is_program && (has_operand || (start > 0 && could_be_command(arguments))) {
            return value[..start].trim_end_matches(|c: char| c == ' ' || c == '$' || SEPARATORS.contains(&c)).len();
        }
        start += part.len() + 1;
    }
    value.len()
}

/// Stops at the first construct that has its own rules for quotes.
fn literals(text: &str) -> Vec<Range<usize>> {
    let (bytes, mut found, mut open, mut at) = (text.as_bytes(), Vec::new(), None, 0);
    while at < bytes.len() {
        match (open, &bytes[at..]) {
            (Some((quote, start)), [byte, ..]) if *byte == quote => {
                found.push(start..at);
                open = None;
            }
            (Some((b'\'', _)), _) => {}
            (_, [b'\\', ..]) => at += 1,
            (_, [b'`', ..] | [b'$', b'(' | b'\'', ..]) | (None, [b'#', ..] | [b'<', b'<', ..]) => break,
            (None, [quote @ (b'\'' | b'"'), ..]) => open = Some((*quote, at + 1)),
            _ => {}
        }
        at += 1;
    }
    found
}
