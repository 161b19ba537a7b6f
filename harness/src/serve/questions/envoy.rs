//! `--decide envoy-rls`: Envoy's global rate limit service.

use super::{
    Questions, borrowed,
    grpc::{self, Status},
    health,
};
use crate::{
    envoy::{
        Call,
        messages::{
            DescriptorStatus, Field, OK, OVER_LIMIT, Pair, RateLimit, RateLimitRequest,
            RateLimitResponse, SHOULD_RATE_LIMIT, Seconds, Struct, Text,
        },
    },
    record,
    serve::{
        answer::Failure,
        connection::{App, Receiving},
        given::Given,
        readiness::Readiness,
        stderr::Throttle,
        store::Store,
    },
};
use axum::{
    body::Bytes,
    response::{IntoResponse, Response},
};
use http::{Method, Request, StatusCode, Version, request::Parts};
use ringlimit::{Caller, Limit, http::Answer};
use std::io::Write;

pub(in crate::serve) struct RateLimitService {
    questions: Questions,
    store: Store,
    readiness: Readiness,
    overrides: Throttle,
}

impl App for RateLimitService {
    async fn answer(&'static self, request: Request<Receiving>) -> Response {
        let (head, body) = request.into_parts();
        if head.version != Version::HTTP_2 || head.method != Method::POST {
            let message = "--decide envoy-rls speaks gRPC; give its cluster http2_protocol_options";
            let failure = self.questions.askers.mistake(Failure::bad_request(message));
            return failure.into_response();
        }
        self.route(&head, body).await.unwrap_or_else(grpc::fail)
    }
}

impl RateLimitService {
    pub(in crate::serve) fn new(
        questions: Questions,
        store: Store,
        readiness: Readiness,
    ) -> RateLimitService {
        RateLimitService {
            questions,
            store,
            readiness,
            overrides: Throttle::once_a_minute(),
        }
    }

    /// Anyone may ask for the health, since a kubelet's probe comes from no proxy.
    async fn route(&'static self, head: &Parts, body: Receiving) -> Result<Response, Status> {
        let questions = &self.questions;
        match head.uri.path() {
            SHOULD_RATE_LIMIT => {
                questions.askers.check(head)?;
                let (message, _body) = questions.read_message(body).await?;
                Ok(grpc::reply(self.should_rate_limit(head, &message).await?))
            }
            health::CHECK => {
                let (message, _) = Box::pin(questions.read_message(body)).await?;
                Box::pin(health::check(&self.readiness, message)).await
            }
            health::WATCH => {
                let (message, _) = Box::pin(questions.read_message(body)).await?;
                Ok(health::watch(&self.readiness, message))
            }
            _ => Err(questions
                .unimplemented(format!("the method for rate limits is {SHOULD_RATE_LIMIT}"))),
        }
    }

    async fn should_rate_limit(
        &self,
        head: &Parts,
        message: &RateLimitRequest,
    ) -> Result<Bytes, Failure> {
        let is_counted_by = |name: &str| {
            let policy = self.store.policy();
            let mut parts = policy.limits().iter().flat_map(Limit::keys);
            parts.any(|part| part.as_str() == name)
        };
        let call = Call::read(message, is_counted_by).map_err(|it| self.questions.malformed(it))?;
        if message.descriptors.iter().any(|it| it.limit.is_some()) {
            (self.overrides)
                .warn(|| "a descriptor's limit override is ignored; the policy sets limits".into());
        }
        let descriptors = message.descriptors.len();
        if let Some(ticket) = &call.ticket {
            Box::pin(self.report(ticket, &call)).await?;
            let response = response(OK, DescriptorStatus::default(), descriptors);
            return Ok(grpc::framed(&response));
        }
        let caller = self.caller_of(&call).await;
        let answer = self.questions.decide(head, &call.request, caller);
        write(answer.await, descriptors)
    }

