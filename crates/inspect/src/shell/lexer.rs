//! Reads a command line as pipelines of commands. It is lenient: what a shell would refuse is read as far as it goes.

use std::iter::Peekable;
use std::str::Chars;

/// One command of a pipeline, with its redirections.
#[derive(Default)]
pub(super) struct Command {
    pub(super) words: Vec<String>,
    /// The files that its output is sent to.
    pub(super) outputs: Vec<String>,
    /// The files that it reads with `<`.
    pub(super) inputs: Vec<String>,
    /// What a here-document or a here-string gives it.
    pub(super) input: String,
    /// The text of each `$(…)`, `<(…)` and `(…)`, which a word has `\0` in place of.
    pub(super) inner: Vec<String>,
}

/// Commands that are joined by `|`.
pub(super) type Pipeline = Vec<Command>;

/// What the next word is.
#[derive(Clone, Copy, Default, PartialEq)]
enum Role {
    #[default]
    Argument,
    Output,
    Input,
    HereString,
    HereEnd,
}

struct Lexer<'a> {
    letters: Peekable<Chars<'a>>,
    /// A backslash escapes, and is no part of a path.
    is_posix: bool,
    pipelines: Vec<Pipeline>,
    pipeline: Pipeline,
    command: Command,
    word: Option<String>,
    role: Role,
    /// Here-documents that start at the next line: the pipeline and the command that each is for, and its last line.
    documents: Vec<(usize, usize, String)>,
}

pub(super) fn read(line: &str, is_posix: bool) -> Vec<Pipeline> {
    let (pipelines, pipeline, command, word, role, documents) = Default::default();
    let mut lexer =
        Lexer { letters: line.chars().peekable(), is_posix, pipelines, pipeline, command, word, role, documents };
    while let Some(letter) = lexer.letters.next() {
        lexer.take(letter);
    }
    lexer.end_pipeline();
    lexer.pipelines
}

impl Lexer<'_> {
    fn take(&mut self, letter: char) {
        match letter {
            '\n' if self.word.is_none() && self.command.words.is_empty() && !self.pipeline.is_empty() => {}
            '\n' => {
                self.end_pipeline();
                self.read_documents();
            }
            _ if letter.is_whitespace() => self.end_word(),
            '#' if self.word.is_none() => while self.letters.next_if(|next| *next != '\n').is_some() {},
            '|' if self.skip('|') => self.end_pipeline(),
            '|' => {
                self.skip('&');
                self.end_command();
            }
            '&' if self.letters.peek() == Some(&'>') => self.end_word(),
            ';' | '&' | ')' => self.end_pipeline(),
            '{' if self.word.is_none() && self.skip('}') => self.word = Some("{}".to_owned()),
            '{' | '}' if self.word.is_none() => self.end_pipeline(),
            '<' | '>' if self.letters.peek() == Some(&'(') => self.end_word(),
            '>' => {
                self.word.take_if(|word| word.bytes().all(|byte| byte.is_ascii_digit()));
                self.end_word();
                while self.letters.next_if(|next| matches!(next, '>' | '|' | '&')).is_some() {}
                self.role = Role::Output;
            }
            '<' => {
                self.end_word();
                self.role = match self.skip('<') {
                    true if self.skip('<') => Role::HereString,
                    true => Role::HereEnd,
                    false => Role::Input,
                };
            }
            '\'' => {
                let quoted: String = self.letters.by_ref().take_while(|next| *next != '\'').collect();
                self.word.get_or_insert_default().push_str(&quoted);
            }
            '"' => self.read_quoted(),
            '$' if matches!(self.letters.peek(), Some('\'' | '"')) => {}
            '(' => self.read_inner(),
            _ => self.take_anywhere(letter, false),
        }
    }

    /// What means the same inside double quotes and outside.
    fn take_anywhere(&mut self, letter: char, is_quoted: bool) {
        match letter {
            '\\' if self.is_posix && (!is_quoted || matches!(self.letters.peek(), Some('"' | '\\' | '$' | '`'))) => {
                if let Some(escaped) = self.letters.next().filter(|next| *next != '\n') {
                    self.word.get_or_insert_default().push(escaped);
                }
            }
            '$' if self.skip('(') => self.read_inner(),
            '$' if self.skip('{') => {
                let name: String = self.letters.by_ref().take_while(|next| *next != '}').collect();
                match name.split([':', '?']).next().filter(|name| *name != "env").unwrap_or(&name) {
                    "IFS" if !is_quoted => self.end_word(),
                    name => self.word.get_or_insert_default().extend(["$", name]),
                }
            }
            '`' if self.is_posix => {
                self.command.inner.push(self.letters.by_ref().take_while(|next| *next != '`').collect());
                self.word.get_or_insert_default().push('\0');
            }
            // PowerShell's and cmd's escapes.
            '`' | '^' if !self.is_posix => {}
            _ => self.word.get_or_insert_default().push(letter),
        }
    }

    fn read_quoted(&mut self) {
        self.word.get_or_insert_default();
        while let Some(letter) = self.letters.next().filter(|letter| *letter != '"') {
            self.take_anywhere(letter, true);
        }
    }

    fn read_inner(&mut self) {
        let (mut depth, mut quote, mut inner) = (1, None, String::new());
        for letter in self.letters.by_ref() {
            match (letter, quote) {
                ('\'' | '"', None) => quote = Some(letter),
                ('(', None) => depth += 1,
                (')', None) => depth -= 1,
                _ => quote = quote.filter(|open| *open != letter),
            }
            if depth == 0 {
                break;
            }
            inner.push(letter);
        }
        self.command.inner.push(inner);
        self.word.get_or_insert_default().push('\0');
        // A function's body follows its `()` at once.
        if self.skip('{') {
            self.end_pipeline();
        }
    }

    fn read_documents(&mut self) {
        for (pipeline, command, last) in std::mem::take(&mut self.documents) {
            let mut text = String::new();
            while self.letters.peek().is_some() {
                let line: String = self.letters.by_ref().take_while(|next| *next != '\n').collect();
                if line.trim() == last {
                    break;
                }
                text.extend([line.as_str(), "\n"]);
            }
            if let Some(command) = self.pipelines.get_mut(pipeline).and_then(|pipeline| pipeline.get_mut(command)) {
                command.input += &text;
            }
        }
    }

    fn skip(&mut self, letter: char) -> bool {
        self.letters.next_if_eq(&letter).is_some()
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match std::mem::take(&mut self.role) {
            Role::Argument => self.command.words.push(word),
            Role::Output => self.command.outputs.push(word),
            Role::Input => self.command.inputs.push(word),
            Role::HereString => self.command.input += &word,
            Role::HereEnd => {
                self.documents.push((self.pipelines.len(), self.pipeline.len(), word.trim_start_matches('-').into()));
            }
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.role = Role::Argument;
        self.pipeline.push(std::mem::take(&mut self.command));
    }

    fn end_pipeline(&mut self) {
        self.end_command();
        self.pipelines.push(std::mem::take(&mut self.pipeline));
    }
}
