//! The five protocol revisions.

use std::fmt;
use std::str::FromStr;

use crate::ItemType;

/// Keys of `_meta` that the stateless revision defines.
pub mod meta {
    pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
}

/// A dated revision of the MCP specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    Nov2024,
    Mar2025,
    Jun2025,
    Nov2025,
    Jul2026,
}

impl Revision {
    pub const ALL: [Self; 5] = [Self::Nov2024, Self::Mar2025, Self::Jun2025, Self::Nov2025, Self::Jul2026];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nov2024 => "2024-11-05",
            Self::Mar2025 => "2025-03-26",
            Self::Jun2025 => "2025-06-18",
            Self::Nov2025 => "2025-11-25",
            Self::Jul2026 => "2026-07-28",
        }
    }

    /// Modern revisions have no `initialize`: each request says who is asking.
    pub fn is_modern(self) -> bool {
        self >= Self::Jul2026
    }

    /// Whether this revision has no such field in a definition, a prompt's argument or `serverInfo`.
    pub(crate) fn lacks(self, kind: ItemType, field: &str) -> bool {
        match (kind, field) {
            (ItemType::Tool, "annotations") => self < Self::Mar2025,
            (ItemType::Tool, "execution") => self != Self::Nov2025,
            (ItemType::Tool, "outputSchema") | (_, "title" | "_meta") => self < Self::Jun2025,
            (ItemType::Server, "description" | "websiteUrl") | (_, "icons") => self < Self::Nov2025,
            (ItemType::Server, "serverInfo") => self.is_modern(),
            _ => false,
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

/// The error for a text that names no protocol revision.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the revisions are {}", Revision::ALL.map(Revision::as_str).join(", "))]
pub struct UnknownRevision;

impl FromStr for Revision {
    type Err = UnknownRevision;

    fn from_str(text: &str) -> Result<Self, UnknownRevision> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == text).ok_or(UnknownRevision)
    }
}
