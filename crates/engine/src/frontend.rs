//! How the engine reaches the person who is waiting for it. Its warnings go through the `log` crate.

/// Gets the number of tasks that are done, and the names of the others. It is dropped when all are done.
pub type Progress = Box<dyn Fn(usize, &[&str]) + Sync>;

/// The user interface, such as a terminal, through which the engine asks questions. By default nobody answers.
pub trait Frontend: Sync {
    fn ask_for_value(&self, _question: &str, _is_secret: bool) -> Option<String> {
        None
    }

    /// Anything but a clear yes is a no.
    fn confirm(&self, _question: &str) -> bool {
        false
    }

    fn progress(&self, _total: usize) -> Progress {
        Box::new(|_, _| {})
    }
}

/// A frontend with no user: every question goes unanswered.
pub struct Unattended;

impl Frontend for Unattended {}
