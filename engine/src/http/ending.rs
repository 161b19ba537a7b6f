//! What waits for the end of an answer's body: places in flight, and a settlement.

use super::{
    body::Held,
    settle::{self, Deferred},
};
use crate::Settling;
use bytes::Bytes;
use http_body::{Body, Frame};
use std::{
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::{Context, Poll, ready},
};

/// Dropping it, as when the client goes, frees and settles as far as the answer has come.
#[derive(Default)]
pub(super) struct Ending {
    pub(super) deferred: Option<Deferred>,
    /// Frees places when it is dropped.
    pub(super) guard: Option<Box<dyn Send + Sync>>,
    /// The mutex is never locked, and only keeps bodies `Sync`.
    settling: Option<Mutex<Settling>>,
    /// The answer's last frames. They wait for `settling`, so that the client's next request
    /// finds the settlement in a shared store.
    pub(super) last: Held,
    is_over: bool,
}

impl Ending {
    pub(super) fn poll_frame<B: Body<Data = Bytes>>(
        &mut self,
        mut body: Pin<&mut B>,
        strips: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        loop {
            if let Some(settling) = &mut self.settling {
                let settling = settling.get_mut().unwrap_or_else(PoisonError::into_inner);
                ready!(Pin::new(settling).poll(cx));
                self.settling = None;
            }
            if self.is_over || !self.last.is_empty() {
                return Poll::Ready(self.last.next_frame().map(Ok));
            }
            match ready!(body.as_mut().poll_frame(cx)).map(|it| it.map(Frame::into_data)) {
                None => self.end(),
                Some(Err(error)) => {
                    (self.deferred, self.guard) = (None, None);
                    return Poll::Ready(Some(Err(error)));
                }
                Some(Ok(Ok(mut data))) => {
                    if let Some(deferred) = &mut self.deferred {
                        data = deferred.read(data);
                        self.settling = deferred.settle_if_told().map(Mutex::new);
                    }
                    let is_last = body.is_end_stream();
                    if !(is_last || data.is_empty()) && self.settling.is_none() {
                        return Poll::Ready(Some(Ok(Frame::data(data))));
                    }
                    self.last.push(data);
                    if is_last {
                        self.end();
                    }
                }
                Some(Ok(Err(frame))) => {
                    let trailers = frame.into_trailers().unwrap_or_default();
                    if let Some(deferred) = &mut self.deferred {
                        deferred.read_trailers(&trailers);
                    }
                    self.last.trailers = match strips {
                        true => settle::strip_trailers(trailers),
                        false => Some(trailers),
                    };
                    self.end();
                }
            }
        }
    }

    /// The body has ended in good order.
    fn end(&mut self) {
        if let Some(mut deferred) = self.deferred.take() {
            self.last.push(deferred.end());
            self.settling = deferred.settle().map(Mutex::new).or(self.settling.take());
        }
        (self.guard, self.is_over) = (None, true);
    }

    pub(super) fn is_end_stream(&self, body_has_ended: bool) -> bool {
        (self.is_over || body_has_ended) && self.settling.is_none() && self.last.is_empty()
    }

    pub(super) fn may_shorten(&self) -> bool {
        self.deferred.as_ref().is_some_and(Deferred::may_shorten)
    }
}
