//! What clients reach: the layer, and behind it the upstream or a plain 200.

use super::{
    Args,
    answer::Failure,
    connection::{App, Client, Receiving},
    gateway::{Gateway, is_from},
    headers::{remove_where, resembles, set_account, set_ticket, settle_host},
    layers::Layers,
    metrics::Metrics,
    proxy::{Admitted, Proxy, Relayed},
};
use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, Request, StatusCode, Version,
    header::{
        ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, CONTENT_TYPE, ORIGIN, VARY,
    },
    request::Parts,
};
use ringlimit::{
    HEADER_NAMES, Network,
    http::{Admission, RateLimitLayer},
};
use std::{convert::Infallible, sync::Arc};
use tower::{Layer, Service, service_fn};

pub(super) struct Front {
    layers: Layers,
    proxy: Option<Proxy>,
    gateway: Option<Gateway>,
    trusted: Vec<Network>,
    metrics: Arc<Metrics>,
    allowed_origins: Vec<HeaderValue>,
    shadow: bool,
}

impl App for Front {
    async fn answer(&'static self, request: Request<Receiving>) -> Response {
        let (mut head, mut body) = request.into_parts();
        let client = body.take_client();
        let origin = head.headers.get(ORIGIN).cloned();
        let mut response = match self.prepare(&mut head) {
            Err(failure) => failure.into_response(),
            Ok(layer) => {
                let body = if self.gateway.is_some() {
                    Receiving::default()
                } else {
                    body
                };
                // A function is always ready.
                let mut limited = layer.layer(service_fn(move |request| {
                    free_places_on_hang_up(&request, &client);
                    self.pass_on(request)
                }));
                let Ok(response) = limited.call(Request::from_parts(head, body)).await;
                let mut response = response.map(Body::new);
                if let Some(gateway) = &self.gateway {
                    gateway.trim(&mut response);
                }
                response
            }
        };
        if let Some(origin) = &origin {
            self.show_to_scripts(&mut response, origin);
        }
        if let Some(gateway) = &self.gateway {
            gateway.wrap(&mut response);
        }
        response
    }
}

impl Front {
    pub(super) fn new(
        args: &Args,
        layers: Layers,
        proxy: Option<Proxy>,
        metrics: Arc<Metrics>,
    ) -> Front {
        Front {
            layers,
            proxy,
            gateway: (args.decide).map(|family| Gateway::new(family, args, &metrics)),
            trusted: args.trusted_proxy.clone(),
            metrics,
            allowed_origins: args.allow_origin.clone(),
            shadow: args.shadow,
        }
    }

    /// Makes the head that of the request to decide, and finds the layer for it.
    fn prepare(&self, head: &mut Parts) -> Result<&RateLimitLayer, Failure> {
        match &self.gateway {
            Some(gateway) => gateway.unwrap(head)?,
            None => settle_host(head)?,
        }
        // gRPC needs HTTP/2 or an upstream. Whoever asks without either would take a refusal in
        // gRPC's form, which is a 200, for an admission.
        let is_question = self.proxy.is_none() && head.version != Version::HTTP_2;
        if is_question && head.headers.get(CONTENT_TYPE).is_some_and(is_grpc) {
            head.headers.remove(CONTENT_TYPE);
        }
        let Some((name, by_name)) = &self.layers.by_name else {
            return Ok(&self.layers.by_key);
        };
        // The upstream may go by that header too, so only the proxy's own may reach it.
        let is_trusted = is_from(&self.trusted, head);
        remove_where(&mut head.headers, |found| {
            resembles(found, name) && !(is_trusted && found == name)
        });
        let is_named = head
            .headers
            .get_all(name)
            .iter()
            .any(|account| !account.is_empty());
        Ok(if is_named {
            by_name
        } else {
            &self.layers.by_key
        })
    }

    async fn pass_on(&self, request: Admitted) -> Result<Response, Infallible> {
        let Some(proxy) = &self.proxy else {
            let mut response = match self.gateway {
                Some(_) => Response::default(),
                None => ([(CONTENT_TYPE, "application/json")], r#"{"ok": true}"#).into_response(),
            };
            let admission = request.extensions().get();
            let account = admission.and_then(Admission::account);
            set_account(response.headers_mut(), account.unwrap_or_default());
            set_ticket(response.headers_mut(), admission);
            return Ok(response);
        };
        Ok(proxy.forward(request).await.unwrap_or_else(|failure| {
            match failure.status {
                StatusCode::BAD_GATEWAY => self.metrics.upstream_errors.inc(),
                StatusCode::GATEWAY_TIMEOUT => self.metrics.upstream_timeouts.inc(),
                _ => 0,
            };
            failure.into_response()
        }))
    }

    /// Which origins may read the upstream's answers stays the upstream's business.
    fn show_to_scripts(&self, response: &mut Response, origin: &HeaderValue) {
        let is_ours = response.extensions().get::<Relayed>().is_none();
        let headers = response.headers_mut();
        if !self.shadow {
            // Named limits, other styles and refusals of gRPC-Web add headers to the usual ones.
            let is_usual = |name: &str| {
                HEADER_NAMES
                    .iter()
                    .any(|usual| usual.eq_ignore_ascii_case(name))
            };
            let sent = headers.keys().map(|name| name.as_str());
            let added = sent.filter(|name| {
                name.starts_with("x-ratelimit-") && !is_usual(name)
                    || matches!(
                        *name,
                        "ratelimit" | "ratelimit-policy" | "retry-after-ms" | "x-should-retry"
                    )
                    || name.starts_with("grpc-") && is_ours
            });
            let names = Vec::from_iter(HEADER_NAMES.iter().copied().chain(added)).join(", ");
            let names = HeaderValue::try_from(names).expect("header names are visible ASCII");
            headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, names);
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

/// A client that cancels a stream must be able to begin another, though the upstream is silent.
fn free_places_on_hang_up(request: &Admitted, client: &Client) {
    if request
        .extensions()
        .get()
        .is_some_and(Admission::has_places)
    {
        client.end_on_hang_up();
    }
}

fn is_grpc(content_type: &HeaderValue) -> bool {
    const GRPC: &[u8] = b"application/grpc";
    let start = content_type.as_bytes().get(..GRPC.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(GRPC))
}
