//! A time limit on each pause of a stream, so that a long transfer that moves is never cut.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};
use tokio::time::{Sleep, sleep};

/// Fails an operation that has been pending for too long.
pub(in crate::serve) struct Stall {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Stall {
    pub(in crate::serve) fn new(limit: Duration) -> Stall {
        Stall { limit, timer: None }
    }

    pub(in crate::serve) fn watch<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: Poll<T>,
    ) -> Poll<io::Result<T>> {
        if poll.is_ready() {
            self.timer = None;
            return poll.map(Ok);
        }
        let timer = (self.timer).get_or_insert_with(|| Box::pin(sleep(self.limit)));
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}
