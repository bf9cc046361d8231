//! Confines a program and all that it starts to the files and hosts of a [`Spec`].

mod address;
mod env_files;
#[cfg_attr(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))), allow(dead_code))]
mod host;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
mod logins;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod network;
mod report;
mod spec;
mod support;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod unsupported;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use linux as system;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
use unsupported as system;

pub use address::AddressClass;
pub use env_files::is_env_file;
pub use host::{HostRule, HostRuleError};
pub use logins::{holds_login, is_registry_settings};
pub use report::Report;
pub use spec::{Spec, wrap};
pub use support::Support;
pub use system::run;

/// The first argument with which the binary must call [`run`], before it starts any thread.
pub const COMMAND: &str = "__confine";

/// The exit code when the sandbox could not be set up, so that the program was not started.
pub const FAILED: u8 = 125;
