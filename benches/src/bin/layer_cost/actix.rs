//! The services for actix-web.

use crate::{CLIENTS, Case, Limiter, RESET, Turn, peer};
use actix_governor::{Governor, GovernorConfigBuilder};
use actix_web::{
    Error, HttpResponse,
    dev::{Service, ServiceRequest, ServiceResponse, Transform, always_ready},
    http::header::{CONTENT_TYPE, HeaderName, HeaderValue},
    test::TestRequest,
};
use anyhow::{Context as _, bail};
use ringlimit::http::actix::KeyedMiddleware;
use std::{
    future::{Ready, ready},
    hint::black_box,
    pin::pin,
    task::{Context, Poll, Waker},
};

struct Handler {
    sets_type: bool,
    sets_reset: bool,
}

impl Service<ServiceRequest> for Handler {
    type Response = ServiceResponse;
    type Error = Error;
    type Future = Ready<Result<ServiceResponse, Error>>;

    always_ready!();

    fn call(&self, request: ServiceRequest) -> Self::Future {
        let mut response = HttpResponse::new(Default::default());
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
        ready(Ok(black_box(request).into_response(response)))
    }
}

#[inline(always)]
fn at_once<T, E>(future: impl Future<Output = Result<T, E>>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(output)) => output,
        _ => panic!("the service waits or fails"),
    }
}

/// A server reuses its requests, and clears their extensions. So does this.
fn turns<S, B>(service: S) -> Turn
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>> + 'static,
{
    use actix_web::HttpMessage;

    let request = |client| {
        TestRequest::default()
            .peer_addr(peer(client))
            .to_http_request()
    };
    let requests = Vec::from_iter((0..CLIENTS).map(request));
    Box::new(move |turn, names| {
        let request = &requests[(turn % CLIENTS) as usize];
        request.extensions_mut().clear();
        let request = ServiceRequest::from_request(request.clone());
        let response = at_once(service.call(black_box(request)));
        if let Some(names) = names {
            names.extend(response.headers().keys().map(HeaderName::to_string));
        }
        black_box(&response).status().as_u16()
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
            let middleware = KeyedMiddleware::per_ip(case.quota()).header_styles(case.styles());
            turns(at_once(middleware.new_transform(handler)))
        }
        Limiter::Governor if case == Case::NoHeaders => {
            let config = governor.finish().context("no quota")?;
            turns(at_once(Governor::new(&config).new_transform(handler)))
        }
        Limiter::Governor => {
            let config = governor.use_headers().finish().context("no quota")?;
            turns(at_once(Governor::new(&config).new_transform(handler)))
        }
        Limiter::Policy => bail!("a policy has no middleware for actix-web"),
    })
}
