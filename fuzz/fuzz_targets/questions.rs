//! What `--decide api` and `--decide envoy-rls` are sent. No input panics, what is read as a
//! request can be decided, and no text but a ticket's own settles it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use prost::Message;
use ringlimit::{
    Caller, Limiter, Policy, Request,
    http::{Question, RateLimitLayer, Settled, Tickets},
};
use ringlimit_harness::{
    envoy::{Call, messages::RateLimitRequest},
    record,
    replay::input::trace::{parse_request, parse_settlement},
};
use std::{borrow::Cow, sync::LazyLock};
use tokio::runtime::{Builder, Runtime};

const POLICY: &str = r#"
routes = [{ path = "/{tenant}/*", amounts = { tokens = 40 } }]
limits = [
    { name = "tenant", limit = 9, per = "1s", burst = 9, by = ["tenant"], headers = true },
    { name = "tokens", limit = 1000, per = "1s", by = [], counts = "tokens" },
    { name = "streams", limit = 1, in_flight = true, max_hold = "1h", by = [] },
]
"#;

static RIG: LazyLock<(Runtime, RateLimitLayer, Tickets)> = LazyLock::new(|| {
    let limiter = Limiter::new(Policy::from_toml(POLICY).unwrap());
    let tickets = Tickets::new(limiter.clone(), 0, 1 << 20).unwrap();
    let layer = RateLimitLayer::ip_only(limiter).tickets(tickets.clone());
    let runtime = Builder::new_current_thread().enable_time().build();
    (runtime.unwrap(), layer, tickets)
});

async fn decide(record: &record::Request<Cow<'_, str>>, noise: &str) {
    let ((_, layer, tickets), details) = (&*RIG, &record.details);
    let attributes = Vec::from_iter(details.attributes.iter().map(|it| (&*it.0, &*it.1)));
    let amounts = Vec::from_iter(details.amounts.iter().map(|it| (&*it.0, it.1)));
    let request = Request::new()
        .address(record.ip)
        .action(record.action.as_deref())
        .cost(record.cost)
        .method(details.method.as_deref().unwrap_or("GET"))
        .path(details.path.as_deref())
        .attributes(&attributes)
        .amounts(&amounts);
    let (asking, ()) = http::Request::new(()).into_parts();
    let answer = (layer.ask(&asking, Question::new(request, Caller::anonymous()))).await;
    // Each earlier ticket was settled, so the one place is free.
    let denied_by = answer.refusal().and_then(|it| it.denied_by_name());
    assert_ne!(denied_by, Some("streams"));
    assert_eq!(answer.ticket().is_some(), answer.status() == 200);
    if let Some(ticket) = answer.ticket() {
        let changed = format!("{}{noise}", &ticket[..noise.len() % ticket.len()]);
        if changed.trim_ascii() != ticket {
            assert_eq!(tickets.settle(&changed, &[]).await, Settled::Unknown);
        }
        let settled = tickets.settle(ticket, &[("tokens", 0)]).await;
        assert!(matches!(settled, Settled::Now { .. }));
        assert_eq!(tickets.settle(ticket, &amounts).await, Settled::Before);
    }
}

fuzz_target!(|bytes: &[u8]| {
    let (runtime, _, tickets) = &*RIG;
    let text = String::from_utf8_lossy(bytes);
    runtime.block_on(async {
        assert_eq!(tickets.settle(&text, &[]).await, Settled::Unknown);
        drop(parse_settlement(&text, "ticket"));
        if let Ok((record, _)) = parse_request(&text, &["plan"]) {
            decide(&record, &text).await;
        }
        if let Ok(message) = RateLimitRequest::decode(bytes)
            && let Ok(call) = Call::read(&message, |name| name == "tenant")
        {
            assert!((1..=record::MAX_COST).contains(&call.request.cost));
            decide(&call.request, &text).await;
        }
    });
});
