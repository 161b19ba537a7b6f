//! `grpc.health.v1`, which says what `/healthz` does.

use super::grpc::{self, Status};
use crate::serve::{answer::Failure, readiness::Readiness};
use axum::response::Response;
use futures_util::stream;
use http::StatusCode;
use prost::Message;
use std::time::Duration;

pub(super) const CHECK: &str = "/grpc.health.v1.Health/Check";
pub(super) const WATCH: &str = "/grpc.health.v1.Health/Watch";

/// The whole server, its one service, and the name that Envoy's own service is probed by.
const SERVICES: [&str; 3] = [
    "",
    "envoy.service.ratelimit.v3.RateLimitService",
    "ratelimit",
];
const SERVING: i32 = 1;
const NOT_SERVING: i32 = 2;
const SERVICE_UNKNOWN: i32 = 3;
const WATCH_PAUSE: Duration = Duration::from_secs(1);

#[derive(Message)]
pub(super) struct HealthCheckRequest {
    #[prost(string, tag = 1)]
    service: String,
}

#[derive(Message)]
struct HealthCheckResponse {
    #[prost(int32, tag = 1)]
    status: i32,
}

pub(super) async fn check(
    readiness: &Readiness,
    request: HealthCheckRequest,
) -> Result<Response, Status> {
    match status_of(readiness, SERVICES.contains(&&*request.service)).await {
        SERVICE_UNKNOWN => Err(Failure::new(StatusCode::NOT_FOUND, "unknown service").into()),
        status => Ok(grpc::reply(grpc::framed(&HealthCheckResponse { status }))),
    }
}

/// Sends the status, and again whenever it changes. It ends when the server begins to stop.
pub(super) fn watch(readiness: &'static Readiness, request: HealthCheckRequest) -> Response {
    let is_known = SERVICES.contains(&&*request.service);
    grpc::reply_with_each(stream::unfold(None, move |sent| async move {
        loop {
            let is_draining = readiness.is_draining();
            let status = status_of(readiness, is_known).await;
            if sent != Some(status) {
                return Some((grpc::framed(&HealthCheckResponse { status }), Some(status)));
            } else if is_draining {
                return None;
            }
            tokio::time::sleep(WATCH_PAUSE).await;
        }
    }))
}

async fn status_of(readiness: &Readiness, is_known: bool) -> i32 {
    match is_known {
        false => SERVICE_UNKNOWN,
        true if readiness.check().await.fault.is_none() => SERVING,
        true => NOT_SERVING,
    }
}
