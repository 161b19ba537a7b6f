//! A body whose beginning may already be in memory, and whose end may be waited for.

use super::{
    Refusal,
    budget::Buffer,
    ending::Ending,
    settle::{self, Deferred},
};
use bytes::Bytes;
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use smallvec::SmallVec;
use std::{
    fmt,
    future::poll_fn,
    ops::Range,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

pin_project_lite::pin_project! {
    /// A request or response body that has passed the layer. It is byte for byte as it came, unless
    /// its route's `usage` has OpenAI's asked for.
    pub struct Body<B> {
        held: Option<Box<Held>>,
        ending: Option<Box<Ending>>,
        // Whether it is an answer on its way to the client, who must not see a settlement.
        strips: bool,
        #[pin]
        rest: Option<B>,
    }
}

/// What is in memory. It is boxed, because most bodies have none and all are moved about.
#[derive(Default)]
pub(super) struct Held {
    /// None is empty.
    pieces: SmallVec<[Bytes; 2]>,
    pub(super) trailers: Option<HeaderMap>,
}

impl Held {
    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.trailers.is_none()
    }

    fn length(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.len() as u64).sum()
    }

    pub(super) fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.pieces.push(piece);
        }
    }

    pub(super) fn next_frame(&mut self) -> Option<Frame<Bytes>> {
        match self.pieces.is_empty() {
            true => self.trailers.take().map(Frame::trailers),
            false => Some(Frame::data(self.pieces.remove(0))),
        }
    }
}

impl<B> Body<B> {
    #[inline]
    pub(super) fn streaming(body: B) -> Self {
        Body {
            held: None,
            ending: None,
            strips: false,
            rest: Some(body),
        }
    }

    pub(super) fn full(bytes: impl Into<Bytes>) -> Self {
        let mut body = Body::default();
        body.held.get_or_insert_default().push(bytes.into());
        body
    }

    /// Keeps `X-RateLimit-Settle` out of its trailers.
    #[inline]
    pub(super) fn strip_settlement(&mut self) {
        self.strips = true;
    }

    /// Drops `guard` just before the last frame is given, or else with the body.
    pub(super) fn hold(&mut self, guard: impl Send + Sync + 'static) {
        self.ending.get_or_insert_default().guard = Some(Box::new(guard));
    }

    pub(super) fn settle_later(&mut self, deferred: Deferred) {
        self.ending.get_or_insert_default().deferred = Some(deferred);
    }

    /// All of its data, if that has been buffered.
    pub(super) fn whole(&self) -> Option<&Bytes> {
        let first = self.held.as_ref()?.pieces.first();
        first.filter(|_| self.rest.is_none())
    }

    /// Replaces a part of [`whole`](Self::whole), and copies nothing.
    pub(super) fn splice(&mut self, place: Range<usize>, text: &'static str) {
        if let Some(held) = &mut self.held
            && let Some(whole) = held.pieces.pop()
        {
            let pieces = [
                whole.slice(..place.start),
                text.into(),
                whole.slice(place.end..),
            ];
            pieces.into_iter().for_each(|piece| held.push(piece));
        }
    }
}

impl<B: http_body::Body<Data = Bytes> + Unpin> Body<B> {
    /// Whether reading it cannot wait for the sender, because it is empty or has been searched.
    #[inline]
    pub fn has_arrived(&self) -> bool {
        self.rest.as_ref().is_none_or(B::is_end_stream)
    }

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
        if !buffer.as_ref().is_empty() {
            // Before the frame that a limit has kept out of it.
            held.pieces.insert(0, Bytes::from_owner(buffer));
        }
        read.unwrap_or(Err(Refusal::SLOW_BODY))?;
        Ok(held.pieces.first().map_or(&[], |whole| whole))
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
                            self.held.get_or_insert_default().push(data);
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
            if let Some(ending) = this.ending {
                return ending.poll_frame(rest, *this.strips, cx);
            }
            Poll::Ready(match ready!(rest.poll_frame(cx)) {
                Some(Ok(frame)) if frame.is_trailers() && *this.strips => {
                    let trailers = frame.into_trailers().ok().and_then(settle::strip_trailers);
                    trailers.map(|trailers| Ok(Frame::trailers(trailers)))
                }
                other => other,
            })
        } else {
            Poll::Ready(None)
        }
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        let has_ended = self.rest.as_ref().is_none_or(B::is_end_stream);
        match &self.ending {
            Some(ending) => ending.is_end_stream(has_ended),
            None => has_ended && self.held.as_deref().is_none_or(Held::is_empty),
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        let rest = (self.rest.as_ref()).map_or(SizeHint::with_exact(0), B::size_hint);
        let buffered = match (&self.held, &self.ending) {
            (None, None) => return rest,
            (_, Some(ending)) if ending.may_shorten() => return SizeHint::new(),
            (_, Some(ending)) => ending.last.length(),
            (Some(held), None) => held.length(),
        };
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
            ending: None,
            strips: false,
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
