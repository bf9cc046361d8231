//! One connection's state, and the verdict on each of its messages. No I/O, so every transport shares it.

mod approved;
mod arguments;
mod connection;
mod event;
mod list_cache;
mod message;
mod policy;
mod reading;
mod replies;
mod requests;
pub mod rules;
mod shared;
mod template;
mod vault;

pub use arguments::misfit_of_given;
pub use connection::{Guard, LineAction, Verdict};
pub use event::{Call, ClientInfo, Context, Decision, Event, EventSink, Observation, Outcome, Reason};
pub use message::{MessageError, ParsedLine, Side};
pub use policy::{Fail, Mode, Policy};
use rugstop_contract::case;
pub use rugstop_contract::rpc::Outline;
pub use rules::{Flag, History, Mark, Source};
pub use shared::{NoSharedState, Question, SharedState, Ticket};
pub use vault::{PLACEHOLDER, Secret, Vault};
