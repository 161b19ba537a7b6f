//! Time limits on streams. They bound each pause, so a long transfer that moves is never cut.

use super::hop;
use axum::{BoxError, body::Bytes};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};
use tokio::{
    sync::watch,
    time::{Sleep, sleep, timeout},
};

/// Fails an operation that has been pending for too long.
pub(super) struct Stall {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Stall {
    pub(super) fn new(limit: Duration) -> Stall {
        Stall { limit, timer: None }
    }

    pub(super) fn watch<T>(&mut self, cx: &mut Context<'_>, poll: Poll<T>) -> Poll<io::Result<T>> {
        if poll.is_ready() {
            self.timer = None;
            return poll.map(Ok);
        }
        let timer = (self.timer).get_or_insert_with(|| Box::pin(sleep(self.limit)));
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

/// The upstream's body, on its way to the client.
pub(super) struct Download {
    pub(super) body: Incoming,
    pub(super) stall: Stall,
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        let frame = ready!(self.stall.watch(cx, frame))?;
        Poll::Ready(frame.map(|frame| Ok(frame?)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Who is to blame if a request goes no further.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Upstream,
    Client,
}

/// The client's body, on its way to the upstream.
pub(super) struct Upload {
    body: ringlimit::http::Body<Incoming>,
    turn: watch::Sender<Turn>,
}

pub(super) struct Progress(watch::Receiver<Turn>);

impl Upload {
    pub(super) fn new(body: ringlimit::http::Body<Incoming>) -> (Upload, Progress) {
        let (turn, progress) = watch::channel(Turn::Upstream);
        (Upload { body, turn }, Progress(progress))
    }
}

impl Progress {
    pub(super) fn turn(&self) -> Turn {
        *self.0.borrow()
    }

    /// Returns once the upload has not moved for this long, be it finished or not.
    pub(super) async fn stalled(&mut self, limit: Duration) {
        while let Ok(changed) = timeout(limit, self.0.changed()).await {
            if changed.is_err() {
                return sleep(limit).await;
            }
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let mut frame = Pin::new(&mut self.body).poll_frame(cx);
        let turn = match &mut frame {
            Poll::Pending | Poll::Ready(Some(Err(_))) => Turn::Client,
            Poll::Ready(None) => Turn::Upstream,
            Poll::Ready(Some(Ok(frame))) => {
                frame.trailers_mut().map(hop::remove_forgeries);
                Turn::Upstream
            }
        };
        // Waiting on is no progress.
        let moved = |last: &mut Turn| std::mem::replace(last, turn) != turn || frame.is_ready();
        self.turn.send_if_modified(moved);
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
