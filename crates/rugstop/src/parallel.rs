//! Work on many things at once, with a spinner that names those that are still waited for.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rugstop_contract::text;

pub(crate) fn so_many_at_once<I: Sync, T: Send>(
    at_once: usize,
    targets: &[I],
    name: fn(&I) -> &str,
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let style = ProgressStyle::with_template("{spinner} {pos}/{len} checked, {elapsed}, waiting for {wide_msg}");
    let progress = ProgressBar::new(targets.len() as u64).with_style(style.unwrap_or(ProgressStyle::default_spinner()));
    let waiting = Mutex::new(targets.iter().map(name).collect::<BTreeSet<_>>());
    let show_without = |done: Option<&str>| {
        if let Ok(mut waiting) = waiting.lock() {
            done.map(|name| waiting.remove(name));
            progress.set_message(text::inline(&waiting.iter().take(10).copied().collect::<Vec<_>>().join(", ")));
        }
    };
    show_without(None);
    progress.enable_steady_tick(Duration::from_millis(100));

    let queue = Mutex::new(targets.iter().enumerate());
    let worker = || {
        let turns = std::iter::from_fn(|| queue.lock().ok()?.next());
        let finish = |(index, target): (usize, &I)| {
            let result = work(target);
            progress.inc(1);
            show_without(Some(name(target)));
            (index, result)
        };
        turns.map(finish).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..targets.len().min(at_once)).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    progress.finish_and_clear();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
