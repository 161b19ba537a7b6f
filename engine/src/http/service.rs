//! The tower service, and its future.

use super::{
    Admission, Body, BoxFuture,
    config::Config,
    decide::Decided,
    places::HeldPlaces,
    reply::{self, Reported},
    settle::{self, Unsettled},
    usage,
};
use crate::{Decision, Report, Settling};
use bytes::Bytes;
use http::{Request, Response, header::CONTENT_LENGTH, request::Parts};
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
        if let Some(decided) = self.config.decide_at_once(&head, &mut body) {
            let state = carry_out(&self.config, decided, head, body, &mut self.inner);
            return ResponseFuture { state };
        }
        // It is this instance that was polled ready, so the clone stays behind.
        let clone = self.inner.clone();
        let mut inner = mem::replace(&mut self.inner, clone);
        let config = self.config.clone();
        let next = Box::pin(async move {
            let decided = config.decide(&head, &mut body).await;
            carry_out(&config, decided, head, body, &mut inner)
        });
        ResponseFuture {
            state: State::Deciding { next },
        }
    }
}

#[inline(always)]
fn carry_out<S: Service<Request<Body<In>>>, In, Out>(
    config: &Config,
    mut decided: Decided,
    mut head: Parts,
    mut body: Body<In>,
    inner: &mut S,
) -> State<S::Future, Out> {
    let answer = match &decided.refusal {
        Some(refusal) if !(config.shadow && refusal.can_be_shadowed()) => {
            Some(reply::refuse(config, &head, refusal, &decided))
        }
        None if decided.wants_status => Some(reply::status(config, &head, &decided)),
        _ => None,
    };
    if let Some(mut response) = answer {
        let is_inner = head.extensions.get::<Admission>().is_some();
        if is_inner {
            response.extensions_mut().insert(Reported);
        }
        let response = Some(response);
        return State::Answered { response };
    }
    let places = decided.report.take_places().map(HeldPlaces::new);
    let outer = head.extensions.insert(Admission {
        address: decided.address,
        account: decided.report.take_account(),
        shadowed: decided.refusal,
        unsettled: decided.unsettled.clone(),
        places: places.as_ref().map(HeldPlaces::share),
        ticket: decided.ticket,
    });
    let metering = decided
        .unsettled
        .as_ref()
        .and_then(|it| it.metering.as_ref());
    let owed = Owed {
        hides_usage: metering.is_some_and(|it| usage::ask(it, &mut head, &mut body)),
        report: match config.shadow {
            true => Report::new(Decision::UNLIMITED),
            false => decided.report,
        },
        unsettled: decided.unsettled,
        places,
        is_inner: outer.is_some(),
    };
    if let Some(outer) = outer
        && let Some(admission) = head.extensions.get_mut::<Admission>()
    {
        admission.inherit(outer);
    }
    let call = || inner.call(Request::from_parts(head, body));
    let future = settle::guarded(owed.unsettled.as_deref(), call);
    State::Handling { future, owed }
}

/// What is left to do when the handler has answered.
struct Owed {
    report: Report,
    unsettled: Option<Arc<Unsettled>>,
    places: Option<HeldPlaces>,
    /// Whether another of these layers is around this one.
    is_inner: bool,
    /// Whether the layer has asked for an event that the client did not.
    hides_usage: bool,
}

impl Owed {
    /// Of nested layers, the innermost that refused or has an account is the one reported.
    #[inline]
    fn finish<B>(&mut self, response: &mut Response<Body<B>>) -> Option<Settling> {
        let settling = self
            .unsettled
            .take()
            .and_then(|it| self.settle(it, response));
        if let Some(places) = self.places.take() {
            response.body_mut().hold(places);
        }
        if !self.is_inner {
            response.body_mut().strip_settlement();
            settle::strip(response.headers_mut());
        }
        match response.extensions().get::<Reported>() {
            Some(_) => self.report.write_limit_headers(response.headers_mut()),
            None => self.report.write_headers(response.headers_mut()),
        }
        if self.is_inner && self.report.decision().standing().is_some() {
            response.extensions_mut().insert(Reported);
        }
        settling
    }

    fn settle<B>(
        &mut self,
        unsettled: Arc<Unsettled>,
        response: &mut Response<Body<B>>,
    ) -> Option<Settling> {
        let head = (response.status(), response.headers());
        let (settling, deferred) = unsettled.on_answer(head, self.hides_usage, &mut self.report);
        if let Some(deferred) = deferred {
            if deferred.may_shorten() {
                response.headers_mut().remove(CONTENT_LENGTH);
            }
            response.body_mut().settle_later(deferred);
        }
        settling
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
        Handling { #[pin] future: F, owed: Owed },
        Settling { settling: Settling, response: Option<Box<Response<Body<B>>>> },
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
                Projected::Handling { future, owed } => {
                    let unsettled = owed.unsettled.as_deref();
                    let answer = ready!(settle::guarded(unsettled, || future.poll(cx)));
                    if answer.is_err() {
                        unsettled.inspect(|it| it.settle_failure());
                        owed.places = None;
                    }
                    let mut response = answer?.map(Body::streaming);
                    let Some(settling) = owed.finish(&mut response) else {
                        return Poll::Ready(Ok(response));
                    };
                    let response = Some(Box::new(response));
                    state.set(State::Settling { settling, response });
                }
                // The client's next request must find the settlement in a shared store.
                Projected::Settling { settling, response } => {
                    ready!(Pin::new(settling).poll(cx));
                    return Poll::Ready(Ok(*response.take().expect("polled after completion")));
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
