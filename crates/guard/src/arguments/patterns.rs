//! The `pattern` keyword. Most patterns match in linear time. Those with look-around or back-references need
//! backtracking, and share one allowance of work for each call.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use fancy_regex::Expr;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use serde_json::{Value, json};

/// In bytes read. After each step back, a look-around may read the whole text again.
const ALLOWANCE: i64 = 100_000_000;
/// What a step back costs by itself, in the same unit.
const STEP_COST: usize = 100;
/// The engine does not say how many steps it took, so a match is tried with each of these limits in turn.
const BACKTRACK_LIMITS: [usize; 5] = [4, 64, 1024, 16_384, 262_144];

/// What is left of the allowance.
#[derive(Clone, Default)]
pub(super) struct Allowance(Arc<AtomicI64>);

impl Allowance {
    pub(super) fn renew(&self) {
        self.0.store(ALLOWANCE, Relaxed);
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0.load(Relaxed) < 0
    }

    fn spend(&self, cost: usize) -> bool {
        let left = self.0.load(Relaxed).saturating_sub(i64::try_from(cost).unwrap_or(i64::MAX));
        self.0.store(left, Relaxed);
        left >= 0
    }
}

struct Pattern {
    written: String,
    /// `{"pattern": …}`, so that the library reads it as JavaScript's dialect.
    schema: Value,
    linear: Option<Validator>,
    /// One for each limit, compiled when it is first needed.
    backtracking: [OnceLock<Option<Validator>>; BACKTRACK_LIMITS.len()],
    /// It may look around at every character without ever stepping back.
    looks_in_a_loop: bool,
    allowance: Allowance,
}

pub(super) fn keyword(
    pattern: &Value,
    allowance: &Allowance,
) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'static>> {
    let Some(written) = pattern.as_str() else { return Err(ValidationError::schema("a pattern must be a string")) };
    let translated = translate(written);
    let schema = json!({ "pattern": translated });
    let linear = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(&schema).ok();
    let looks_in_a_loop = linear.is_none() && looks_in_a_loop(&translated);
    let (written, allowance) = (written.to_owned(), allowance.clone());
    let compiled = Pattern { written, schema, linear, backtracking: Default::default(), looks_in_a_loop, allowance };
    if compiled.linear.is_none() && compiled.with_limit(0).is_none() {
        return Err(ValidationError::schema(format!("{pattern} is no regular expression")));
    }
    Ok(Box::new(compiled))
}

pub(super) fn is_usable(pattern: &Value) -> bool {
    keyword(pattern, &Allowance::default()).is_ok()
}

/// Rewrites the forms that JavaScript or Python accept, and that the library refuses or reads differently.
pub(super) fn translate(pattern: &str) -> String {
    let is_set = |text: &str| [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"].iter().any(|set| text.starts_with(set));
    let (mut translated, mut rest) = (String::new(), pattern);
    let (mut is_in_class, mut previous) = (false, "");
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest, is_in_class));
        translated += match token {
            r"\<" | r"\>" => &token[1..],
            r"\Z" => "$",
            "[^]" => r"[\s\S]",
            // In `[\w-.]` the hyphen is itself, and no range.
            "-" if is_in_class && (is_set(previous) || is_set(after)) => r"\-",
            "{" => r"\{",
            "{," => "{0,",
            _ => token,
        };
        is_in_class = token == "[" || (is_in_class && token != "]");
        (previous, rest) = (token, after);
    }
    translated
}

/// The length of the escape, the start of a counted repetition, the `[^]` or the single character that `text` starts with.
fn token_length(text: &str, is_in_class: bool) -> usize {
    let chars = |count: usize| text.chars().take(count).map(char::len_utf8).sum();
    // Where the `}` follows that closes the `{` at `open`, if only such characters stand between them.
    let braced = |open: usize, is_inner: fn(char) -> bool| {
        let after = text[open + 1..].trim_start_matches(is_inner).strip_prefix('}')?;
        Some(text.len() - after.len()).filter(|end| *end > open + 2)
    };
    match text.as_bytes() {
        [b'\\', b'p' | b'P' | b'u' | b'x', b'{', ..] => braced(2, |letter| letter != '}' && letter != '{').unwrap_or(2),
        [b'\\', ..] => chars(2),
        _ if is_in_class => chars(1),
        [b'{', ..] => braced(0, |letter| letter.is_ascii_digit() || letter == ',').map_or(1, |_| 2),
        // In Python `[^]a]` is one class. In JavaScript `[^]` is any character.
        [b'[', b'^', b']', rest @ ..] if rest.iter().find(|byte| b"[]".contains(byte)) != Some(&b']') => 3,
        _ => chars(1),
    }
}

fn looks_in_a_loop(pattern: &str) -> bool {
    let looks = |part: &Expr| matches!(part, Expr::LookAround(..));
    let is_such_a_loop = |part: &Expr| matches!(part, Expr::Repeat { hi: 2.., .. }) && part.has_descendant(looks);
    Expr::parse_tree(pattern).map_or(true, |tree| tree.expr.has_descendant_or_self(is_such_a_loop))
}

impl Pattern {
    fn with_limit(&self, at: usize) -> Option<&Validator> {
        let options = PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMITS[at]);
        self.backtracking[at]
            .get_or_init(|| jsonschema::options().with_pattern_options(options).build(&self.schema).ok())
            .as_ref()
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        Err(ValidationError::custom(format!("does not match \"{}\"", self.written)))
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        let Some(text) = value.as_str() else { return true };
        if let Some(linear) = &self.linear {
            return linear.is_valid(value);
        }
        let least = if self.looks_in_a_loop { text.len() } else { 0 };
        for (at, limit) in BACKTRACK_LIMITS.into_iter().enumerate().filter(|(_, limit)| *limit >= least) {
            let is_paid = self.allowance.spend(limit.saturating_mul(text.len() + STEP_COST));
            match is_paid.then(|| self.with_limit(at)).flatten().map(|validator| validator.validate(value)) {
                Some(Err(error)) if matches!(error.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }) => {}
                Some(outcome) => return outcome.is_ok(),
                None => break,
            }
        }
        // The call is refused as a whole, since under `not` a pattern that fails would let it pass.
        self.allowance.spend(usize::MAX)
    }
}
