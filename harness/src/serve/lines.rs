//! Lines for a file or a pipe, written by a thread of their own, so that a slow reader holds up
//! nobody. Those that find no room are dropped and counted.

use std::{
    io::{self, Write},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

/// How long lines gather between two writes.
const PAUSE: Duration = Duration::from_millis(5);
/// How long [`Lines::flush`] waits for a reader.
const LONGEST_FLUSH: Duration = Duration::from_secs(1);

pub(super) type Output = Box<dyn Write + Send>;

pub(super) struct Lines(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    max_bytes: usize,
}

#[derive(Default)]
struct Queue {
    text: Vec<u8>,
    dropped: u64,
    is_writing: bool,
    /// Where the lines go from the next write on.
    next_output: Option<Output>,
}

impl Lines {
    /// `failed` hears of each write that failed, on the writing thread.
    pub(super) fn start(
        output: Output,
        max_bytes: usize,
        failed: impl Fn(io::Error) + Send + 'static,
    ) -> Lines {
        let shared = Arc::new(Shared {
            queue: Mutex::default(),
            changed: Condvar::new(),
            max_bytes,
        });
        let writer = shared.clone();
        thread::spawn(move || writer.write_for_ever(output, failed));
        Lines(shared)
    }

    pub(super) fn push(&self, line: &[u8]) {
        let mut queue = self.0.queue();
        if queue.text.len() + line.len() >= self.0.max_bytes {
            queue.dropped += 1;
            return;
        }
        queue.text.extend_from_slice(line);
        queue.text.push(b'\n');
        if !std::mem::replace(&mut queue.is_writing, true) {
            self.0.changed.notify_all();
        }
    }

    pub(super) fn switch_to(&self, output: Output) {
        self.0.queue().next_output = Some(output);
    }

    pub(super) fn dropped(&self) -> u64 {
        self.0.queue().dropped
    }

    /// Waits until all is written, but not for a reader that has stopped.
    pub(super) fn flush(&self) {
        let is_writing = |queue: &mut Queue| queue.is_writing;
        drop((self.0.changed).wait_timeout_while(self.0.queue(), LONGEST_FLUSH, is_writing));
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_for_ever(&self, mut output: Output, failed: impl Fn(io::Error)) {
        let mut text = Vec::new();
        loop {
            let mut queue = self.queue();
            while queue.text.is_empty() {
                queue.is_writing = false;
                self.changed.notify_all();
                queue = (self.changed.wait(queue)).unwrap_or_else(PoisonError::into_inner);
            }
            std::mem::swap(&mut text, &mut queue.text);
            let next_output = queue.next_output.take();
            drop(queue);
            output = next_output.unwrap_or(output);
            let mut unwritten = &text[..];
            if let Err(error) = write_out(&mut output, &mut unwritten) {
                self.queue().dropped += memchr::memchr_iter(b'\n', unwritten).count() as u64;
                failed(error);
            }
            text.clear();
            thread::sleep(PAUSE);
        }
    }
}

/// As `write_all`, but leaves in `text` what was not written.
fn write_out(output: &mut Output, text: &mut &[u8]) -> io::Result<()> {
    while !text.is_empty() {
        match output.write(text) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => *text = &text[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    output.flush()
}
