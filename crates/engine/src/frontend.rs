//! How the engine reaches the person who is waiting for it. Its warnings go through the `log` crate.

/// Is told how many tasks are done, and the names of those that are not. It is dropped when all are.
pub type Progress = Box<dyn Fn(usize, &[&str]) + Sync>;

/// Whatever stands between the engine and a person, such as a terminal. By default there is nobody to ask.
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

/// The frontend of work that nobody watches.
pub struct Unattended;

impl Frontend for Unattended {}
