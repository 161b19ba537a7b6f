//! In axum, a limit by address on one route, and by user on another.
//!
//! ```text
//! cargo run -p ringlimit --example keyed_axum --features axum
//! curl -i -X POST http://127.0.0.1:3000/login
//! curl -i -H 'X-User: alice' http://127.0.0.1:3000/export
//! ```

mod app;

use std::net::SocketAddr;

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let app = app::app().into_make_service_with_connect_info::<SocketAddr>();
    axum::serve(listener, app).await
}
