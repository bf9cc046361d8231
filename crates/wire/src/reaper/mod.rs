//! Ends a server's process tree, even when rugstop is killed and can do nothing more itself.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
#[cfg(unix)]
mod tree;

use std::time::Duration;

pub use system::run;
pub(crate) use system::{Reaper, mark};

/// The first argument with which the binary must call [`run`].
pub const COMMAND: &str = "__reap";

/// A server and all that it starts have a variable whose name begins with this.
pub const MARK: &str = "RUGSTOP_TREE_";

/// How long a tree gets between being asked to end and being killed.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(1);
