//! `--decide envoy-rls`, called as Envoy would call it.

use super::tickets::used;
use crate::{
    redis::servers::Redis,
    support::{Host, Http2, Server, echo, get},
};
use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use prost::Message;
use ringlimit_harness::envoy::messages::{
    Descriptor, OK, OVER_LIMIT, Pair, RateLimitRequest, RateLimitResponse, SHOULD_RATE_LIMIT,
};

const RLS: [&str; 4] = ["--decide", "envoy-rls", "--trusted-proxy", "127.0.0.1"];
const CHECK: &str = "/grpc.health.v1.Health/Check";
const POLICY: &str = r#"
ip = { limit = 2 }
actions = { cancel = 1 }
plans = { pro = { rpm = 600 } }
routes = [{ methods = ["DELETE"], path = "/orders/{id}", action = "cancel" }]
limits = [
    { name = "tenant", limit = 1, per = "15m", by = ["tenant"] },
    { name = "tokens", limit = 100, per = "1h", by = ["account"], counts = "tokens" },
    { name = "streams", limit = 1, in_flight = true, max_hold = "1h", by = ["account"], actions = ["chat"] },
]
"#;

struct Client {
    server: Server,
    connection: Http2,
    host: Host,
}

/// The `grpc-status` and the `grpc-message` of a call that failed.
type Status = (u32, String);

impl Client {
    fn of(server: Server) -> Client {
        let host = Host::of(echo());
        let connection = Http2::open(host.runtime.handle(), server.at);
        Client {
            server,
            connection,
            host,
        }
    }

    fn start() -> Client {
        Client::of(Server::with_policy(POLICY, &RLS).with_account())
    }

    fn open(&mut self, method: &str, body: Vec<u8>) -> http::Response<hyper::body::Incoming> {
        let request = Http2::request("POST", method).header("content-type", "application/grpc");
        let answer = self.connection.start(request, Body::from(body));
        self.host.runtime.block_on(answer).unwrap().unwrap()
    }

    fn send(&mut self, method: &str, body: Vec<u8>) -> Result<Bytes, Status> {
        let (head, body) = self.open(method, body).into_parts();
        assert_eq!(head.headers["content-type"], "application/grpc");
        if let Some(code) = head.headers.get("grpc-status") {
            let message = head.headers["grpc-message"].to_str().unwrap();
            return Err((code.to_str().unwrap().parse().unwrap(), message.into()));
        }
        let body = self.host.runtime.block_on(body.collect()).unwrap();
        assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
        Ok(body.to_bytes().slice(5..))
    }

    fn call(&mut self, descriptors: &[Descriptor], hits: u32) -> Result<RateLimitResponse, Status> {
        let request = RateLimitRequest {
            domain: "api".into(),
            descriptors: descriptors.into(),
            hits_addend: hits,
        };
        let answer = self.send(SHOULD_RATE_LIMIT, framed(&request.encode_to_vec()))?;
        let answer = RateLimitResponse::decode(answer).unwrap();
        let codes = Vec::from_iter(answer.statuses.iter().map(|status| status.code));
        assert_eq!(codes, vec![answer.overall_code; descriptors.len()]);
        Ok(answer)
    }

