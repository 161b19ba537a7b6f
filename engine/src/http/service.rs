//! The tower service, and its future.

use super::{Body, BoxFuture, decide::Ruling, layer::Config, reply};
use crate::Decision;
use bytes::Bytes;
use http::{Request, Response, request::Parts};
use std::{
    fmt, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use tower_service::Service;

/// A service behind a [`RateLimitLayer`](super::RateLimitLayer).
#[derive(Clone)]
pub struct RateLimit<S> {
    pub(super) inner: S,
    pub(super) config: Arc<Config>,
}

impl<S, In, Out> Service<Request<In>> for RateLimit<S>
where
    S: Service<Request<Body<In>>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    In: http_body::Body<Data = Bytes> + Unpin + Send + 'static,
    Out: Send + 'static,
{
    type Response = Response<Body<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, Out>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, body) = request.into_parts();
        let mut body = Body::streaming(body);
        let plain = self.config.decide_plainly(&head);
        if let Some(ruling) = plain.or_else(|| self.config.decide_at_once(&head, &mut body)) {
            let state = carry_out(&self.config, ruling, head, body, &mut self.inner);
            return ResponseFuture { state };
        }
        // It is this instance that was polled ready, so the clone stays behind.
        let clone = self.inner.clone();
        let mut inner = mem::replace(&mut self.inner, clone);
        let config = self.config.clone();
        let next = Box::pin(async move {
            let ruling = config.decide(&head, &mut body).await;
            carry_out(&config, ruling, head, body, &mut inner)
        });
        ResponseFuture {
            state: State::Deciding { next },
        }
    }
}

#[inline(always)]
fn carry_out<S: Service<Request<Body<In>>>, In, Out>(
    config: &Config,
    Ruling { admission, status }: Ruling,
    mut head: Parts,
    body: Body<In>,
    inner: &mut S,
) -> State<S::Future, Out> {
    let answer = |response| State::Answered {
        response: Some(response),
    };
    config.tally.count(admission.shadowed());
    let decision = match (&admission.outcome, admission.account(), status) {
        (Err(refusal), ..) if !(config.shadow && refusal.can_be_shadowed()) => {
            return answer(reply::refuse(config, &head.headers, refusal));
        }
        (Ok(decision), Some(account), Some(spend)) => {
            return answer(reply::status(account, spend, decision));
        }
        (Ok(decision), ..) if !config.shadow => *decision,
        _ => Decision::UNLIMITED,
    };
    head.extensions.insert(admission);
    State::Handling {
        future: inner.call(Request::from_parts(head, body)),
        decision,
    }
}

impl<S: fmt::Debug> fmt::Debug for RateLimit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}

pin_project_lite::pin_project! {
    /// The response of a [`RateLimit`] service.
    pub struct ResponseFuture<F, B> {
        #[pin]
        state: State<F, B>,
    }
}

pin_project_lite::pin_project! {
    #[project = Projected]
    enum State<F, B> {
        Deciding { next: BoxFuture<'static, State<F, B>> },
        Handling { #[pin] future: F, decision: Decision },
        Answered { response: Option<Response<Body<B>>> },
    }
}

impl<F, B, E> Future for ResponseFuture<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = Result<Response<Body<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                Projected::Deciding { next } => {
                    let next = ready!(next.as_mut().poll(cx));
                    state.set(next);
                }
                Projected::Handling { future, decision } => {
                    let mut response = ready!(future.poll(cx))?;
                    reply::set_headers(response.headers_mut(), decision);
                    return Poll::Ready(Ok(response.map(Body::streaming)));
                }
                Projected::Answered { response } => {
                    return Poll::Ready(Ok(response.take().expect("polled after completion")));
                }
            }
        }
    }
}

impl<F, B> fmt::Debug for ResponseFuture<F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
