//! Lists servers side by side, with progress on a terminal.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rugstop_contract::{Capture, Revision, text};
use rugstop_store::Settings;
use rugstop_wire::ListingOptions;

use crate::targets::Target;

const AT_ONCE: usize = 32;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Servers")]
pub(crate) struct Patience {
    /// How long a server may take to start and answer
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
    timeout: Duration,
    /// Offer only this protocol revision, such as 2026-07-28
    #[arg(long, value_name = "REVISION")]
    protocol: Option<Revision>,
}

impl Default for Patience {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(120), protocol: None }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let duration = number.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

impl Patience {
    /// `pinned` is the revision in which the server was approved, so that like is compared with like.
    pub(crate) fn capture(
        &self,
        target: &Target,
        settings: &Settings,
        pinned: Option<Revision>,
    ) -> Result<Capture, String> {
        let options = ListingOptions {
            timeout: self.timeout,
            limits: settings.limits(),
            preferred: pinned,
            only: self.protocol,
            skip_resources: settings.has_live_resources(&target.name),
        };
        rugstop_wire::capture(target.invocation.as_ref()?, &options).map_err(|error| error.to_string())
    }
}

/// Runs `work` on every target at once, and returns the results in the targets' order.
pub(crate) fn side_by_side<T: Send>(targets: &[Target], work: impl Fn(&Target) -> T + Sync) -> Vec<T> {
    let style = ProgressStyle::with_template("{spinner} {pos}/{len} checked, {elapsed}, waiting for {wide_msg}");
    let progress = ProgressBar::new(targets.len() as u64).with_style(style.unwrap_or(ProgressStyle::default_spinner()));
    let waiting = Mutex::new(targets.iter().map(|target| target.name.as_str()).collect::<BTreeSet<_>>());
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
        let finish = |(index, target): (usize, &Target)| {
            let result = work(target);
            progress.inc(1);
            show_without(Some(&target.name));
            (index, result)
        };
        turns.map(finish).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..targets.len().min(AT_ONCE)).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    progress.finish_and_clear();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
