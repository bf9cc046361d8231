use std::process::ExitCode;

fn main() -> ExitCode {
    // A build from crates.io lacks the workspace's `panic = "abort"`, and a guard with a dead thread would hang.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    rugstop::run(std::env::args_os().collect())
}
