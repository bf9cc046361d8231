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
    let schema = json!({ "pattern": pattern });
    let linear = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(&schema).ok();
    let looks_in_a_loop = linear.is_none() && looks_in_a_loop(pattern.as_str().unwrap_or_default());
    let compiled =
        Pattern { schema, linear, backtracking: Default::default(), looks_in_a_loop, allowance: allowance.clone() };
    if compiled.linear.is_none() && compiled.with_limit(0).is_none() {
        return Err(ValidationError::schema(format!("{pattern} is no regular expression")));
    }
    Ok(Box::new(compiled))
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
        let pattern = self.schema["pattern"].as_str().unwrap_or_default();
        Err(ValidationError::custom(format!("does not match \"{pattern}\"")))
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
