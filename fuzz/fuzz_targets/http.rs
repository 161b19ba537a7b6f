//! Forwarding headers, paths and parameters, through the public layer.
//!
//! An input is a request: a line with its target, lines with headers, an empty line and a body.
//! Beside the absence of panics, whatever it holds must not hide the address that a trusted proxy
//! appends, nor an action that a plain parser finds, and a body must arrive as it was sent.

#![no_main]

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use libfuzzer_sys::fuzz_target;
use ringlimit::{
    Caller, Limiter, MAX_LIMIT, Policy,
    http::{Admission, Body, RateLimitLayer},
};
use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
};
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, ServiceExt, service_fn};

const CLIENT: &str = "203.0.113.7";

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// Admits every request but a `cancel`.
static LAYER: LazyLock<RateLimitLayer> = LazyLock::new(|| {
    let policy = Policy::builder()
        .ip_limit(MAX_LIMIT)
        .actions([("cancel", 0)]);
    let anyone = |_: ringlimit::http::Call| Caller::named("acme").with_override(Some(MAX_LIMIT));
    RateLimitLayer::new(Limiter::new(policy.build().unwrap()), anyone)
        .trusted_proxies(["10.0.0.0/8".parse().unwrap()])
        .public("/public")
        .parameters(true)
        .max_body(2048)
});

#[derive(Clone)]
struct Input {
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
}

impl Input {
    fn parse(mut rest: &[u8]) -> Input {
        let mut line = || {
            let end = rest.iter().position(|&byte| byte == b'\n')?;
            rest.split_off(..=end).map(|line| &line[..end])
        };
        let uri = line().and_then(|line| line.try_into().ok());
        let mut headers = HeaderMap::new();
        while let Some(line) = line().filter(|line| !line.is_empty()) {
            let mut halves = line.splitn(2, |&byte| byte == b':');
            if let Some(Ok(name)) = halves.next().map(HeaderName::from_bytes)
                && let Some(Ok(value)) = halves.next().map(HeaderValue::from_bytes)
            {
                headers.append(name, value);
            }
        }
        Input {
            uri: uri.unwrap_or_default(),
            headers,
            body: Bytes::copy_from_slice(rest),
        }
    }

    /// What the handler is told, if it is reached.
    fn through(&self, layer: &RateLimitLayer) -> Option<Admission> {
        let mut request = Request::new(Full::new(self.body.clone()));
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        (request.extensions_mut()).insert(SocketAddr::from(([10, 0, 0, 1], 1)));
        let sent = self.body.clone();
        let handler = service_fn(move |request: Request<Body<Full<Bytes>>>| {
            let sent = sent.clone();
            async move {
                let (head, body) = request.into_parts();
                assert_eq!(body.collect().await?.to_bytes(), sent);
                let mut response = Response::new(());
                *response.extensions_mut() = head.extensions;
                Ok::<_, Infallible>(response)
            }
        });
        let Ok(mut response) = RUNTIME.block_on(layer.layer(handler).oneshot(request));
        assert!(!response.status().is_server_error());
        response.extensions_mut().remove()
    }

    fn with_body(&self, content_type: &'static str, body: impl Into<Bytes>) -> Input {
        let headers = [(CONTENT_TYPE, HeaderValue::from_static(content_type))];
        Input {
            uri: Uri::default(),
            headers: headers.into_iter().collect(),
            body: body.into(),
        }
    }
}

fn the_proxy_has_the_last_word(input: &Input, name: &'static str, appended: &str) {
    let layer = (LAYER.clone().shadow(true)).client_header(HeaderName::from_static(name));
    input.through(&layer).expect("shadow mode passes all on");

    let written = input.headers.get(name).map(HeaderValue::as_bytes);
    let line = [written.unwrap_or_default(), appended.as_bytes()].concat();
    let mut input = input.clone();
    (input.headers).append(name, HeaderValue::from_bytes(&line).unwrap());
    let address = input.through(&layer).unwrap().address();
    assert_eq!(address, CLIENT.parse::<IpAddr>().unwrap());
}

fn no_cancel_is_hidden(input: &Input) {
    let followed_by = |more: &str| [&input.body[..], more.as_bytes()].concat();
    let part = "\r\n--B\r\nContent-Disposition: form-data; name=action\r\n\r\ncancel\r\n--B--";
    let form = input.with_body(
        "application/x-www-form-urlencoded",
        followed_by("&action=cancel"),
    );
    let multipart = input.with_body("multipart/form-data; boundary=B", followed_by(part));
    assert!(form.through(&LAYER).is_none() && multipart.through(&LAYER).is_none());

    let json = serde_json::from_slice(&input.body);
    if json.is_ok_and(|json: serde_json::Value| json["action"] == "cancel") {
        let json = input.with_body("application/json", input.body.clone());
        assert!(json.through(&LAYER).is_none());
    }
}

fuzz_target!(|bytes: &[u8]| {
    let input = Input::parse(bytes);
    if input
        .through(&LAYER)
        .is_some_and(|seen| seen.account().is_none())
    {
        let path = input.uri.path();
        assert!(path.starts_with("/public") && !path.split('/').any(|segment| segment == ".."));
    }
    the_proxy_has_the_last_word(&input, "x-forwarded-for", &format!(", {CLIENT}, 10.0.0.2"));
    the_proxy_has_the_last_word(&input, "forwarded", &format!(", for=\"{CLIENT}:1\";by=_a"));
    no_cancel_is_hidden(&input);
});
