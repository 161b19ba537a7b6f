//! A paid API with a bucket, a monthly quota of tokens, a limit on streams, a login limit and plans.
//!
//! ```text
//! cargo run -p ringlimit --example paid_api --features axum,toml
//! curl -i -H 'Authorization: Bearer key-1' -d 'three short words' http://127.0.0.1:3000/chat
//! curl -i -d 'username=alice&password=wrong' http://127.0.0.1:3000/login
//! ```
//!
//! It keeps its quotas in `paid_api.windows`. With `--bare` it has no limiter, for use behind
//! `ringlimit serve --policy policy.toml --upstream http://127.0.0.1:3000`.

mod api;

use ringlimit::Limiter;
use std::{env, error::Error, net::SocketAddr, path::Path, time::Duration};
use tokio::{net::TcpListener, signal::ctrl_c, time::sleep};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = env::args().skip(1).find(|argument| argument != "--bare");
    let listener = TcpListener::bind(address.unwrap_or("127.0.0.1:3000".into())).await?;
    println!("listening on http://{}", listener.local_addr()?);
    if env::args().any(|argument| argument == "--bare") {
        return Ok(axum::serve(listener, api::routes()).await?);
    }

    let windows = Path::new("paid_api.windows");
    let (app, limiter) = api::limited(Limiter::builder(), windows)?;
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    let server = axum::serve(listener, app).with_graceful_shutdown(async { _ = ctrl_c().await });
    let server = tokio::spawn(server.into_future());

    // Each second in case of a crash, and once more after the last request.
    while !server.is_finished() {
        api::save(&limiter, windows)?;
        sleep(Duration::from_secs(1)).await;
    }
    api::save(&limiter, windows)?;
    Ok(server.await??)
}
