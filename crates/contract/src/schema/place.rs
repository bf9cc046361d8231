//! Where in a schema a change is, and what its direction means there.

use std::fmt;

use crate::{Change, Grade, text};

/// Whether a schema describes a tool's input or its output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Input,
    Output,
}

impl fmt::Display for Side {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Input { "input" } else { "output" })
    }
}

/// What a change does to the set of valid values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Narrowed,
    Widened,
    /// Some values are known to be lost and others gained.
    Both,
    Undecided,
}

impl Effect {
    pub(super) fn of(narrowed: bool, widened: bool) -> Option<Self> {
        match (narrowed, widened) {
            (true, true) => Some(Self::Both),
            (true, false) => Some(Self::Narrowed),
            (false, true) => Some(Self::Widened),
            (false, false) => None,
        }
    }
}

/// The position of a change within a schema.
#[derive(Clone)]
pub(super) struct SchemaPath {
    pub(super) side: Side,
    /// Such as `edits[].oldText`.
    path: String,
    /// False under `not` and its like, where a wider part may make a narrower whole.
    pub(super) is_monotone: bool,
}

impl SchemaPath {
    pub(super) fn root(side: Side, is_monotone: bool) -> Self {
        Self { side, path: String::new(), is_monotone }
    }

    pub(super) fn member(&self, name: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        self.then(&format!("{dot}{}", text::shorten(name, 80)))
    }

    pub(super) fn then(&self, step: &str) -> Self {
        Self { path: format!("{}{step}", self.path), ..*self }
    }

    pub(super) fn undirected(&self) -> Self {
        Self { is_monotone: false, ..self.clone() }
    }

    pub(super) fn is_root(&self) -> bool {
        self.path.is_empty()
    }

    pub(super) fn path(&self) -> &str {
        self.path.trim_start()
    }

    /// What one of an object's members is called here.
    pub(super) fn noun(&self) -> &'static str {
        if self.side == Side::Input { "parameter" } else { "output field" }
    }

    pub(super) fn change(&self, effect: Effect, mut summary: String) -> Change {
        let effect = if self.is_monotone { effect } else { Effect::Undecided };
        if effect == Effect::Undecided {
            summary += " (cannot tell whether this is stricter or looser)";
        }
        // A caller relies on an output being narrow, and on an input being wide.
        match (self.side, effect) {
            (Side::Input, Effect::Narrowed) | (Side::Output, Effect::Widened | Effect::Both) => {
                Change::new(Grade::Breaking, summary)
            }
            (Side::Input, Effect::Widened) => Change::new(Grade::Loosened, summary),
            (Side::Output, Effect::Narrowed) => Change::new(Grade::Metadata, summary),
            (Side::Input, Effect::Both) | (_, Effect::Undecided) => {
                Change::new(Grade::Breaking, summary).also(Grade::Loosened, true)
            }
        }
    }
}

impl fmt::Display for SchemaPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.side {
            side if self.is_root() => write!(out, "the {side}"),
            Side::Input => write!(out, "`{}`", self.path()),
            Side::Output => write!(out, "output `{}`", self.path()),
        }
    }
}
