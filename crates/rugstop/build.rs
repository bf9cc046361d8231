//! Lays out the release binary as `apart.ld` says, where the linker is known to read such a script.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=apart.ld");
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let has_usual_linker = variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") == "release" && variable("TARGET") == "x86_64-unknown-linux-gnu" && has_usual_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/apart.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
