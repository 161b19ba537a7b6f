//! An answer's body, with the place in flight that it holds.

use crate::KeyedReservation;
use actix_web::body::{BodySize, MessageBody};
use bytes::Bytes;
use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

pin_project_lite::pin_project! {
    /// The body of an answer that has passed the middleware, byte for byte as it came.
    pub struct Body<B> {
        #[pin]
        pub(super) inner: B,
        pub(super) place: Option<Box<KeyedReservation>>,
    }
}

impl<B: MessageBody> MessageBody for Body<B> {
    type Error = B::Error;

    #[inline]
    fn size(&self) -> BodySize {
        self.inner.size()
    }

    #[inline]
    fn poll_next(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, B::Error>>> {
        let this = self.project();
        let next = ready!(this.inner.poll_next(cx));
        if !matches!(next, Some(Ok(_))) {
            *this.place = None;
        }
        Poll::Ready(next)
    }

    #[inline]
    fn try_into_bytes(self) -> Result<Bytes, Self> {
        let Body { inner, place } = self;
        inner
            .try_into_bytes()
            .map_err(|inner| Body { inner, place })
    }
}

impl<B> fmt::Debug for Body<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
