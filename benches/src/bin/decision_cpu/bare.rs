//! Servers that read a question, and admit it without a look.

use crate::messages::{DescriptorStatus, OK, RateLimitRequest, RateLimitResponse};
use anyhow::Result;
use axum::{Json, Router, routing::post, serve::ListenerExt};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, convert::Infallible, hint::black_box, net::IpAddr};
use tokio::{net::TcpListener, runtime::Builder};
use tonic::{server::Grpc, transport::Server};
use tonic_prost::ProstCodec;
use tower::service_fn;

#[derive(Deserialize)]
#[allow(dead_code, reason = "they are parsed and not used")]
struct Question {
    ip: Option<IpAddr>,
    account: Option<String>,
    method: Option<String>,
    path: Option<String>,
    attributes: Option<BTreeMap<String, String>>,
    amounts: Option<BTreeMap<String, u64>>,
}

#[derive(Serialize)]
struct Answer {
    status: u16,
}

pub fn serve(name: &str, address: &str) -> Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    match name {
        "axum" => runtime.block_on(serve_axum(address)),
        _ => runtime.block_on(serve_tonic(address)),
    }
}

async fn serve_axum(address: &str) -> Result<()> {
    let decide = async |Json(question): Json<Question>| {
        black_box(question);
        Json(Answer { status: 200 })
    };
    let listener = TcpListener::bind(address).await?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, Router::new().route("/decide", post(decide))).await?)
}

/// As tonic's generated server does it, less its routing.
async fn serve_tonic(address: &str) -> Result<()> {
    let admit = service_fn(async |call: tonic::Request<RateLimitRequest>| {
        let status = DescriptorStatus {
            code: OK,
            ..DescriptorStatus::default()
        };
        Ok::<_, tonic::Status>(tonic::Response::new(RateLimitResponse {
            overall_code: OK,
            statuses: vec![status; call.get_ref().descriptors.len()],
            ..RateLimitResponse::default()
        }))
    });
    let service = service_fn(
        move |request: http::Request<tonic::body::Body>| async move {
            Ok::<_, Infallible>(Grpc::new(ProstCodec::default()).unary(admit, request).await)
        },
    );
    Ok(Server::builder().serve(address.parse()?, service).await?)
}
