//! Takes a command line apart as the runners and interpreters in it would.

use rugstop_contract::text::is_among;

use super::program_name;
use super::programs::{Operand, PROGRAMS, Program, Role, Tool};

/// Keeps the search for a subcommand short, whatever the line.
const MAX_WORDS_BEFORE_SUBCOMMAND: usize = 32;

/// A word of a command line, or a piece of one, such as a flag's value or a word of a shell's line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Word<'a> {
    pub text: &'a str,
    /// Which word of the command line holds it, and from which byte.
    pub index: usize,
    pub offset: usize,
}

/// One use of a known program.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    pub tool: Tool,
    pub takes: Operand,
    /// The program's own word.
    pub program: Word<'a>,
    pub values: Vec<(Role, Word<'a>)>,
    pub operand: Option<Word<'a>>,
    /// The place in its command of the first word that is not the program's own.
    pub end: usize,
}

impl<'a> Word<'a> {
    pub fn all(words: &'a [String]) -> Vec<Self> {
        words.iter().enumerate().map(|(index, text)| Self { text, index, offset: 0 }).collect()
    }

    pub(super) fn part(self, start: usize, end: usize) -> Self {
        Self { text: &self.text[start..end], offset: self.offset + start, ..self }
    }

    pub fn strip_prefix(self, prefix: &str) -> Option<Self> {
        self.text.starts_with(prefix).then(|| self.part(prefix.len(), self.text.len()))
    }

    /// The commands of a shell's line. Nothing is expanded.
    pub fn commands(self) -> Vec<Vec<Self>> {
        let (mut commands, mut command, mut start, mut quote) = (Vec::new(), Vec::new(), 0, None);
        for (at, character) in self.text.char_indices() {
            let ends_command = quote.is_none() && ";&|\n()`".contains(character);
            match quote {
                Some(open) if open == character => quote = None,
                None if "\"'".contains(character) => quote = Some(character),
                None if ends_command || character.is_whitespace() => {}
                _ => continue,
            }
            command.extend((start < at).then(|| self.part(start, at)));
            start = at + character.len_utf8();
            if ends_command && !command.is_empty() {
                commands.push(std::mem::take(&mut command));
            }
        }
        command.extend((start < self.text.len()).then(|| self.part(start, self.text.len())));
        commands.extend((!command.is_empty()).then_some(command));
        commands
    }
}

/// The commands that a command line runs on this machine: itself, and those of the line that it gives to a shell.
pub fn commands(words: &[String]) -> Vec<Vec<Word<'_>>> {
    let words = Word::all(words);
    let calls = calls(&words);
    let of_shell = calls.iter().find(|call| call.tool == Tool::Shell).and_then(|call| call.value(Role::Inline));
    let of_windows = || match words[..] {
        [first, .., flag, line] if is_among("cmd powershell pwsh", &program_name(first.text)) => {
            is_among("/c -c -command", &flag.text.to_ascii_lowercase()).then_some(line)
        }
        _ => None,
    };
    let Some(line) = of_shell.or_else(of_windows) else { return vec![words] };
    let (before, after) = (words[..line.index].to_vec(), words[line.index + 1..].to_vec());
    [vec![before], line.commands(), vec![after]].concat()
}

/// Each known program in one command. One may stand after `env` or the like, and one may start another.
pub fn calls<'a>(command: &[Word<'a>]) -> Vec<Call<'a>> {
    let (mut found, mut place) = (Vec::new(), 0);
    while place < command.len() {
        let call = Call::at(command, place);
        place = match &call {
            Some(call) if call.takes == Operand::Image => command.len(),
            Some(call) => call.end,
            None => place + 1,
        };
        found.extend(call);
    }
    found
}

impl<'a> Call<'a> {
    pub fn at(command: &[Word<'a>], place: usize) -> Option<Self> {
        // As in `python3.12`, and in `tsx@4` after a runner.
        let name = program_name(command.get(place)?.text.split_inclusive('/').next_back()?.split('@').next()?);
        let name = name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
        let is_scoped = command[place].text.starts_with('@');
        let mut programs = PROGRAMS.iter().filter(|program| !is_scoped && is_among(program.names, name));
        programs.find_map(|program| Self::read(program, command, place))
    }

    pub fn value(&self, role: Role) -> Option<Word<'a>> {
        self.values_of(role).next()
    }

    pub fn values_of(&self, role: Role) -> impl Iterator<Item = Word<'a>> {
        self.values.iter().filter(move |(own, _)| *own == role).map(|(_, value)| *value)
    }

    /// The name of the script in `package.json` that it runs, if there is one of that name.
    pub fn task(&self) -> Option<Word<'a>> {
        self.value(Role::Task).or(self.operand.filter(|_| self.takes == Operand::Task))
    }

    fn read(program: &Program, command: &[Word<'a>], place: usize) -> Option<Self> {
        let (tool, takes) = (program.tool, program.operand);
        let mut call = Self { tool, takes, program: command[place], values: Vec::new(), operand: None, end: place + 1 };
        let mut subcommand = program.subcommand;
        while let Some(&word) = command.get(call.end) {
            if !subcommand.is_empty() && call.end - place > MAX_WORDS_BEFORE_SUBCOMMAND {
                return None;
            } else if word.text.starts_with('-') {
                call.end += 1;
                let Some((role, attached)) = flag_value(program, word) else { continue };
                let next = command.get(call.end).copied().filter(|_| attached.is_none() && !program.needs_equals(role));
                call.values.extend(attached.or(next).map(|value| (role, value)));
                // What follows a module is its own, and `python -m uv` is `uv`.
                if role == Role::Module && subcommand.is_empty() {
                    break;
                }
                call.end += usize::from(next.is_some());
                if role == Role::Inline && takes != Operand::Package && subcommand.is_empty() {
                    break;
                }
            } else if let [wanted, rest @ ..] = subcommand {
                if !is_among(wanted, word.text) {
                    return None;
                }
                (subcommand, call.end) = (rest, call.end + 1);
            } else {
                call.operand = Some(word);
                break;
            }
        }
        subcommand.is_empty().then_some(call)
    }
}

/// For a flag that takes a value: its role, and the value if it is in the same word.
fn flag_value<'a>(program: &Program, word: Word<'a>) -> Option<(Role, Option<Word<'a>>)> {
    let rest = |start: usize| word.part(start, word.text.len());
    if word.text == "--" {
        return None;
    } else if word.text.starts_with("--") || !program.joins_letters() {
        let equals = word.text.find('=');
        return Some((program.role(&word.text[..equals.unwrap_or(word.text.len())])?, equals.map(|at| rest(at + 1))));
    }
    word.text.char_indices().skip(1).find_map(|(at, letter)| {
        let (role, value) = (program.role(&format!("-{letter}"))?, rest(at + letter.len_utf8()));
        let is_attached = !value.text.is_empty() && program.tool != Tool::Shell;
        Some((role, is_attached.then(|| value.strip_prefix("=").unwrap_or(value))))
    })
}
