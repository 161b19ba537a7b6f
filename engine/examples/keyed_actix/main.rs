//! In actix-web, a limit by address on one route, and by user on another.
//!
//! ```text
//! cargo run -p ringlimit --example keyed_actix --features actix
//! curl -i -X POST http://127.0.0.1:3000/login
//! curl -i -H 'X-User: alice' http://127.0.0.1:3000/export
//! ```

mod app;

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = std::net::TcpListener::bind(address)?;
    println!("listening on http://{}", listener.local_addr()?);
    app::server(listener)?.await
}
