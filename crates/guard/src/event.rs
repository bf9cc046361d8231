//! What a guard tells the world outside the connection.

use std::time::Duration;

use rugstop_contract::{Difference, Digest, Facts, Grades, ItemId, ItemType, ServerPins};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Fail, MessageError, Mode, Side};

/// Keeps what a guard saw and decided. It is called before the message concerned goes on.
pub trait EventSink: Send {
    /// False if the event could not be kept.
    fn record(&mut self, context: &Context, event: &Event) -> bool;
    fn saw(&mut self, observation: &Observation);
    /// A server's own words, which the client does not get and a person may need.
    fn overheard(&mut self, text: &str);
    /// Called once a message has gone on, while its receiver is at work.
    fn catch_up(&mut self) {}
}

/// What a client says that it is.
pub struct ClientInfo {
    pub name: String,
    pub version: Option<String>,
}

pub struct Context<'a> {
    pub client: Option<&'a ClientInfo>,
    pub server: &'a str,
    pub mode: Mode,
    pub fail: Fail,
}

pub enum Event<'a> {
    Call(Call<'a>),
    Result {
        call: u64,
        item: &'a ItemId,
        outcome: Outcome,
        latency: Duration,
        result: Option<&'a Value>,
    },
    /// A definition that is not as it was approved.
    Definition {
        item: &'a ItemId,
        decision: Decision,
        reason: Reason,
        approved: Option<Digest>,
        seen: Option<Digest>,
        grades: Grades,
    },
    /// Something was found in a result, or in another message of the server's.
    Flag {
        item: &'a ItemId,
        decision: Decision,
        rules: &'a [String],
    },
    /// So many identical calls in a row.
    Loop {
        item: &'a ItemId,
        calls: usize,
    },
    /// An approved schema that cannot be used in full.
    Schema {
        item: &'a ItemId,
        problem: &'a str,
    },
    /// rugstop's own error.
    Fault {
        problem: &'a str,
        fail: Fail,
    },
    /// A message that was not passed on, with the number of those so far.
    Dropped {
        from: Side,
        flaw: &'a MessageError,
        count: u64,
    },
}

pub struct Call<'a> {
    /// Counts the calls of one connection, and ties each to its result.
    pub number: u64,
    pub method: &'a str,
    pub item: &'a ItemId,
    pub approved: Option<Digest>,
    pub arguments: &'a Value,
    pub changes_state: bool,
    pub decision: Decision,
    pub reason: Option<Reason>,
    /// The rules that decided.
    pub rules: &'a [String],
    /// The ticket that it was refused with.
    pub ticket: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Allow,
    Deny,
    Ask,
    Flag,
    Redact,
    Withhold,
    KeepServing,
    /// Nothing had to be done but to say so.
    Report,
    Drop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Changed,
    New,
    Unpinned,
    Removed,
    /// Two definitions have one name, or one has the name of rugstop's notice.
    Duplicate,
    /// The settings keep its name for another server.
    Reserved,
    /// Its publisher has not signed it.
    Manifest,
    /// The server did not list the item when asked.
    Unverified,
    Arguments,
    Rule,
    Budget,
    /// The kill switch.
    Disabled,
    /// The call was refused with a ticket.
    Ticket,
    /// A person said yes, no, or nothing.
    Approved,
    Declined,
    Unanswered,
    /// The server's command is not the approved one.
    Launch,
    /// rugstop's own error.
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Ok,
    ToolError,
    Error,
    Task,
    InputRequired,
    Cancelled,
    /// The server ended, or its reply could not be read.
    Lost,
}

/// What `approve` should know after one page of a list, or a greeting.
pub struct Observation<'a> {
    pub pins: &'a ServerPins,
    pub kind: ItemType,
    pub differences: Vec<Difference>,
    /// Says of an item of this kind whether an earlier sighting of it is out of date.
    pub supersedes: &'a dyn Fn(&str) -> bool,
    pub facts: Option<Facts>,
}
