//! `--decide`: a gateway asks about each request, and is answered 200 only to admit it.

use super::{answer::Failure, stderr::Throttle};
use axum::{body::Body, response::Response};
use clap::ValueEnum;
use http::{HeaderName, Method, StatusCode, request::Parts, uri::PathAndQuery};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use std::borrow::Cow;

/// Only one family's headers are read, since a gateway lets a client's copy of the other's through.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Family {
    /// Caddy's forward_auth and Traefik's ForwardAuth
    Forwarded,
    /// nginx's auth_request
    Nginx,
    /// Envoy's HTTP ext_authz
    Envoy,
}

pub(super) struct Gateway {
    family: Family,
    client_header: HeaderName,
    mistakes: Throttle,
    nameless: Throttle,
}

impl Gateway {
    pub(super) fn new(family: Family, client_header: HeaderName) -> Gateway {
        Gateway {
            family,
            client_header,
            mistakes: Throttle::default(),
            nameless: Throttle::once_a_minute(),
        }
    }

    /// Turns the question into the request that it is about.
    pub(super) fn unwrap(&self, head: &mut Parts, is_trusted: bool) -> Result<(), Failure> {
        /// What gateways take in a target, and the `http` crate does not.
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
        if !is_trusted {
            let message = "only a --trusted-proxy may ask for a decision";
            return Err(self.mistake(StatusCode::FORBIDDEN, message.into()));
        }
        if !head.headers.contains_key(&self.client_header) {
            let header = &self.client_header;
            (self.nameless).warn(|| {
                format!("the gateway sends no {header}, so all its clients share one window")
            });
        }
        let (method_header, target_header) = match self.family {
            Family::Envoy => return Ok(()),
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
        Err(self.mistake(StatusCode::BAD_REQUEST, format!("{name} {fault}")))
    }

    /// The gateway may not show the answer to anyone.
    fn mistake(&self, status: StatusCode, message: String) -> Failure {
        self.mistakes.warn(|| message.clone());
        Failure::new(status, message)
    }
}
