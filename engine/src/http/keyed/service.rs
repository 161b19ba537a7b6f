//! The keyed layer's tower service, and its future.

use super::gate::{Admitted, Gate, Sent, USUAL_NAMES};
use crate::http::{
    Admission, Body, Refusal,
    headers::numeral,
    reply::{self, Replying, Reported},
};
use http::{HeaderMap, HeaderName, Request, Response, header::Entry, request::Parts};
use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use tower_service::Service;

/// A service behind a [`KeyedLayer`](super::KeyedLayer).
#[derive(Clone, Debug)]
pub struct Keyed<S> {
    pub(super) inner: S,
    pub(super) gate: Arc<Gate<Parts>>,
}

impl<S, In, Out> Service<Request<In>> for Keyed<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Response = Response<Body<Out>>;
    type Error = S::Error;
    type Future = KeyedFuture<S::Future, Out>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, body) = request.into_parts();
        let state = match self.gate.decide(&head) {
            Ok(admitted) => State::Handling {
                future: self.inner.call(Request::from_parts(head, body)),
                admitted,
            },
            Err(refusal) => State::Refused {
                response: Some(Box::new(refuse(&self.gate, &head, &refusal))),
            },
        };
        KeyedFuture { state }
    }
}

fn refuse<B>(gate: &Gate<Parts>, head: &Parts, refusal: &Refusal) -> Response<Body<B>> {
    let replying = Replying {
        refusal_body: gate.refusal_body.as_ref(),
        decide_only: false,
    };
    let mut response = reply::refusal(replying, head, refusal);
    if head.extensions.get::<Admission>().is_some() {
        response.extensions_mut().insert(Reported);
    }
    response
}

#[inline]
fn write_headers(admitted: &Admitted, headers: &mut HeaderMap) {
    match admitted.sent() {
        Sent::Usual([limit, remaining, reset]) => {
            // Only a map with tens of thousands of names is full, and that is no cause to panic.
            if let Ok(Entry::Vacant(first)) =
                headers.try_entry(const { HeaderName::from_static(USUAL_NAMES[0]) })
            {
                let _ = first.try_insert(numeral(limit));
                let _ = headers.try_insert(
                    const { HeaderName::from_static(USUAL_NAMES[1]) },
                    numeral(remaining),
                );
                let _ = headers.try_insert(
                    const { HeaderName::from_static(USUAL_NAMES[2]) },
                    numeral(reset),
                );
            }
        }
        Sent::Unless(name) if !headers.contains_key(name) => {
            admitted.decision.write_headers(headers)
        }
        Sent::Unless(_) | Sent::Nothing => {}
    }
}

pin_project_lite::pin_project! {
    /// The response of a [`Keyed`] service.
    pub struct KeyedFuture<F, B> {
        #[pin]
        state: State<F, B>,
    }
}

pin_project_lite::pin_project! {
    #[project = Projected]
    enum State<F, B> {
        Handling { #[pin] future: F, admitted: Admitted },
        Refused { response: Option<Box<Response<Body<B>>>> },
    }
}

impl<F, B, E> Future for KeyedFuture<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = Result<Response<Body<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (future, admitted) = match self.project().state.project() {
            Projected::Handling { future, admitted } => (future, admitted),
            Projected::Refused { response } => {
                return Poll::Ready(Ok(*response.take().expect("polled after completion")));
            }
        };
        let answer = ready!(future.poll(cx));
        let place = admitted.place.take();
        let mut response = answer?;
        write_headers(admitted, response.headers_mut());
        let mut response = response.map(Body::streaming);
        if let Some(place) = place {
            response.body_mut().hold(place);
        }
        Poll::Ready(Ok(response))
    }
}

impl<F, B> fmt::Debug for KeyedFuture<F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedFuture").finish_non_exhaustive()
    }
}
