//! One direction's pipe, which both pumps and the supervisor write to.
//!
//! A pump may wait for its own pipe: that is back-pressure. Whoever else has something to say posts it, since
//! waiting for a server to read while it waits for us to read would never end.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use super::locked;

/// A reader that has left this much unread gets no more posts.
const MAX_QUEUED: usize = 8 << 20;

pub(super) struct Outlet {
    pipe: Mutex<Option<Box<dyn Write + Send>>>,
    queue: Mutex<Queue>,
    posted: Condvar,
    sends: AtomicU64,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    is_closing: bool,
}

impl Outlet {
    pub(super) fn new(pipe: impl Write + Send + 'static) -> Self {
        Self {
            pipe: Mutex::new(Some(Box::new(pipe))),
            queue: Mutex::default(),
            posted: Condvar::new(),
            sends: AtomicU64::new(0),
        }
    }

    /// Writes what was posted, then these, and waits until the reader has room for them.
    pub(super) fn send<'a>(&self, lines: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
        let mut pipe = locked(&self.pipe);
        let pipe = pipe.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        self.sends.fetch_add(1, Ordering::Relaxed);
        std::iter::from_fn(|| self.next_posted()).try_for_each(|line| pipe.write_all(&line))?;
        lines.into_iter().try_for_each(|line| pipe.write_all(line))?;
        pipe.flush()
    }

    pub(super) fn post(&self, lines: Vec<Vec<u8>>) {
        if lines.is_empty() {
            return;
        }
        let mut queue = locked(&self.queue);
        if queue.bytes < MAX_QUEUED {
            queue.bytes += lines.iter().map(Vec::len).sum::<usize>();
            queue.lines.extend(lines);
            self.posted.notify_one();
        }
    }

    /// Closes the pipe once all that was posted is written.
    pub(super) fn close(&self) {
        locked(&self.queue).is_closing = true;
        self.posted.notify_one();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.pipe.try_lock().is_ok_and(|pipe| pipe.is_none() || locked(&self.queue).lines.is_empty())
    }

    /// Tells the write that is under way, if there is one, from all others.
    pub(super) fn current_write(&self) -> Option<u64> {
        self.pipe.try_lock().is_err().then(|| self.sends.load(Ordering::Relaxed))
    }

    /// The life of the thread that writes what is posted.
    pub(super) fn deliver(&self) {
        loop {
            let queue =
                self.posted.wait_while(locked(&self.queue), |queue| queue.lines.is_empty() && !queue.is_closing);
            let is_closing = queue.unwrap_or_else(PoisonError::into_inner).is_closing;
            if self.send([]).is_err() || is_closing {
                *locked(&self.pipe) = None;
                return;
            }
        }
    }

    fn next_posted(&self) -> Option<Vec<u8>> {
        let mut queue = locked(&self.queue);
        let line = queue.lines.pop_front()?;
        queue.bytes -= line.len();
        Some(line)
    }
}
