//! The event log in memory, for searching and charting. Most events say what an earlier one did, so each is only a
//! time and the number of its text.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rugstop_contract::text;
use rugstop_store::Folders;
use rugstop_store::events::Reader;
use serde_json::{Value, json};

use crate::render::events;

const TICK: Duration = Duration::from_millis(500);
const PAGE: usize = 100;
const MAX_BARS: i64 = 60;
const BAR_SECONDS: [i64; 8] = [60, 300, 1800, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400];
const DETAIL_CHARS: usize = 2000;
/// Between the parts of a text. Escaping leaves none inside one.
const SEPARATOR: char = '\n';

#[derive(Default)]
pub(super) struct Timeline(Mutex<Index>);

#[derive(Default)]
struct Index {
    /// In the order in which they were read: the second, and a place in `texts`.
    events: Vec<(i64, u32)>,
    texts: Vec<(Arc<str>, Class)>,
    places: HashMap<(Arc<str>, Class), u32>,
    last_seen: BTreeMap<String, Timestamp>,
    is_complete: bool,
    problem: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class {
    Passed,
    Refused,
    Other,
}

impl Timeline {
    /// The page need not wait for a long log to be read.
    pub(super) fn follow(folders: &Folders) -> Result<Arc<Self>> {
        let (timeline, mut reader) = (Arc::new(Self::default()), Reader::new(folders));
        let own = timeline.clone();
        std::thread::Builder::new().stack_size(rugstop_wire::STACK_BYTES).spawn(move || {
            loop {
                let read = reader.read(|event, _| {
                    own.add(event);
                    Ok(true)
                });
                let mut index = own.index();
                (index.is_complete, index.problem) =
                    (true, read.err().map(|error| text::inline(&format!("{error:#}"))));
                drop(index);
                std::thread::sleep(TICK);
            }
        })?;
        Ok(timeline)
    }

    fn add(&self, event: &Value) {
        // A call that went well is one line.
        let Some(time) = events::time_of(event).filter(|_| event["outcome"] != "ok") else { return };
        let class = match (event["event"] == "call", event["verdict"].as_str(), event["mode"] == "observe") {
            (true, Some("allow"), _) | (true, _, true) => Class::Passed,
            // An open question is followed by its answer, or else has a ticket.
            (true, Some("ask"), _) if event["reason"] != "ticket" => Class::Other,
            (true, ..) => Class::Refused,
            _ => Class::Other,
        };
        // With its latency, no result would say what an earlier one did.
        let parts = events::parts(event, None).map(|part| text::inline(&part));
        let key = (Arc::from(parts.join(&SEPARATOR.to_string())), class);
        let mut index = self.index();
        let Index { events, texts, places, last_seen, .. } = &mut *index;
        let place = *places.entry(key).or_insert_with_key(|key| {
            texts.push(key.clone());
            texts.len() as u32 - 1
        });
        events.push((time.as_second(), place));
        let latest = last_seen.entry(event["server"].as_str().unwrap_or_default().to_owned()).or_insert(time);
        *latest = time.max(*latest);
    }

    pub(super) fn len(&self) -> usize {
        self.index().events.len()
    }

    pub(super) fn last_seen(&self) -> BTreeMap<String, Timestamp> {
        self.index().last_seen.clone()
    }

    /// The newest events that have every word of `q`, within so many `seconds`, and `before` a row; and their chart.
    pub(super) fn search(&self, query: &Value) -> Value {
        let number = |key: &str| query[key].as_str().and_then(|text| text.parse::<u32>().ok());
        let wanted = query["q"].as_str().unwrap_or_default().to_lowercase();
        let (index, now) = (self.index(), Timestamp::now().as_second());
        let has_words = |text: &str| {
            let text = if wanted.is_empty() { String::new() } else { text.to_lowercase() };
            wanted.split_whitespace().all(|word| text.contains(word))
        };
        let is_chosen = |(text, class): &(Arc<str>, Class)| {
            let is_routine = *class == Class::Passed && text.starts_with("allow");
            !(is_routine && query["notable"] == "true") && has_words(text)
        };
        let chosen = Vec::from_iter(index.texts.iter().map(is_chosen));
        let oldest = || index.events.iter().map(|(time, _)| *time).min().unwrap_or(now).min(now - 1800);
        let since = number("seconds").map_or_else(oldest, |seconds| now - i64::from(seconds));
        let mut chart =
            Chart::new(since, now, query["offset"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0));
        let (before, mut rows, mut total) = (number("before").map_or(usize::MAX, |row| row as usize), Vec::new(), 0);
        let (mut has_more, newest_first) = (false, index.events.iter().enumerate().rev());
        for (row, &(time, place)) in newest_first.filter(|(_, (time, place))| chosen[*place as usize] && *time >= since)
        {
            let (text, class) = &index.texts[place as usize];
            total += 1;
            chart.count(time, *class);
            if row < before && rows.len() < PAGE {
                rows.push(json!({ "row": row, "time": time, "parts": Vec::from_iter(text.split(SEPARATOR).map(|part| text::shorten(part, DETAIL_CHARS))) }));
            } else {
                has_more |= row < before;
            }
        }
        let chart = json!({ "start": chart.start, "step": chart.step, "bars": chart.bars });
        json!({ "rows": rows, "total": total, "more": has_more, "chart": chart, "complete": index.is_complete, "problem": index.problem })
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Chart {
    start: i64,
    step: i64,
    /// The calls that passed, and those that were refused.
    bars: Vec<[u64; 2]>,
}

impl Chart {
    /// Bars start on round times of the zone that is `offset` seconds ahead of UTC.
    fn new(since: i64, now: i64, offset: i32) -> Self {
        let least = (now - since) / MAX_BARS;
        let step = BAR_SECONDS.into_iter().find(|step| *step >= least).unwrap_or(least + 1);
        let start = since - (since + i64::from(offset)).rem_euclid(step);
        Self { start, step, bars: vec![[0; 2]; ((now - start) / step + 1) as usize] }
    }

    fn count(&mut self, time: i64, class: Class) {
        // An event from a clock that was ahead goes into the last bar.
        let bar = (((time - self.start) / self.step) as usize).min(self.bars.len() - 1);
        if class != Class::Other {
            self.bars[bar][usize::from(class == Class::Refused)] += 1;
        }
    }
}
