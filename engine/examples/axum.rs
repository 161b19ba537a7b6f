//! An axum API behind the layer.
//!
//! ```text
//! cargo run -p ringlimit --example axum --features axum
//! curl -i -H 'Authorization: Bearer demo' http://127.0.0.1:3000/orders
//! curl -i -H 'Authorization: Bearer demo' -X DELETE http://127.0.0.1:3000/orders/7
//! ```

use axum::{
    Extension, Router,
    routing::{delete, get},
};
use ringlimit::{
    Limiter,
    http::{Admission, RateLimitLayer},
};
use std::{collections::HashMap, error::Error, net::SocketAddr};

async fn orders(Extension(admission): Extension<Admission>) -> String {
    format!("orders of {}\n", admission.account().unwrap_or_default())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let limiter = Limiter::default();
    let acme = limiter.account("acme");
    acme.record_delivery("12.50".parse()?)?;
    let keys = HashMap::from([("demo", acme)]);

    let limit = RateLimitLayer::new(limiter, move |call| keys.get(call.key()?).cloned())
        .action(|call| (call.head().method == "DELETE").then_some("cancel"))
        .public("/health");
    let app = Router::new()
        .route("/health", get(async || "ok\n"))
        .route("/orders", get(orders))
        .route("/orders/{id}", delete(async || "cancelled\n"))
        .layer(limit);

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    Ok(axum::serve(listener, app).await?)
}
