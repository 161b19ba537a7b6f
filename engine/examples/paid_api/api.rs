//! The API's routes, and the limiter around them.

use axum::{
    Router,
    body::Body,
    http::StatusCode,
    response::IntoResponse,
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use ringlimit::{Limiter, LimiterBuilder, Policy, SavedWindows, http::RateLimitLayer};
use serde_json::json;
use std::{
    collections::HashMap, convert::Infallible, error::Error, fs, io, path::Path, time::Duration,
};
use tokio::time::sleep;

pub const POLICY: &str = include_str!("policy.toml");
/// In place of a billing database: each key with its account and plan.
pub const CUSTOMERS: [(&str, &str, &str); 2] =
    [("key-1", "acme", "starter"), ("key-2", "globex", "pro")];

/// They know nothing of limits, but say what each request really used.
pub fn routes() -> Router {
    Router::new()
        .route("/models", get(async || "small, large\n"))
        .route("/chat", post(chat))
        .route("/login", post(login))
}

/// Streams an event for each word, and charges a token for each letter.
async fn chat(prompt: String) -> impl IntoResponse {
    let words = prompt.split_whitespace().map(str::to_uppercase);
    let tokens: usize = words.clone().map(|word| word.chars().count()).sum();
    let mut events = Vec::from_iter(words.map(|word| json!({ "text": word })));
    events.push(json!({ "usage": { "tokens": tokens } }));
    let slowly = stream::iter(events).then(async |event| {
        sleep(Duration::from_millis(20)).await;
        Ok::<_, Infallible>(format!("data: {event}\n\n"))
    });
    (
        [("Content-Type", "text/event-stream")],
        Body::from_stream(slowly),
    )
}

async fn login(form: String) -> impl IntoResponse {
    let (status, failures) = match form.split('&').any(|field| field == "password=demo") {
        true => (StatusCode::OK, "failures=0"),
        false => (StatusCode::FORBIDDEN, "failures=1"),
    };
    (status, [("X-RateLimit-Settle", failures)])
}

/// The routes behind a limiter that goes on from the windows in this file, if there is one.
pub fn limited(
    builder: LimiterBuilder,
    windows: &Path,
) -> Result<(Router, Limiter), Box<dyn Error>> {
    let mut builder = builder.policy(Policy::from_toml(POLICY)?);
    if windows.exists() {
        builder = builder.restore(SavedWindows::from_bytes(fs::read(windows)?)?);
    }
    let limiter = builder.build()?;

    let mut keys = HashMap::new();
    for (key, name, plan) in CUSTOMERS {
        let account = limiter.account(name);
        account.set_plan(Some(plan))?;
        keys.insert(key, account);
    }
    let limit = RateLimitLayer::new(limiter.clone(), move |call| keys.get(call.key()?).cloned());
    limit.check(&limiter.policy())?;
    Ok((routes().layer(limit), limiter))
}

/// Through another file, so that a crash never leaves half of one.
pub fn save(limiter: &Limiter, windows: &Path) -> io::Result<()> {
    let unfinished = windows.with_extension("new");
    fs::write(&unfinished, limiter.save_windows())?;
    fs::rename(unfinished, windows)
}
