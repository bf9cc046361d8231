//! When something that lasts for a while ends, on a clock that may be set back.

/// Whether something that was stored to end at `until`, and lasts `length` seconds at most, holds `now`.
///
/// If it ends later than it can, the clock has gone back since. It then holds for `length` more, to the time that this
/// notes in `early_end`. It also holds in its own period, in case the clock was wrong and is corrected.
pub(super) fn holds(until: u64, length: u64, early_end: &mut Option<u64>, now: u64) -> bool {
    let latest = now.saturating_add(length);
    if until <= latest {
        return now < until;
    }
    now < *early_end.insert(early_end.map_or(latest, |end| end.min(latest)))
}
