//! The event log in memory, for searching and charting. Most events say what an earlier one did, so each is only a
//! time and the number of its text.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rugstop_contract::text;
use rugstop_render::events;
use rugstop_store::Folders;
use rugstop_store::events::Reader;
use serde_json::{Value, json};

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
    /// The second of each server's last event, by its name and project. Older events name no project.
    last_events: BTreeMap<(String, Option<String>), i64>,
    /// The id of each ticket that waits, by the call that it is for.
    tickets: HashMap<String, String>,
    /// What became of the call when it was repeated, by its ticket's id.
    outcomes: HashMap<String, String>,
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
        let Index { events, texts, places, last_events, .. } = &mut *index;
        let place = *places.entry(key).or_insert_with_key(|key| {
            texts.push(key.clone());
            texts.len() as u32 - 1
        });
        events.push((time.as_second(), place));
        if event["event"] != "action" {
            let [server, project] = ["server", "project"].map(|key| event[key].as_str().map(str::to_owned));
            let latest = last_events.entry((server.unwrap_or_default(), project)).or_default();
            *latest = time.as_second().max(*latest);
        }
        index.follow_ticket(event);
    }

    pub(super) fn len(&self) -> usize {
        self.index().events.len()
    }

    pub(super) fn last_events(&self) -> Value {
        let row = |((server, project), time): (&(String, Option<String>), &i64)| json!({ "server": server, "project": project, "time": time });
        self.index().last_events.iter().map(row).collect()
    }

    /// `ran`, or why a call was refused although its ticket was allowed.
    pub(super) fn outcome_of(&self, ticket: &str) -> Option<String> {
        self.index().outcomes.get(ticket).cloned()
    }

    /// The newest events that have every word of `q`, within so many `seconds`, `before` one row and `after` another;
    /// and the chart of all that match.
    pub(super) fn search(&self, query: &Value) -> Value {
        let number = |key: &str| query[key].as_str().and_then(|text| text.parse::<u32>().ok());
        let offset = query["offset"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0);
        let wanted = query["q"].as_str().unwrap_or_default().to_lowercase();
        let (index, now) = (self.index(), Timestamp::now().as_second());
        // For each text, the words that it lacks and that an event's time would have to have.
        let lacking = |(text, class): &(Arc<str>, Class)| {
            let is_routine = *class == Class::Passed && text.starts_with("allow");
            let all = if wanted.is_empty() { String::new() } else { text.to_lowercase() + "\n" + class.synonym(text) };
            let words = Vec::from_iter(wanted.split_whitespace().filter(|word| !all.contains(word)));
            let may_be_time = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit() || b"-:".contains(&byte));
            (!(is_routine && query["notable"] == "true") && words.iter().all(may_be_time)).then_some(words)
        };
        let lacking = Vec::from_iter(index.texts.iter().map(lacking));
        let is_chosen = |time: i64, place: u32| match lacking[place as usize].as_deref() {
            None => false,
            Some([]) => true,
            Some(words) => {
                let time = time_in_words(time, offset);
                words.iter().all(|word| time.contains(word))
            }
        };
        let oldest = || index.events.iter().map(|(time, _)| *time).min().unwrap_or(now).min(now - 1800);
        let since = number("seconds").map_or_else(oldest, |seconds| now - i64::from(seconds));
        let mut chart = Chart::new(since, now, offset);
        let wanted_rows =
            number("after").map_or(0, |row| row as usize + 1)..number("before").map_or(usize::MAX, |row| row as usize);
        let (mut rows, mut total, mut has_more) = (Vec::new(), 0, false);
        let newest_first = index.events.iter().enumerate().rev();
        for (row, &(time, place)) in
            newest_first.filter(|(_, (time, place))| *time >= since && is_chosen(*time, *place))
        {
            let (text, class) = &index.texts[place as usize];
            total += 1;
            chart.count(time, *class);
            if wanted_rows.contains(&row) && rows.len() < PAGE {
                let parts = Vec::from_iter(text.split(SEPARATOR).map(|part| text::shorten(part, DETAIL_CHARS)));
                rows.push(json!({ "row": row, "time": time_in_words(time, offset), "parts": parts }));
            } else {
                has_more |= wanted_rows.contains(&row);
            }
        }
        let chart = json!({ "start": chart.start, "step": chart.step, "bars": chart.bars });
        json!({ "rows": rows, "total": total, "more": has_more, "chart": chart, "complete": index.is_complete, "problem": index.problem })
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Index {
    fn follow_ticket(&mut self, event: &Value) {
        let call = || json!([event["project"], event["server"], event["tool"], event["arguments_digest"]]).to_string();
        match (event["action"].as_str(), event["reason"].as_str(), event["ticket"].as_str()) {
            (Some("allow-once"), _, Some(id)) => drop(self.outcomes.remove(id)),
            (None, _, Some(id)) => drop(self.tickets.insert(call(), id.to_owned())),
            // A budget is charged after the ticket is used up.
            (None, Some(reason @ ("approved" | "budget" | "fault")), None) => {
                let outcome = if event["verdict"] == "allow" { "ran" } else { reason };
                self.outcomes.extend(self.tickets.remove(&call()).map(|id| (id, outcome.to_owned())));
            }
            _ => {}
        }
    }
}

impl Class {
    /// What the page calls such an event in its chart and in a review, beside the words of its row.
    fn synonym(self, text: &str) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Refused => "refused",
            Self::Other if text.starts_with("withhold") => "withheld",
            Self::Other => "",
        }
    }
}

/// As a row shows it, in the zone that is `offset` seconds ahead of UTC.
fn time_in_words(second: i64, offset: i32) -> String {
    let local = Timestamp::from_second(second + i64::from(offset)).unwrap_or_default();
    local.strftime("%F %T").to_string()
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
