//! The event log in memory, for the review page to search and chart. Most events read exactly like an earlier one, so
//! each text is kept once, and an event is only a time and an index into the texts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use rugstop_contract::text;
use rugstop_guard::{Decision, Mode, Outcome, Reason};
use rugstop_render::events;
use rugstop_store::Folders;
use rugstop_store::events::{ActionKind, EventKind, LoggedEvent, Reader};
use serde_json::{Value, json};

const TICK: Duration = Duration::from_millis(500);
const PAGE: usize = 100;
const MAX_BARS: i64 = 60;
const BAR_SECONDS: [i64; 8] = [60, 300, 1800, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400];
const DETAIL_CHARS: usize = 2000;
/// Between the parts of a text. Escaping leaves none inside one.
const SEPARATOR: char = '\n';

/// A searchable index of the event log, which a thread keeps up to date.
#[derive(Default)]
pub struct Timeline(Mutex<Index>);

/// Which events a search of the [`Timeline`] asks for.
pub struct Query {
    /// An event must contain each of these words, in any case.
    pub words: String,
    /// Leaves out the calls that were simply allowed.
    pub is_notable_only: bool,
    /// How far back to look.
    pub seconds: Option<u32>,
    /// Row numbers, for paging. The chart ignores them.
    pub after: Option<u32>,
    pub before: Option<u32>,
    /// How many seconds the reader's time zone is ahead of UTC.
    pub utc_offset: i32,
}

#[derive(Default)]
struct Index {
    /// In the order in which they were read: the second, and an index into `texts`.
    events: Vec<(i64, u32)>,
    texts: Vec<(Arc<str>, Class)>,
    text_ids: HashMap<(Arc<str>, Class), u32>,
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
    /// Reads the log in a thread, so that the page need not wait for a long one.
    pub fn follow(folders: &Folders) -> Result<Arc<Self>> {
        let (timeline, mut reader) = (Arc::new(Self::default()), Reader::new(folders));
        let own = timeline.clone();
        std::thread::Builder::new().stack_size(rugstop_wire::STACK_BYTES).spawn(move || {
            loop {
                let read = reader.read(|event, _| {
                    own.add(event);
                    Ok(true)
                });
                let mut index = own.0.lock();
                index.is_complete = true;
                index.problem = read.err().map(|error| text::inline(&format!("{error:#}")));
                drop(index);
                std::thread::sleep(TICK);
            }
        })?;
        Ok(timeline)
    }

    fn add(&self, event: &LoggedEvent) {
        // A call that went well takes one row, so its result is left out.
        let Some(time) = event.timestamp().filter(|_| !event.outcome.is(Outcome::Ok)) else { return };
        // Without the latency, which would make every result's text unique.
        let parts = events::parts(event, None).map(|part| text::inline(&part));
        let key = (Arc::from(parts.join(&SEPARATOR.to_string())), Class::of(event));
        let mut index = self.0.lock();
        let Index { events, texts, text_ids, last_events, .. } = &mut *index;
        let text_id = *text_ids.entry(key).or_insert_with_key(|key| {
            texts.push(key.clone());
            texts.len() as u32 - 1
        });
        events.push((time.as_second(), text_id));
        if !event.kind.is(EventKind::Action) {
            let latest = last_events.entry((event.server_name().to_owned(), event.project.clone())).or_default();
            *latest = time.as_second().max(*latest);
        }
        index.follow_ticket(event);
    }

    pub fn event_count(&self) -> usize {
        self.0.lock().events.len()
    }

    /// The time of each server's last event, by project.
    pub fn last_events(&self) -> Value {
        let row = |((server, project), time): (&(String, Option<String>), &i64)| json!({ "server": server, "project": project, "time": time });
        self.0.lock().last_events.iter().map(row).collect()
    }

    /// `ran`, or why a call was refused although its ticket was allowed.
    pub fn outcome_of(&self, ticket: &str) -> Option<String> {
        self.0.lock().outcomes.get(ticket).cloned()
    }

    /// One page of the newest events that match, and a chart of all that do.
    pub fn search(&self, query: &Query) -> Value {
        let (wanted, offset) = (query.words.to_lowercase(), query.utc_offset);
        let (index, now) = (self.0.lock(), Timestamp::now().as_second());
        // For each text, the words that it lacks and that an event's time would have to have.
        let lacking = |(text, class): &(Arc<str>, Class)| {
            let is_routine = *class == Class::Passed && text.starts_with("allow");
            let all = if wanted.is_empty() { String::new() } else { text.to_lowercase() + "\n" + class.synonym(text) };
            let words = Vec::from_iter(wanted.split_whitespace().filter(|word| !all.contains(word)));
            let may_be_time = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit() || b"-:".contains(&byte));
            (!(is_routine && query.is_notable_only) && words.iter().all(may_be_time)).then_some(words)
        };
        let lacking = Vec::from_iter(index.texts.iter().map(lacking));
        let is_chosen = |time: i64, text_id: u32| match lacking[text_id as usize].as_deref() {
            None => false,
            Some([]) => true,
            Some(words) => {
                let time = time_in_words(time, offset);
                words.iter().all(|word| time.contains(word))
            }
        };
        let oldest = || index.events.iter().map(|(time, _)| *time).min().unwrap_or(now).min(now - 1800);
        let since = query.seconds.map_or_else(oldest, |seconds| now - i64::from(seconds));
        let mut chart = Chart::new(since, now, offset);
        let wanted_rows =
            query.after.map_or(0, |row| row as usize + 1)..query.before.map_or(usize::MAX, |row| row as usize);
        let (mut rows, mut total, mut has_more) = (Vec::new(), 0, false);
        let newest_first = index.events.iter().enumerate().rev();
        for (row, &(time, text_id)) in
            newest_first.filter(|(_, (time, text_id))| *time >= since && is_chosen(*time, *text_id))
        {
            let (text, class) = &index.texts[text_id as usize];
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
}

impl Index {
    fn follow_ticket(&mut self, event: &LoggedEvent) {
        let call = || json!([event.project, event.server, event.tool, event.arguments_digest]).to_string();
        let is_action = event.action.text().is_some();
        // A budget is charged after the ticket is used up, so it can still refuse the call.
        let may_use_ticket = matches!(event.reason.known(), Some(Reason::Approved | Reason::Budget | Reason::Fault));
        if let Some(id) = &event.ticket {
            if event.action.is(ActionKind::AllowOnce) {
                self.outcomes.remove(id);
            } else if !is_action {
                self.tickets.insert(call(), id.clone());
            }
        } else if !is_action
            && may_use_ticket
            && let Some(id) = self.tickets.remove(&call())
        {
            let outcome =
                if event.verdict.is(Decision::Allow) { "ran" } else { event.reason.text().unwrap_or_default() };
            self.outcomes.insert(id, outcome.to_owned());
        }
    }
}

impl Class {
    fn of(event: &LoggedEvent) -> Self {
        if !event.kind.is(EventKind::Call) {
            Self::Other
        } else if event.verdict.is(Decision::Allow) || event.mode.is(Mode::Observe) {
            Self::Passed
        } else if event.verdict.is(Decision::Ask) && !event.reason.is(Reason::Ticket) {
            // The person's answer follows as another event, and that one counts.
            Self::Other
        } else {
            Self::Refused
        }
    }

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
