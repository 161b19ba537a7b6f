//! One thread for each core. A connection stays on its thread, with its connections to the
//! upstream, which spares each request the wake-ups of a shared queue.

use std::{future::pending, io, thread};
use tokio::runtime::{Builder, Handle};

#[derive(Clone)]
pub(in crate::serve) struct Workers(Vec<Handle>);

impl Workers {
    /// They run until the process ends.
    pub(in crate::serve) fn start(threads: usize) -> io::Result<Workers> {
        let start = |_| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            let thread = thread::Builder::new().name("worker".into());
            thread.spawn(move || runtime.block_on(pending::<()>()))?;
            Ok(handle)
        };
        let handles: io::Result<_> = (0..threads).map(start).collect();
        handles.map(Workers)
    }

    /// Only the caller's thread.
    pub(in crate::serve) fn here() -> Workers {
        Workers(vec![Handle::current()])
    }

    pub(in crate::serve) fn first(&self) -> &Handle {
        &self.0[0]
    }

    /// Ends once each thread has run a task, which one that is stuck does not.
    pub(in crate::serve) async fn roll_call(&self) {
        for worker in &self.0 {
            let _ = worker.spawn(async {}).await;
        }
    }

    pub(super) fn in_turn(&self) -> impl Iterator<Item = &Handle> {
        self.0.iter().cycle()
    }
}
