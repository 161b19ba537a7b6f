//! `--decide`: a gateway asks about each request, and is answered 200 only to admit it.

use super::{Args, answer::Failure, metrics::Metrics, stderr::Throttle};
use axum::{body::Body, response::Response};
use clap::ValueEnum;
use http::{HeaderName, Method, StatusCode, request::Parts, uri::PathAndQuery};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use prometheus_client::metrics::counter::Counter;
use ringlimit::Network;
use std::{borrow::Cow, net::SocketAddr};

/// Only one family's headers are read, since a gateway lets a client's copy of the other's through.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Family {
    /// Caddy's forward_auth and Traefik's ForwardAuth
    Forwarded,
    /// nginx's auth_request
    Nginx,
    /// Envoy's HTTP ext_authz
    Envoy,
    /// Envoy's global rate limit filter, over gRPC
    EnvoyRls,
    /// Any program, by POST /decide and POST /settle
    Api,
}

impl Family {
    /// Whether a question names the action, the attributes and the amounts itself.
    pub(super) fn describes_requests(self) -> bool {
        matches!(self, Family::EnvoyRls | Family::Api)
    }
}

/// Those who may ask for a decision.
pub(super) struct Askers {
    trusted: Vec<Network>,
    mistakes: Counter,
    warnings: Throttle,
}

impl Askers {
    pub(super) fn new(args: &Args, metrics: &Metrics) -> Askers {
        Askers {
            trusted: args.trusted_proxy.clone(),
            mistakes: metrics.bad_questions.clone(),
            warnings: Throttle::default(),
        }
    }

    pub(super) fn check(&self, head: &Parts) -> Result<(), Failure> {
        if is_from(&self.trusted, head) {
            return Ok(());
        }
        let message = "only a --trusted-proxy may ask for a decision";
        Err(self.mistake(Failure::new(StatusCode::FORBIDDEN, message)))
    }

    /// Counts it and warns of it, since the asker may not show the answer to anyone.
    pub(super) fn mistake(&self, failure: Failure) -> Failure {
        self.mistakes.inc();
        self.warnings.warn(|| failure.message.clone());
        failure
    }
}

/// Whether the request's peer is in one of the ranges.
pub(super) fn is_from(ranges: &[Network], head: &Parts) -> bool {
    let peer = head.extensions.get().map(SocketAddr::ip);
    peer.is_some_and(|peer| ranges.iter().any(|range| range.contains(peer)))
}

pub(super) struct Gateway {
    family: Family,
    client_header: HeaderName,
    askers: Askers,
    nameless: Throttle,
}

impl Gateway {
    pub(super) fn new(family: Family, args: &Args, metrics: &Metrics) -> Gateway {
        Gateway {
            family,
            client_header: args.client_header.clone(),
            askers: Askers::new(args, metrics),
            nameless: Throttle::once_a_minute(),
        }
    }

    /// Turns the question into the request that it is about.
    pub(super) fn unwrap(&self, head: &mut Parts) -> Result<(), Failure> {
        /// What gateways take in a target, and the `http` crate does not.
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
        self.askers.check(head)?;
        if !head.headers.contains_key(&self.client_header) {
            let header = &self.client_header;
            (self.nameless).warn(|| {
                format!("the gateway sends no {header}, so all its clients share one window")
            });
        }
        let (method_header, target_header) = match self.family {
            Family::Envoy | Family::EnvoyRls | Family::Api => return Ok(()),
            Family::Forwarded => ("X-Forwarded-Method", "X-Forwarded-Uri"),
            Family::Nginx => ("X-Original-Method", "X-Original-URI"),
        };
        let unreadable = |name| Failure::bad_request(format!("{name} cannot be read"));
        let target = self.only_line(head, target_header)?;
        let target = Cow::from(percent_encode(target, ESCAPED));
        // Back ends differ in whether a `#` ends the target, so nothing may hide behind one.
        let is_plain = !target.contains('#') && (target.starts_with('/') || target == "*");
        let target = PathAndQuery::try_from(&*target).ok().filter(|_| is_plain);
        let method = Method::from_bytes(self.only_line(head, method_header)?);
        head.uri = target.ok_or_else(|| unreadable(target_header))?.into();
        head.method = method.map_err(|_| unreadable(method_header))?;
        Ok(())
    }

    /// nginx never reads the body of a decision, and closes a connection that has one.
    pub(super) fn trim(&self, decision: &mut Response) {
        if self.family == Family::Nginx {
            *decision.body_mut() = Body::empty();
        }
    }

    /// nginx turns all but 401 and 403 into a 500, so its recipe gets the true status from a header.
    pub(super) fn wrap(&self, response: &mut Response) {
        let status = response.status();
        if self.family == Family::Nginx && !matches!(status.as_u16(), 200 | 401 | 403) {
            *response.status_mut() = StatusCode::FORBIDDEN;
            (response.headers_mut()).insert("x-ratelimit-status", status.as_u16().into());
        }
    }

    fn only_line<'a>(&self, head: &'a Parts, name: &'static str) -> Result<&'a [u8], Failure> {
        let mut lines = head.headers.get_all(name).into_iter();
        let fault = match (lines.next(), lines.next()) {
            (Some(line), None) if !line.is_empty() => return Ok(line.as_bytes()),
            (_, None) => "is missing; the gateway must set it",
            (_, Some(_)) => "is there twice; the gateway must replace a client's own",
        };
        Err((self.askers).mistake(Failure::bad_request(format!("{name} {fault}"))))
    }
}
