//! What a connection is doing, which hyper does not tell. Its socket and its bodies report here.

use super::Lease;
use axum::body::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

/// A connection's tasks all run on one thread, so everything here is Relaxed.
#[derive(Default)]
pub(in crate::serve) struct Activity {
    /// It speaks HTTP/1, and has not become a tunnel.
    pub(super) is_http1: Flag,
    /// The socket's last read found nothing, and no request has begun since.
    pub(super) is_starved: Flag,
    /// The socket's last write found no room.
    pub(super) is_blocked: Flag,
    /// hyper may still hold the end of an answer.
    pub(super) is_unflushed: Flag,
    /// A request has begun since this was last taken.
    pub(super) was_used: Flag,
    /// The request under way is given up if the client closes its sending side.
    pub(super) ends_on_hang_up: Flag,
    /// The last request's body was dropped unread, so hyper may be anywhere in it.
    is_abandoned: Flag,
    /// Requests whose body or answer has not ended.
    underway: AtomicUsize,
    /// Requests whose answer has not begun.
    unanswered: AtomicUsize,
    /// Bodies that wait for the client to send or to read.
    waiting: AtomicUsize,
    /// Bytes of bodies, either way, since this was last taken.
    moved: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    pub(super) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Returns what it was.
    pub(super) fn set(&self, value: bool) -> bool {
        let old = self.get();
        self.0.store(value, Relaxed);
        old
    }
}

impl Activity {
    pub(in crate::serve) fn new(is_http1: bool) -> Arc<Activity> {
        let activity = Activity::default();
        activity.is_http1.set(is_http1);
        Arc::new(activity)
    }

    /// A request has begun. It counts as unanswered until the second value is dropped.
    pub(super) fn begin(self: &Arc<Self>, body: Incoming) -> (Receiving, Unanswered) {
        self.was_used.set(true);
        self.is_starved.set(false);
        self.is_abandoned.set(false);
        self.unanswered.fetch_add(1, Relaxed);
        let body = (!body.is_end_stream()).then(|| (body, self.underway()));
        (
            Receiving {
                body,
                client: Client(Some(self.clone())),
            },
            Unanswered(self.underway()),
        )
    }

    pub(in crate::serve) fn underway(self: &Arc<Self>) -> Underway {
        self.underway.fetch_add(1, Relaxed);
        Underway {
            activity: self.clone(),
            is_waiting: false,
        }
    }

    pub(super) fn waiting_for_client(self: &Arc<Self>) -> Underway {
        let mut underway = self.underway();
        underway.set_waiting(true);
        underway
    }

    pub(in crate::serve) fn is_idle(&self) -> bool {
        self.underway.load(Relaxed) == 0
    }

    /// Whether hyper holds nothing but, perhaps, the beginning of a head.
    pub(super) fn is_between_requests(&self) -> bool {
        self.is_starved.get()
            && self.is_idle()
            && !self.is_unflushed.get()
            && !self.is_abandoned.get()
    }

    pub(super) fn owes_an_answer(&self) -> bool {
        self.unanswered.load(Relaxed) > 0
    }

    /// How many things would go on if the client sent or read something.
    pub(super) fn waits_for_client(&self) -> usize {
        let itself = self.is_idle() || self.is_blocked.get();
        self.waiting.load(Relaxed).max(itself.into())
    }

    pub(super) fn take_moved(&self) -> usize {
        self.moved.swap(0, Relaxed)
    }
}

/// Keeps a connection from counting as idle.
pub(in crate::serve) struct Underway {
    activity: Arc<Activity>,
    is_waiting: bool,
}

impl Underway {
    /// Whether a body should hold its next part back, which hyper would only queue. The socket
    /// wakes the task when that ends. HTTP/2 has its own flow control.
    pub(in crate::serve) fn must_pause(&self) -> bool {
        self.activity.is_blocked.get() && self.activity.is_http1.get()
    }

    fn set_waiting(&mut self, is_waiting: bool) {
        match (
            std::mem::replace(&mut self.is_waiting, is_waiting),
            is_waiting,
        ) {
            (false, true) => self.activity.waiting.fetch_add(1, Relaxed),
            (true, false) => self.activity.waiting.fetch_sub(1, Relaxed),
            _ => return,
        };
    }

    fn count<E>(&self, frame: &Poll<Option<Result<Frame<Bytes>, E>>>) {
        if let Poll::Ready(Some(Ok(frame))) = frame {
            let bytes = frame.data_ref().map_or(1, Bytes::len);
            self.activity.moved.fetch_add(bytes, Relaxed);
        }
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        self.set_waiting(false);
        self.activity.underway.fetch_sub(1, Relaxed);
    }
}

pub(super) struct Unanswered(Underway);

impl Unanswered {
    pub(super) fn answer<B>(self, body: B, lease: Option<Lease>) -> Sending<B> {
        self.0.activity.moved.fetch_add(1, Relaxed);
        Sending {
            body,
            underway: self.0.activity.underway(),
            _lease: lease,
        }
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        self.0.activity.unanswered.fetch_sub(1, Relaxed);
    }
}

/// The connection on which a request came.
#[derive(Clone, Default)]
pub(in crate::serve) struct Client(Option<Arc<Activity>>);

impl Client {
    /// Over HTTP/1, a client that has gone looks like one that has only finished sending, until
    /// something is written to it. This takes both for gone, until the answer has ended.
    pub(in crate::serve) fn end_on_hang_up(&self) {
        if let Some(activity) = &self.0 {
            activity.ends_on_hang_up.set(true);
        }
    }
}

/// A request's body, until it has ended. The default is an empty one.
#[derive(Default)]
pub(in crate::serve) struct Receiving {
    body: Option<(Incoming, Underway)>,
    client: Client,
}

impl Receiving {
    pub(in crate::serve) fn take_client(&mut self) -> Client {
        std::mem::take(&mut self.client)
    }
}

impl Body for Receiving {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let Some((body, underway)) = &mut self.body else {
            return Poll::Ready(None);
        };
        let frame = Pin::new(&mut *body).poll_frame(cx);
        underway.set_waiting(frame.is_pending());
        underway.count(&frame);
        if body.is_end_stream() || matches!(frame, Poll::Ready(None)) {
            self.body = None;
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        (self.body.as_ref()).map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}

impl Drop for Receiving {
    fn drop(&mut self) {
        if let Some((_, underway)) = &self.body {
            underway.activity.is_abandoned.set(true);
        }
    }
}

/// An answer's body.
pub(super) struct Sending<B> {
    body: B,
    underway: Underway,
    _lease: Option<Lease>,
}

impl<B: Body<Data = Bytes> + Unpin> Body for Sending<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if self.underway.must_pause() {
            return Poll::Pending;
        }
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        // hyper asks again as soon as the client has room for more.
        self.underway.set_waiting(frame.is_ready());
        self.underway.count(&frame);
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for Sending<B> {
    fn drop(&mut self) {
        self.underway.activity.is_unflushed.set(true);
        self.underway.activity.ends_on_hang_up.set(false);
    }
}