    /// One of the answer's headers for the client, or `-`.
    fn header(&mut self, descriptors: &[Descriptor], name: &str) -> String {
        header(&self.call(descriptors, 0).unwrap(), name)
    }
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

fn header(answer: &RateLimitResponse, name: &str) -> String {
    let mut headers = answer.response_headers_to_add.iter();
    let found = headers.find(|it| it.key.eq_ignore_ascii_case(name.as_bytes()));
    found.map_or("-".into(), |it| String::from_utf8_lossy(&it.value).into())
}

/// Entries such as `account=acme plan=pro`.
fn descriptor(entries: &str) -> Descriptor {
    let entry = |text: &str| {
        let (key, value) = text.split_once('=').unwrap();
        let (key, value) = (key.to_owned().into(), value.to_owned().into());
        Pair { key, value }
    };
    Descriptor {
        entries: entries.split_whitespace().map(entry).collect(),
        ..Descriptor::default()
    }
}

fn with_hits(entries: &str, hits: u64) -> Descriptor {
    Descriptor {
        hits_addend: Some(hits),
        ..descriptor(entries)
    }
}

#[test]
fn the_entries_of_all_descriptors_make_one_request_that_is_charged_all_or_nothing() {
    let mut client = Client::start();
    let call = ["account=acme generic_key=a", "tenant=blue generic_key=b"].map(descriptor);
    let admitted = client.call(&call, 0).unwrap();
    assert_eq!((admitted.overall_code, admitted.raw_body.len()), (OK, 0));
    assert_eq!(header(&admitted, "X-RateLimit-Remaining"), "119");
    assert_eq!(admitted.statuses[0].limit_remaining, 119);
    assert_eq!(admitted.dynamic_metadata, None);

    let refused = client.call(&call, 0).unwrap();
    assert_eq!(refused.overall_code, OVER_LIMIT);
    assert_eq!(header(&refused, "Content-Type"), "application/json");
    let body: serde_json::Value = serde_json::from_slice(&refused.raw_body).unwrap();
    assert_eq!(body["denied_by"], "tenant");
    let wait = refused.statuses[1].duration_until_reset.unwrap().seconds;
    assert_eq!(header(&refused, "Retry-After"), wait.to_string());
    assert_eq!(client.server.status_of("acme")["remaining"], 119);

    let costly = client.call(&[descriptor("account=acme")], 9).unwrap();
    assert_eq!(header(&costly, "X-RateLimit-Remaining"), "110");
    for (entries, name, values) in [
        (with_hits("account=acme", 5), "Remaining", &["105"][..]),
        (descriptor("account=b plan=Pro"), "Limit", &["600"]),
        (descriptor("account= tenant="), "Limit", &["-"]),
        (
            descriptor("remote_address=203.0.113.7"),
            "DeniedBy",
            &["-", "-", "ip"],
        ),
        (
            descriptor("account=c method=DELETE path=/orders/7?a"),
            "DeniedBy",
            &["-", "action"],
        ),
        (
            descriptor("account=c action=cancel"),
            "DeniedBy",
            &["action"],
        ),
    ] {
        for value in values {
            let found = client.header(
                std::slice::from_ref(&entries),
                &format!("X-RateLimit-{name}"),
            );
            assert_eq!(found, *value, "{entries:?}");
        }
    }
}

#[test]
fn a_report_with_the_ticket_is_charged_whether_or_not_it_fits() {
    let mut client = Client::start();
    let chat = [
        descriptor("account=acme action=chat"),
        with_hits("amount=tokens", 0),
    ];
    let admitted = client.call(&chat, 0).unwrap();
    let ticket = &admitted.dynamic_metadata.unwrap().fields[0]
        .value
        .string_value;
    assert_eq!(admitted.request_headers_to_add[0].value, ticket);
    assert!(!format!("{:?}", admitted.response_headers_to_add).contains("icket"));
    let ticket = format!("ticket={}", String::from_utf8_lossy(ticket));
    assert_eq!(client.call(&chat, 0).unwrap().dynamic_metadata, None);

    let usage = |client: &Client| ["tokens", "streams"].map(|name| used(&client.server, name));
    assert_eq!(usage(&client), [1, 1]);
    assert_eq!(
        client.call(&[descriptor(&ticket)], 0).unwrap().overall_code,
        OK
    );
    assert_eq!(usage(&client), [1, 0]);
    let report = [with_hits(&format!("{ticket} amount=tokens"), 5000)];
    assert_eq!(client.call(&report, 0).unwrap().overall_code, OK);
    assert_eq!(client.call(&report, 0).unwrap_err().0, 6);
    assert_eq!(
        client
            .call(&[descriptor("ticket=forged")], 0)
            .unwrap_err()
            .0,
        5
    );
    assert_eq!(usage(&client), [5000, 0]);
    assert_eq!(client.header(&chat, "X-RateLimit-DeniedBy"), "tokens");
}

/// Unless it is told otherwise, Envoy admits a request whose call fails.
#[test]
fn nothing_that_a_client_puts_in_a_header_makes_the_call_fail() {
    let mut client = Client::start();
    let mut binary = descriptor("tenant=x");
    binary.entries[0].value = b"\xff\0"[..].into();
    let long = descriptor(&format!("tenant={0} path=/{0}", "a".repeat(61_440)));
    for call in [[binary], [long]] {
        let denied_by = [(); 2].map(|()| client.header(&call, "X-RateLimit-DeniedBy"));
        assert_eq!(denied_by, ["-", "tenant"]);
    }
    let nameless = descriptor(&format!("account={}", "a".repeat(2000)));
    let refused = client.call(&[nameless], 0).unwrap();
    assert_eq!(refused.overall_code, OVER_LIMIT);
    assert_eq!(
        refused.dynamic_metadata.unwrap().fields[0]
            .value
            .string_value,
        "401"
    );
}

#[test]
fn a_malformed_call_names_its_field_and_charges_nothing() {
    let mut client = Client::start();
    let refund = Descriptor {
        is_negative_hits: true,
        ..with_hits("amount=tokens", 5)
    };
    for (second, code, named) in [
        (descriptor(""), 3, "no entries"),
        (descriptor("=x"), 3, "key is empty"),
        (descriptor("amount="), 3, "amount"),
        (descriptor("account=b"), 3, "\"account\" has two"),
        (descriptor("tenant=a tenant=b"), 3, "\"tenant\" has two"),
        (descriptor("remote_address=é"), 3, "remote_address"),
        (descriptor(&"a=b ".repeat(256)), 3, "256 entries"),
        (refund, 3, "is_negative_hits"),
        (
            descriptor(&format!("path={}", "/".repeat(1 << 18))),
            8,
            "bytes",
        ),
    ] {
        let failed = client.call(&[descriptor("account=acme"), second], 0);
        let (found, message) = failed.unwrap_err();
        assert!(
            found == code && message.contains(named),
            "{found} {message}"
        );
    }
    assert!(client.call(&[], 0).unwrap_err().1.contains("descriptors"));
    for (body, code) in [
        (vec![], 3),
        (framed(&[0x12, 9]), 3),
        ([framed(&[]), framed(&[])].concat(), 3),
        (vec![1, 0, 0, 0, 0], 12),
    ] {
        assert_eq!(client.send(SHOULD_RATE_LIMIT, body).unwrap_err().0, code);
    }
    assert_eq!(client.send("/a.B/C", framed(&[])).unwrap_err().0, 12);
    assert!(get("/").to(client.server.at).text.contains("speaks gRPC"));
    assert_eq!(client.server.metric("bad_questions_total"), 16);
    assert_eq!(client.server.status_of("acme")["remaining"], 120);
}

#[test]
fn anyone_may_ask_for_the_health_and_only_a_trusted_peer_for_a_decision() {
    let flags = ["--decide", "envoy-rls", "--trusted-proxy", "10.0.0.1"];
    let mut client = Client::of(Server::start(&flags));
    assert_eq!(client.call(&[descriptor("a=b")], 0).unwrap_err().0, 7);
    let of = |service: &str| framed(&service.to_owned().encode_to_vec());
    for service in [
        "",
        "ratelimit",
        "envoy.service.ratelimit.v3.RateLimitService",
    ] {
        assert_eq!(client.send(CHECK, of(service)).unwrap(), [8, 1][..]);
    }
    assert_eq!(client.send(CHECK, of("other")).unwrap_err().0, 5);
}

#[cfg(unix)]
#[test]
fn a_watch_of_the_health_hears_of_a_stop_and_does_not_hold_it_up() {
    let mut client = Client::start();
    let mut watch = client.open("/grpc.health.v1.Health/Watch", framed(&[]));
    let first = client.host.runtime.block_on(watch.frame()).unwrap();
    assert_eq!(first.unwrap().into_data().unwrap(), framed(&[8, 1]));
    client.server.stop();
    let rest = client.host.runtime.block_on(watch.collect()).unwrap();
    assert_eq!(rest.to_bytes(), framed(&[8, 2]));
    assert!(!client.server.log().contains("cut off"));
}

#[test]
#[ignore = "needs redis-server"]
fn an_outage_of_redis_is_an_error_and_fails_the_health() {
    let mut redis = Redis::single();
    let url = redis.url();
    let flags = [&RLS[..], &["--redis", &url]].concat();
    let mut client = Client::of(Server::with_policy(POLICY, &flags));
    redis.stop();
    assert_eq!(
        client.call(&[descriptor("account=a")], 0).unwrap_err().0,
        14
    );
    assert_eq!(client.send(CHECK, framed(&[])).unwrap(), [8, 2][..]);
}

#[test]
fn a_blocked_address_is_refused_and_what_support_wrote_comes_before_a_descriptors_plan() {
    let policy =
        "ip.blocked = ['203.0.113.0/24']\nplans = { pro = { rpm = 600 }, max = { rpm = 900 } }";
    let mut client = Client::of(Server::with_policy(policy, &RLS));
    let blocked = [descriptor("account=acme remote_address=203.0.113.7")];
    let blocked = client.call(&blocked, 0).unwrap();
    assert_eq!(blocked.overall_code, OVER_LIMIT);
    assert_eq!(
        client.server.metric(r#"requests_total{outcome="blocked"}"#),
        1
    );

    for (written, limit) in [("null", 600), (r#""max""#, 900)] {
        let body = format!(r#"{{"plan": {written}}}"#);
        client.server.manage("PUT", "/accounts/acme/plan", &body);
        let seen = client.header(&[descriptor("account=acme plan=pro")], "X-RateLimit-Limit");
        assert_eq!(seen, limit.to_string());
        assert_eq!(
            client.server.status_of("acme")["requests_per_minute"],
            limit
        );
    }
    assert_eq!(client.server.status_of("acme")["remaining"], 898);
}
