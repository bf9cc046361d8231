//! Decides what happens to each message of one connection. It does no I/O, so every transport can use it.
//!
//! [`Guard`] routes each message to the part that is responsible for it: `handshake`, `catalog` and `pager` for what
//! the server offers, `gate` for calls, and `scanner` for results. The parts share a `context`.
//! [`Interceptor`] uses the same gate and scanner for the calls that a client's hook reports.

mod approved;
mod arguments;
mod ban;
mod catalog;
mod connection;
mod context;
mod decision;
mod event;
mod gate;
mod handshake;
mod interceptor;
mod message;
mod mode;
mod pager;
mod policy;
mod refusal;
mod replies;
mod requests;
pub mod rules;
mod scanner;
mod shared;
mod sightings;
mod template;
mod vault;
mod verdict;

pub use approved::hides_poison;
pub use arguments::check_given_arguments;
pub use ban::{Ban, Bans};
pub use connection::Guard;
pub use decision::{Decision, Outcome, Reason};
pub use event::{Call, ClientInfo, Context, Event, EventSink, Observation};
pub use interceptor::{EarlierCall, HookedCall, Interceptor, Objection, built_in_pins};
pub use message::{MessageError, ParsedLine, Side};
pub use mode::{Fail, Mode};
pub use policy::Policy;
pub use refusal::{Attempt, Attention, Mention, Permit, Refusal};
pub use rugstop_contract::rpc::Outline;
pub use rules::{Flag, History};
pub use scanner::Evidence;
pub use shared::{NoSharedState, Offer, Question, SharedState, Ticket};
pub use vault::{PLACEHOLDER, Secret, Vault};
pub use verdict::{LineAction, Verdict};
