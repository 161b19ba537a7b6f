//! The middleware's service, and its future.

use super::{Body, headers};
use crate::http::{
    Refusal,
    keyed::gate::{Admitted, Gate},
    reply,
};
use actix_web::{
    HttpResponse,
    body::{BoxBody, EitherBody},
    dev::{Service, ServiceRequest, ServiceResponse},
    http::{
        StatusCode,
        header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue},
    },
};
use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

/// A service behind a [`KeyedMiddleware`](super::KeyedMiddleware).
#[derive(Debug)]
pub struct Keyed<S> {
    pub(super) inner: S,
    pub(super) gate: Arc<Gate<ServiceRequest>>,
}

impl<S, B> Service<ServiceRequest> for Keyed<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>>,
{
    type Response = ServiceResponse<EitherBody<Body<B>>>;
    type Error = S::Error;
    type Future = KeyedFuture<S::Future>;

    #[inline]
    fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&self, request: ServiceRequest) -> Self::Future {
        let state = match self.gate.decide(&request) {
            Ok(admitted) => State::Handling {
                future: self.inner.call(request),
                admitted,
            },
            Err(refusal) => State::Refused {
                response: Some(Box::new(
                    request.into_response(refuse(&self.gate, &refusal)),
                )),
            },
        };
        KeyedFuture { state }
    }
}

fn refuse(gate: &Gate<ServiceRequest>, refusal: &Refusal) -> HttpResponse {
    let (content_type, text) = reply::refusal_text(gate.refusal_body.as_ref(), refusal);
    let content_type = HeaderValue::from_bytes(content_type.as_bytes());
    let status = StatusCode::from_u16(refusal.status().as_u16()).expect(headers::SAME_SYNTAX);
    let mut response = HttpResponse::with_body(status, BoxBody::new(text));
    let map = response.headers_mut();
    map.insert(CONTENT_TYPE, content_type.expect(headers::SAME_SYNTAX));
    map.insert(CACHE_CONTROL, HeaderValue::from_static(reply::NO_STORE));
    headers::write(&refusal.decision, map);
    response
}

pin_project_lite::pin_project! {
    /// The response of a [`Keyed`] service.
    pub struct KeyedFuture<F> {
        #[pin]
        state: State<F>,
    }
}

pin_project_lite::pin_project! {
    #[project = Projected]
    enum State<F> {
        Handling { #[pin] future: F, admitted: Admitted },
        Refused { response: Option<Box<ServiceResponse>> },
    }
}

impl<F, B, E> Future for KeyedFuture<F>
where
    F: Future<Output = Result<ServiceResponse<B>, E>>,
{
    type Output = Result<ServiceResponse<EitherBody<Body<B>>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (future, admitted) = match self.project().state.project() {
            Projected::Handling { future, admitted } => (future, admitted),
            Projected::Refused { response } => {
                let response = response.take().expect("polled after completion");
                return Poll::Ready(Ok(response.map_into_right_body()));
            }
        };
        let answer = ready!(future.poll(cx));
        let place = admitted.place.take();
        let mut response = answer?;
        headers::write_admission(admitted, response.headers_mut());
        Poll::Ready(Ok(
            response.map_body(|_, inner| EitherBody::left(Body { inner, place }))
        ))
    }
}

impl<F> fmt::Debug for KeyedFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedFuture").finish_non_exhaustive()
    }
}
