//! Lays out the release binary as `hot.ld` says, where Rust's own linker is in use. GNU's takes minutes over that file.

use std::env;
use std::path::Path;
use std::process::Command;

const TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() {
    println!("cargo::rerun-if-changed=hot.ld");
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let is_usual = variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    let has_own_linker = || {
        let printed = Command::new(variable("RUSTC")).args(["--print", "target-libdir"]).output();
        printed.is_ok_and(|folder| {
            Path::new(String::from_utf8_lossy(&folder.stdout).trim()).join("../bin/gcc-ld").exists()
        })
    };
    if variable("PROFILE") == "release" && variable("TARGET") == TARGET && is_usual && has_own_linker() {
        println!("cargo::rustc-link-arg-bins=-T{}/hot.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
