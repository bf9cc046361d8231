//! How much input is read before the answer is a refusal.

/// The largest input that rugstop accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bounds one message, and also all pages of one list together.
    pub message_bytes: usize,
    pub nesting: usize,
    pub list_items: usize,
}

impl Limits {
    /// The most that settings may allow, since values are walked recursively.
    pub const MAX_NESTING: usize = 256;
    pub const MIB: usize = 1 << 20;

    pub fn message_mib(&self) -> usize {
        self.message_bytes / Self::MIB
    }

    /// Bytes do not bound memory, since `{"a":1}` takes a hundred times its length. This bounds [`json::weight`].
    ///
    /// [`json::weight`]: crate::json::weight
    pub fn values(&self) -> usize {
        self.message_bytes.max(Self::default().message_bytes) / 16
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { message_bytes: 64 * Self::MIB, nesting: 128, list_items: 10_000 }
    }
}
