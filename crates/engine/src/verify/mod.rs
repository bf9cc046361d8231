//! Looks up the digests that a publisher has recorded for a release.

pub mod checksums;
pub mod release_log;