    /// A name that no account can have is an unknown key. An error would let the request pass.
    async fn caller_of(&self, call: &Call<'_>) -> Option<Caller> {
        let record::Caller::Account(account) = &call.request.caller else {
            return None;
        };
        let Ok(mut given) = Given::named(account) else {
            return Some(Caller::unknown());
        };
        given.terms.plan = (call.plan.as_ref()).map(|it| it.trim_ascii().to_ascii_lowercase());
        Some(self.questions.caller(&given).await)
    }

    /// Without an amount it only frees the places, so that the upstream can still settle.
    async fn report(&self, ticket: &str, call: &Call<'_>) -> Result<(), Failure> {
        let desk = &self.questions.layers.desk;
        match &*borrowed(&call.request.details.amounts) {
            [] => desk.free_places(ticket).await,
            amounts => desk.settle(ticket, amounts).await,
        }
    }
}

fn write(answer: Answer, descriptors: usize) -> Result<Bytes, Failure> {
    let refusal = answer.refusal();
    // Envoy admits on the code UNKNOWN, whatever its failure mode.
    if let Some(outage) = refusal.filter(|it| it.status().is_server_error()) {
        return Err(Failure::new(outage.status(), outage.message()));
    }
    let code = refusal.map_or(OK, |_| OVER_LIMIT);
    let mut response = response(code, status_of(&answer), descriptors);
    let mut metadata = Vec::new();
    if let Some(refusal) = refusal {
        let headers = &mut response.response_headers_to_add;
        headers.push(pair("content-type", "application/json"));
        headers.push(pair("cache-control", "no-store"));
        response.raw_body = refusal.to_json().into();
        // Envoy has one status for every refusal, so its recipe gets the true one from here.
        if refusal.status() != StatusCode::TOO_MANY_REQUESTS {
            metadata.push(field("status", refusal.status().as_str().to_owned()));
        }
    }
    if let Some(ticket) = answer.ticket() {
        let ticket = Bytes::from(ticket.to_owned());
        (response.request_headers_to_add).push(pair("x-ratelimit-ticket", ticket.clone()));
        metadata.push(field("ticket", ticket));
    }
    response.dynamic_metadata = (!metadata.is_empty()).then_some(Struct { fields: metadata });
    Ok(grpc::framed_with(&response, |encoded| {
        let mut text = Vec::with_capacity(32);
        answer.for_each_header(|name, value| {
            text.clear();
            write!(text, "{value}").expect("a vector grows");
            RateLimitResponse::append_header(encoded, name.as_bytes(), &text);
        });
    }))
}

/// All descriptors make one request, so they have one status.
fn response(code: i32, status: DescriptorStatus, descriptors: usize) -> RateLimitResponse {
    RateLimitResponse {
        overall_code: code,
        statuses: vec![DescriptorStatus { code, ..status }; descriptors],
        ..RateLimitResponse::default()
    }
}

/// The reported window, for Envoy's own headers.
fn status_of(answer: &Answer) -> DescriptorStatus {
    let narrow = |figure: u64| u32::try_from(figure).unwrap_or(u32::MAX);
    let Some(decision) = answer.decision() else {
        return DescriptorStatus::default();
    };
    let wait = decision.retry_after().or(decision.reset());
    DescriptorStatus {
        code: OK,
        current_limit: decision.limit().map(|limit| RateLimit {
            requests_per_unit: narrow(limit),
        }),
        limit_remaining: decision.remaining().map_or(0, narrow),
        duration_until_reset: wait.map(|seconds| Seconds { seconds }),
    }
}

fn pair(key: &'static str, value: impl Into<Bytes>) -> Pair {
    let (key, value) = (key.into(), value.into());
    Pair { key, value }
}

fn field(key: &'static str, value: impl Into<Bytes>) -> Field {
    let string_value = value.into();
    Field {
        key: key.into(),
        value: Text { string_value },
    }
}
