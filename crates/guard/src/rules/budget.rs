//! One `[[budgets]]` entry, and what a call costs of it.

use std::time::Duration;

use rugstop_contract::text;
use serde::Deserialize;
use serde_json::Value;

use super::matchers::{Patterns, in_any_case, values_at};
use super::{Action, Ruling, ToolCall};

/// Amounts are counted in millionths, so that 0.1 and 0.2 make 0.3.
const UNIT: f64 = 1e6;

/// The time after which a budget starts again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    #[default]
    Connection,
    Minute,
    Hour,
    Day,
}

/// A limit on the number of calls, or on the sum of one argument.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    tool: Patterns,
    calls: Option<u32>,
    sum: Option<Sum>,
    #[serde(default, deserialize_with = "in_any_case")]
    per: Period,
    /// The settings file that has it. Everything under that file shares it.
    #[serde(skip)]
    pub owner: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Sum {
    argument: String,
    max: f64,
}

/// What one call costs of one budget.
#[derive(Clone, Debug)]
pub struct Charge {
    /// Leaves out the limit, so that changing it forgets nothing that was spent.
    pub account: String,
    pub period: Period,
    pub amount: u64,
    pub limit: u64,
    what: String,
}

impl Period {
    /// `None` for a budget that lasts as long as its connection.
    pub fn length(self) -> Option<Duration> {
        match self {
            Self::Connection => None,
            Self::Minute => Some(Duration::from_secs(60)),
            Self::Hour => Some(Duration::from_secs(3600)),
            Self::Day => Some(Duration::from_secs(86_400)),
        }
    }
}

impl Budget {
    /// Why this budget cannot be used, if it cannot.
    pub fn problem(&self) -> Option<&'static str> {
        match &self.sum {
            None if self.calls.is_none() => Some("a budget needs `calls`, `sum` or both"),
            Some(sum) if !(0.0..=1e12).contains(&sum.max) => Some("a budget's `max` is a number from 0 to 10^12"),
            _ => None,
        }
    }

    /// What a call costs of this budget. A call whose amount cannot be counted is refused.
    pub fn charges(&self, call: &ToolCall) -> Result<Vec<Charge>, Ruling> {
        if !call.is_named_by(&self.tool, true) {
            return Ok(Vec::new());
        }
        let period = format!("{:?}", self.per).to_lowercase();
        let charge = |measure: &str, amount, limit, what: String| Charge {
            account: format!("{} {:?} {measure} {period}", self.owner, self.tool.0),
            period: self.per,
            amount,
            limit,
            what: format!("{what} per {period}"),
        };
        let mut charges =
            Vec::from_iter(self.calls.map(|calls| charge("", 1, calls.into(), text::count(calls as usize, "call"))));
        if let Some(Sum { argument, max }) = &self.sum {
            let mut values = Vec::new();
            let total = values_at(&call.arguments, argument, &mut values).then(|| total(values)).flatten();
            let why =
                || format!("`{argument}` is not a number of 0 or more, so it cannot be counted against the budget");
            let amount = total.ok_or_else(|| Ruling::new(Action::Deny, "budget", why()))?;
            charges.push(charge(argument, amount, (max * UNIT).round() as u64, format!("{max} in `{argument}`")));
        }
        Ok(charges)
    }
}

fn total(values: Vec<&Value>) -> Option<u64> {
    let amount = |value: &Value| match value {
        Value::Array(items) => total(items.iter().collect()),
        _ => {
            let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
            (number.is_finite() && number >= 0.0).then(|| ((number * UNIT).round() as u64).max(u64::from(number > 0.0)))
        }
    };
    values.into_iter().map(amount).reduce(|sum, amount| Some(sum?.saturating_add(amount?)))?
}

impl Charge {
    pub fn fits_after(&self, spent: u64) -> bool {
        spent.saturating_add(self.amount) <= self.limit
    }

    pub fn refusal(&self) -> Ruling {
        Ruling::new(Action::Deny, "budget", format!("it would pass the budget of {}", self.what))
    }
}
