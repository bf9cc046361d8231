//! What rugstop does, apart from any terminal: it finds servers, checks them against their pins, reviews what changed,
//! and sets up a guard. It prints nothing, and asks only through a [`frontend::Frontend`].

pub mod approach;
pub mod canary;
pub mod check;
pub mod deny_rules;
pub mod doctor;
pub mod editing;
pub mod export;
pub mod frontend;
pub mod guarding;
pub mod inspection;
pub mod inventory;
pub mod kill_switch;
pub mod launch;
pub mod login;
pub mod machine;
pub mod model_report;
pub mod parallel;
pub mod person;
pub mod publishers;
pub mod receipts;
pub mod releases;
mod remote;
pub mod review;
pub mod status;
pub mod survey;
pub mod targets;
pub mod timeline;
pub mod trial;
pub mod unconfirmed;
pub mod vault;
pub mod verify;
pub mod workspace;
pub mod wrapping;
pub mod written;
