//! The services for tower.

use crate::{Case, Limiter, RESET, Turn, peer};
use anyhow::Context as _;
use axum::{
    body::Body,
    extract::ConnectInfo,
    http::{HeaderName, HeaderValue, Request, Response, header::CONTENT_TYPE},
};
use ringlimit::{
    Policy,
    http::{KeyedLayer, RateLimitLayer},
};
use std::{
    convert::Infallible,
    future::{Ready, ready},
    hint::black_box,
    pin::pin,
    task::{Context, Poll, Waker},
};
use tower::{Layer, Service};
use tower_governor::{GovernorLayer, governor::GovernorConfigBuilder};

#[derive(Clone)]
struct Handler {
    sets_type: bool,
    sets_reset: bool,
}

impl<B> Service<Request<B>> for Handler {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        drop(black_box(request));
        let mut response = Response::new(Body::empty());
        let headers = response.headers_mut();
        if self.sets_type {
            headers.insert(
                CONTENT_TYPE,
                const { HeaderValue::from_static("text/plain") },
            );
        }
        if self.sets_reset {
            let name = const { HeaderName::from_static(RESET) };
            headers.insert(name, const { HeaderValue::from_static("1") });
        }
        ready(Ok(response))
    }
}

fn turns<S, B>(mut service: S) -> Turn
where
    S: Service<Request<Body>, Response = Response<B>, Error = Infallible> + 'static,
{
    Box::new(move |turn, names| {
        let mut context = Context::from_waker(Waker::noop());
        let mut request = Request::new(Body::empty());
        request.extensions_mut().insert(ConnectInfo(peer(turn)));
        assert!(service.poll_ready(&mut context).is_ready());
        let answer = pin!(service.call(black_box(request))).poll(&mut context);
        let Poll::Ready(Ok(response)) = black_box(&answer) else {
            panic!("the service waits");
        };
        if let Some(names) = names {
            names.extend(response.headers().keys().map(HeaderName::to_string));
        }
        response.status().as_u16()
    })
}

pub fn service(case: Case, limiter: Limiter) -> anyhow::Result<Turn> {
    let handler = Handler {
        sets_type: case != Case::OnlyHeaders,
        sets_reset: case.handler_sets_reset(limiter),
    };
    let (mut governor, (interval, burst)) = (GovernorConfigBuilder::default(), case.bucket());
    let governor = governor.period(interval).burst_size(burst);
    Ok(match limiter {
        Limiter::None => turns(handler),
        Limiter::Keyed => {
            let layer = KeyedLayer::per_ip(case.quota()).header_styles(case.styles());
            turns(layer.layer(handler))
        }
        Limiter::Governor if case == Case::NoHeaders => {
            turns(GovernorLayer::new(governor.finish().context("no quota")?).layer(handler))
        }
        Limiter::Governor => {
            let config = governor.use_headers().finish().context("no quota")?;
            turns(GovernorLayer::new(config).layer(handler))
        }
        Limiter::Policy => {
            let limiter = ringlimit::Limiter::new(Policy::default());
            turns(RateLimitLayer::ip_only(limiter).layer(handler))
        }
    })
}
