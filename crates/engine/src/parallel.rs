//! Works on many things at once.

use std::collections::BTreeSet;
use std::thread;

use parking_lot::Mutex;

use crate::frontend::Frontend;

/// Runs `work` on `at_once` items at a time, and returns the results in the items' order.
pub(crate) fn map<I: Sync, T: Send>(
    frontend: &dyn Frontend,
    at_once: usize,
    items: &[I],
    name: fn(&I) -> &str,
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let (progress, waiting) = (frontend.progress(items.len()), BTreeSet::from_iter(items.iter().map(name)));
    progress(0, &Vec::from_iter(waiting.iter().copied()));
    let (queue, state) = (Mutex::new(items.iter().enumerate()), Mutex::new((Vec::new(), waiting)));
    thread::scope(|scope| {
        for _ in 0..items.len().min(at_once) {
            scope.spawn(|| {
                for (index, item) in std::iter::from_fn(|| queue.lock().next()) {
                    let result = work(item);
                    let (results, waiting) = &mut *state.lock();
                    results.push((index, result));
                    waiting.remove(name(item));
                    progress(results.len(), &Vec::from_iter(waiting.iter().copied()));
                }
            });
        }
    });
    let (mut results, _) = state.into_inner();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
