//! A body whose beginning may already be in memory.

use super::{Refusal, budget::Buffer};
use bytes::Bytes;
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use std::{
    fmt,
    future::poll_fn,
    mem,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

pin_project_lite::pin_project! {
    /// A request or response body that has passed the layer, byte for byte as it came.
    pub struct Body<B> {
        held: Option<Box<Held>>,
        #[pin]
        rest: Option<B>,
    }
}

/// What is in memory. It is boxed, because most bodies have none and all are moved about.
#[derive(Default)]
struct Held {
    data: Bytes,
    /// The frame that a limit kept out of `data`.
    excess: Bytes,
    trailers: Option<HeaderMap>,
}

impl Held {
    fn is_empty(&self) -> bool {
        self.data.is_empty() && self.excess.is_empty() && self.trailers.is_none()
    }

    fn next_frame(&mut self) -> Option<Frame<Bytes>> {
        if self.data.is_empty() {
            self.data = mem::take(&mut self.excess);
        }
        if self.data.is_empty() {
            self.trailers.take().map(Frame::trailers)
        } else {
            Some(Frame::data(mem::take(&mut self.data)))
        }
    }
}

impl<B> Body<B> {
    #[inline]
    pub(super) fn streaming(body: B) -> Self {
        Body {
            held: None,
            rest: Some(body),
        }
    }

    pub(super) fn full(bytes: impl Into<Bytes>) -> Self {
        Body {
            held: Some(Box::new(Held {
                data: bytes.into(),
                ..Held::default()
            })),
            rest: None,
        }
    }
}

impl<B: http_body::Body<Data = Bytes> + Unpin> Body<B> {
    /// Reads the whole body and keeps it for the handler. Past a limit nothing is lost either,
    /// so shadow mode can still pass the request on.
    pub(super) async fn buffer(
        &mut self,
        mut buffer: Buffer,
        max: usize,
        time: Duration,
    ) -> Result<&[u8], Refusal> {
        let read = tokio::time::timeout(time, self.read_into(&mut buffer, max)).await;
        let held = self.held.get_or_insert_default();
        held.data = Bytes::from_owner(buffer);
        read.unwrap_or(Err(Refusal::SLOW_BODY))?;
        Ok(&held.data)
    }

    async fn read_into(&mut self, buffer: &mut Buffer, max: usize) -> Result<(), Refusal> {
        while let Some(rest) = &mut self.rest {
            let (length, hint) = (buffer.as_ref().len(), rest.size_hint());
            let in_all = |more| length.saturating_add(usize::try_from(more).unwrap_or(usize::MAX));
            let least = in_all(hint.lower());
            let most = hint.upper().map_or(max, in_all).min(max);
            if least > max {
                return Err(Refusal::LARGE_BODY);
            }
            match poll_fn(|cx| Pin::new(&mut *rest).poll_frame(cx)).await {
                None => self.rest = None,
                Some(Err(_)) => return Err(Refusal::BROKEN_BODY),
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(data) => {
                        let is_large = length + data.len() > max;
                        if is_large || !buffer.append(&data, least, most) {
                            self.held.get_or_insert_default().excess = data;
                            return Err(if is_large {
                                Refusal::LARGE_BODY
                            } else {
                                Refusal::OVERLOADED
                            });
                        }
                    }
                    Err(frame) => {
                        self.held.get_or_insert_default().trailers = frame.into_trailers().ok()
                    }
                },
            }
        }
        Ok(())
    }
}

impl<B: http_body::Body<Data = Bytes>> http_body::Body for Body<B> {
    type Data = Bytes;
    type Error = B::Error;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        if let Some(frame) = this.held.as_deref_mut().and_then(Held::next_frame) {
            Poll::Ready(Some(Ok(frame)))
        } else if let Some(rest) = this.rest.as_pin_mut() {
            rest.poll_frame(cx)
        } else {
            Poll::Ready(None)
        }
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.held.as_deref().is_none_or(Held::is_empty)
            && self.rest.as_ref().is_none_or(B::is_end_stream)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        let rest = (self.rest.as_ref()).map_or(SizeHint::with_exact(0), B::size_hint);
        let Some(held) = &self.held else {
            return rest;
        };
        let buffered = (held.data.len() + held.excess.len()) as u64;
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(buffered));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(buffered));
        }
        hint
    }
}

impl<B> Default for Body<B> {
    fn default() -> Self {
        Body {
            held: None,
            rest: None,
        }
    }
}

/// Shows no content, which may hold a key.
impl<B> fmt::Debug for Body<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
