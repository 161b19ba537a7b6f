use axum::{
    Router,
    routing::{get, post},
};
use ringlimit::{Quota, http::KeyedLayer};

pub fn app() -> Router {
    // Five tries at once for each address, and then one a minute.
    let by_address = KeyedLayer::per_ip(Quota::per_minute(1).burst(5));
    // Whatever signs users in sets this header. A request without it counts by its address.
    let by_user = KeyedLayer::per_header(Quota::per_hour(3), "x-user");
    Router::new()
        .route("/login", post(async || "welcome\n").layer(by_address))
        .route("/export", get(async || "your data\n").layer(by_user))
}
