//! What clients reach: the layer, and behind it the upstream or a plain 200.

use super::{
    Args,
    listen::App,
    log::Throttle,
    metrics::Metrics,
    proxy::{Admitted, Proxy, Relayed},
};
use axum::response::{IntoResponse, Response};
use http::{
    HeaderValue, Request, StatusCode,
    header::{
        ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, CONTENT_TYPE, ORIGIN, VARY,
    },
};
use hyper::body::Incoming;
use ringlimit::{
    HEADER_NAMES,
    http::{Admission, RateLimitLayer},
};
use std::{convert::Infallible, sync::Arc};
use tower::{Layer, ServiceExt, service_fn};

pub(super) struct Front {
    proxy: Option<Proxy>,
    metrics: Arc<Metrics>,
    allowed_origins: Vec<HeaderValue>,
    /// The names of the limit headers, except in shadow mode.
    exposed: Option<HeaderValue>,
    shadowed: Throttle,
}

impl Front {
    pub(super) fn new(args: &Args, proxy: Option<Proxy>, metrics: Arc<Metrics>) -> Front {
        let names = HeaderValue::try_from(HEADER_NAMES.join(", ")).ok();
        Front {
            proxy,
            metrics,
            allowed_origins: args.allow_origin.clone(),
            exposed: names.filter(|_| !args.shadow),
            shadowed: Throttle::default(),
        }
    }

    pub(super) fn behind(self, layer: &RateLimitLayer) -> impl App + use<> {
        // It serves until the process ends, and so no request touches a shared count.
        let front: &'static Front = Box::leak(Box::new(self));
        let limited = layer.layer(service_fn(|request| front.answer(request)));
        service_fn(move |request: Request<Incoming>| {
            let origin = request.headers().get(ORIGIN).cloned();
            let finish = move |mut response| {
                if let Some(origin) = &origin {
                    front.show_to_scripts(&mut response, origin);
                }
                response
            };
            limited.clone().map_response(finish).oneshot(request)
        })
    }

    async fn answer(&self, request: Admitted) -> Result<Response, Infallible> {
        if let Some(admission) = request.extensions().get() {
            self.report_shadowed(admission);
        }
        let Some(proxy) = &self.proxy else {
            return Ok(([(CONTENT_TYPE, "application/json")], r#"{"ok": true}"#).into_response());
        };
        Ok(proxy.forward(request).await.unwrap_or_else(|failure| {
            match failure.status {
                StatusCode::BAD_GATEWAY => self.metrics.upstream_errors.count(),
                StatusCode::GATEWAY_TIMEOUT => self.metrics.upstream_timeouts.count(),
                _ => {}
            }
            failure.into_response()
        }))
    }

    fn report_shadowed(&self, admission: &Admission) {
        if let Some(refusal) = admission.shadowed() {
            self.shadowed.warn(|| {
                let account = admission
                    .account()
                    .map(|name| format!(", account {name:?}"));
                format!(
                    "shadow: would answer {} to {}{}: {}",
                    refusal.status().as_u16(),
                    admission.address(),
                    account.unwrap_or_default(),
                    refusal.message()
                )
            });
        }
    }

    /// Which origins may read the upstream's answers stays the upstream's business.
    fn show_to_scripts<B>(&self, response: &mut http::Response<B>, origin: &HeaderValue) {
        let is_ours = response.extensions().get::<Relayed>().is_none();
        let headers = response.headers_mut();
        if let Some(names) = &self.exposed {
            headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, names.clone());
        }
        let is_allowed = |allowed: &&HeaderValue| *allowed == origin || *allowed == "*";
        if let Some(allowed) = self
            .allowed_origins
            .iter()
            .find(is_allowed)
            .filter(|_| is_ours)
        {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, allowed.clone());
            headers.append(VARY, ORIGIN.into());
        }
    }
}
