//! Asks a server a fixed number of questions, and checks that it admits each.

use crate::messages::{
    Descriptor, OK, Pair, RateLimitRequest, RateLimitResponse, SHOULD_RATE_LIMIT,
};
use anyhow::{Result, ensure};
use axum::body::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use serde_json::json;
use tokio::{net::TcpStream, runtime::Builder, task::JoinSet};

const CLIENTS: usize = 1000;
const AT_ONCE: usize = 32;
const EACH: usize = 400;
/// Envoy has one connection for each of its threads.
const GRPC_CONNECTIONS: usize = 4;

#[derive(Clone, Copy)]
pub enum Protocol {
    Json,
    Grpc,
}

/// Tells how many were asked.
pub fn run(address: &str, protocol: Protocol, with_amount: bool) -> Result<usize> {
    let bodies = Vec::from_iter((0..CLIENTS).map(|it| body(it, protocol, with_amount)));
    let lane = |number: usize| {
        let turns = (0..EACH).map(|turn| bodies[(number * EACH + turn) % CLIENTS].clone());
        Vec::from_iter(turns)
    };
    let runtime = Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let (mut lanes, mut shared) = (JoinSet::new(), Vec::new());
        for number in 0..AT_ONCE {
            match protocol {
                Protocol::Json => {
                    lanes.spawn(ask_in_json(connect(address).await?, lane(number)));
                }
                Protocol::Grpc => {
                    if number < GRPC_CONNECTIONS {
                        let opening =
                            http2::handshake(TokioExecutor::new(), connect(address).await?);
                        let (sender, connection) = opening.await?;
                        tokio::spawn(connection);
                        shared.push(sender);
                    }
                    let sender = shared[number % GRPC_CONNECTIONS].clone();
                    lanes.spawn(ask_in_grpc(sender, lane(number)));
                }
            }
        }
        lanes.join_all().await.into_iter().collect::<Result<()>>()?;
        Ok(AT_ONCE * EACH)
    })
}

async fn connect(address: &str) -> Result<TokioIo<TcpStream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(TokioIo::new(stream))
}

async fn ask_in_json(stream: TokioIo<TcpStream>, bodies: Vec<Bytes>) -> Result<()> {
    let (mut sender, connection) = http1::handshake(stream).await?;
    tokio::spawn(connection);
    for body in bodies {
        let request = Request::post("/decide").header("host", "ringlimit");
        let request = request.header("content-type", "application/json");
        sender.ready().await?;
        let answer = read(sender.send_request(request.body(Full::new(body))?).await?).await?;
        ensure!(answer.starts_with(br#"{"status":200"#), "{answer:?}");
    }
    Ok(())
}

async fn ask_in_grpc(
    mut sender: http2::SendRequest<Full<Bytes>>,
    bodies: Vec<Bytes>,
) -> Result<()> {
    let target: http::Uri = format!("http://ringlimit{SHOULD_RATE_LIMIT}").parse()?;
    for body in bodies {
        let request = Request::post(target.clone()).header("te", "trailers");
        let request = request.header("content-type", "application/grpc");
        let answer = read(sender.send_request(request.body(Full::new(body))?).await?).await?;
        let answer = RateLimitResponse::decode(answer.get(5..).unwrap_or_default())?;
        ensure!(answer.overall_code == OK, "{answer:?}");
    }
    Ok(())
}

async fn read(answer: Response<Incoming>) -> Result<Bytes> {
    Ok(answer.collect().await?.to_bytes())
}

/// It meets the IP layer, a route, its account and a limit by an attribute.
fn body(client: usize, protocol: Protocol, with_amount: bool) -> Bytes {
    let ip = format!("10.0.{}.{}", client / 256, client % 256);
    let (account, tenant) = (
        format!("account-{client}"),
        format!("tenant-{}", client % 50),
    );
    let path = format!("/orders/{client}");
    if let Protocol::Json = protocol {
        let mut question = json!({
            "ip": ip, "account": account, "method": "GET", "path": path,
            "attributes": {"tenant": tenant},
        });
        if with_amount {
            question["amounts"] = json!({"tokens": 4000});
        }
        return question.to_string().into();
    }
    let entries = [
        ("remote_address", ip),
        ("account", account),
        ("method", "GET".into()),
        ("path", path),
        ("tenant", tenant),
    ];
    let amount = with_amount.then(|| ("amount", "tokens".into()));
    let descriptor = |(key, value): (&'static str, String)| Descriptor {
        entries: vec![Pair {
            key: key.into(),
            value: value.into(),
        }],
        hits_addend: (key == "amount").then_some(4000),
        ..Descriptor::default()
    };
    let message = RateLimitRequest {
        domain: "api".into(),
        descriptors: entries.into_iter().chain(amount).map(descriptor).collect(),
        hits_addend: 0,
    };
    let length = (message.encoded_len() as u32).to_be_bytes();
    [&[0][..], &length, &message.encode_to_vec()]
        .concat()
        .into()
}
