//! Exit codes. Scripts rely on them.

use std::process::{ExitCode, ExitStatus};

use rugstop_contract::Report;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Clean,
    Findings,
    /// Wrong usage, a bad file, or nothing to check.
    Unusable,
    Unchecked,
    /// The guard ends as its server did.
    Like(ExitStatus),
}

impl Exit {
    pub(crate) fn of(report: &Report) -> Self {
        match (report.fails(), report.unchecked.is_empty()) {
            (true, _) => Self::Findings,
            _ if report.has_bad_file => Self::Unusable,
            (false, false) => Self::Unchecked,
            (false, true) => Self::Clean,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Clean => 0,
            Exit::Findings => 1,
            Exit::Unusable => 2,
            Exit::Unchecked => 3,
            Exit::Like(status) => rugstop_wire::end_like(status),
        })
    }
}
