//! One spelling for each JSON number. Integers stay exact at any size; a fraction is its nearest double.

use std::cmp::Ordering;

use serde_json::Number;

/// `digits` times ten to the `exponent`, with no zero at either end of `digits`.
struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{}{fraction}", whole.trim_start_matches('-'));
        let significant = all.trim_end_matches('0');
        let shift = (all.len() - significant.len()) as i64 - fraction.len() as i64;
        Some(Self {
            negative: text.starts_with('-'),
            digits: significant.trim_start_matches('0').to_owned(),
            exponent: i64::from(exponent.parse::<i32>().ok()?) + shift,
        })
    }

    /// How many digits stand before the decimal point.
    fn magnitude(&self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }

    fn sign(&self) -> i8 {
        match (self.digits.is_empty(), self.negative) {
            (true, _) => 0,
            (_, true) => -1,
            _ => 1,
        }
    }

    fn spell(&self) -> String {
        let (digits, point) = (self.digits.as_str(), self.magnitude());
        let zeros = |count: i64| "0".repeat(count as usize);
        let unsigned = match self.exponent {
            _ if digits.is_empty() => return "0".to_owned(),
            0..=20 => format!("{digits}{}", zeros(self.exponent)),
            ..0 if point > 0 => format!("{}.{}", &digits[..point as usize], &digits[point as usize..]),
            ..0 if point > -6 => format!("0.{}{digits}", zeros(-point)),
            _ if digits.len() == 1 => format!("{digits}e{:+}", point - 1),
            _ => format!("{}.{}e{:+}", &digits[..1], &digits[1..], point - 1),
        };
        if self.negative { format!("-{unsigned}") } else { unsigned }
    }
}

/// The canonical form of a JSON number token, unless it is out of range.
pub(crate) fn canonical(token: &str) -> Option<Number> {
    if let Ok(small) = token.parse::<i64>() {
        return Some(small.into());
    }
    let mut decimal = Decimal::parse(token)?;
    if decimal.exponent < 0 {
        decimal = Decimal::parse(&format!("{:e}", token.parse::<f64>().ok()?))?;
    }
    i32::try_from(decimal.magnitude()).ok()?;
    decimal.spell().parse().ok()
}

pub(crate) fn is_integer(number: &Number) -> bool {
    Decimal::parse(number.as_str()).is_some_and(|decimal| decimal.exponent >= 0)
}

pub(crate) fn compare(left: &Number, right: &Number) -> Option<Ordering> {
    let (left, right) = (Decimal::parse(left.as_str())?, Decimal::parse(right.as_str())?);
    let size = (left.magnitude(), &left.digits).cmp(&(right.magnitude(), &right.digits));
    Some(left.sign().cmp(&right.sign()).then(if left.negative { size.reverse() } else { size }))
}
