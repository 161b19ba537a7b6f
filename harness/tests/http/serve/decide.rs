//! `--decide`, asked as a gateway would ask.

use crate::support::{Host, Http2, Request, Server, echo, get, post};
use serde_json::json;

const POLICY: &str = "[ip]\nlimit = 50\n[actions]\ncancel = 1";
const FAMILIES: [(&str, &str, &str); 2] = [
    ("forwarded", "X-Forwarded-Method", "X-Forwarded-Uri"),
    ("nginx", "X-Original-Method", "X-Original-URI"),
];

fn start(family: &str, proxy: &str) -> Server {
    let flags = [
        "--decide",
        family,
        "--trusted-proxy",
        proxy,
        "--public",
        "/docs",
    ];
    Server::with_policy(POLICY, &flags).with_key()
}

/// The status that the client is to get.
fn status(server: &Server, request: Request) -> u16 {
    let reply = request.to(server.at);
    match reply.header("X-RateLimit-Status") {
        Some(status) if reply.status == 403 => status.parse().unwrap(),
        _ => reply.status,
    }
}

#[test]
fn a_blocked_address_gets_403_from_every_front_end_and_is_charged_nothing() {
    let policy = "[ip]\nblocked = ['203.0.113.0/24', '2001:db8::/32']";
    for family in [
        None,
        Some("forwarded"),
        Some("nginx"),
        Some("envoy"),
        Some("api"),
    ] {
        let mut flags = vec!["--trusted-proxy", "127.0.0.1", "--public", "/docs"];
        flags.extend(family.iter().flat_map(|family| ["--decide", family]));
        let server = Server::with_policy(policy, &flags).with_key();
        let ask = |client: &str, path: &str| {
            if family == Some("api") {
                let question = json!({"ip": client, "key": "k1", "path": path}).to_string();
                let answer = post("/decide", "application/json", question).to(server.at);
                return answer.json()["status"].as_u64().unwrap() as u16;
            }
            let mut request = get(path).key("k1").header("X-Forwarded-For", client);
            for (_, method, uri) in FAMILIES {
                request = request.header(method, "GET").header(uri, path);
            }
            status(&server, request)
        };
        for client in ["203.0.113.7", "::ffff:203.0.113.7", "2001:db8::1"] {
            assert_eq!(
                [ask(client, "/"), ask(client, "/docs")],
                [403; 2],
                "{family:?} {client}"
            );
        }
        assert_eq!(ask("203.0.114.7", "/"), 200);
        assert_eq!(server.status_of("acme")["remaining"], 119);
        assert_eq!(server.metric("tracked_addresses"), 1);
        assert_eq!(server.metric(r#"requests_total{outcome="blocked"}"#), 6);
    }
}

#[test]
fn the_named_familys_headers_say_what_is_asked_and_nothing_else_does() {
    for (at, (family, method, uri)) in FAMILIES.into_iter().enumerate() {
        let server = start(family, "127.0.0.1");
        let (_, other_method, other_uri) = FAMILIES[1 - at];
        let ask = |target| {
            let question = get("/docs?key=k1&action=other").header(other_method, "GET");
            (question.header(other_uri, "/docs").header(method, "POST")).header(uri, target)
        };
        let admitted = ask("/orders?action=cancel").key("k1").to(server.at);
        assert_eq!(
            (admitted.status, &*admitted.limits()),
            (200, "120 119 60 0 tier - -")
        );
        assert_eq!(admitted.header("X-Account-Id"), Some("acme"));

        let refused = ask(r#"/orders?f={"a":1}&action=cancel&key=k1"#).to(server.at);
        let right = if family == "nginx" {
            (403, Some("429"))
        } else {
            (429, None)
        };
        assert_eq!(
            (refused.status, refused.header("X-RateLimit-Status")),
            right
        );
        assert!(refused.header("Retry-After").is_some());
        assert_eq!(refused.text.is_empty(), family == "nginx");

        assert_eq!(ask("/orders").to(server.at).status, 401);
        let public = ask("/docs").header("X-Account-Id", "acme").to(server.at);
        assert_eq!(
            (public.status, public.header("X-Account-Id")),
            (200, Some(""))
        );
        assert_eq!(
            status(&server, ask("/orders?#&action=cancel").key("k1")),
            400
        );
    }
}

#[test]
fn no_refusal_looks_like_an_admission() {
    for (family, method, uri) in FAMILIES {
        let server = start(family, "127.0.0.1");
        let ask = get("/").header(method, "POST").header(uri, "/a.B/C");
        assert_eq!(
            status(&server, ask.header("Content-Type", "application/grpc")),
            401
        );
    }
    let plain = Server::start(&[]);
    assert_eq!(
        status(&plain, get("/").header("Content-Type", "application/grpc")),
        401
    );
}

#[test]
fn a_stranger_or_a_gateway_that_is_set_up_wrongly_is_told_so() {
    for (family, method, uri) in FAMILIES {
        let question = get("/").key("k1").header(method, "GET");
        let whole = question.clone().header(uri, "/");
        assert_eq!(status(&start(family, "10.0.0.1"), whole.clone()), 403);

        let server = start(family, "127.0.0.1");
        assert!(
            question
                .to(server.at)
                .text
                .contains(&format!("{uri} is missing"))
        );
        assert_eq!(status(&server, question), 400);
        assert_eq!(status(&server, get("/").key("k1").header(uri, "/")), 400);
        assert_eq!(status(&server, whole.header(uri, "/docs")), 400);
        assert_eq!(server.status_of("acme")["remaining"], 120);
        assert_eq!(server.metric("bad_questions_total"), 4);
        server.wait_for_warning(uri);
    }
}

#[test]
fn envoy_asks_with_the_request_itself_and_only_an_admission_is_a_200() {
    let server = start("envoy", "127.0.0.1");
    let ask = |request: Request| {
        let others = FAMILIES.iter().fold(request, |request, (_, method, uri)| {
            request.header(method, "GET").header(uri, "/docs")
        });
        others.to(server.at)
    };
    let status_asked = ask(get("/orders?action=account_status").key("k1"));
    assert_eq!((status_asked.status, &*status_asked.text), (200, ""));
    assert_eq!(status_asked.header("X-Account-Id"), Some("acme"));
    assert_eq!(ask(get("/docs")).header("X-Account-Id"), Some(""));
    assert_eq!(ask(get("/orders")).status, 401);
    let cancel = || ask(get("/?action=cancel").key("k1")).status;
    assert_eq!([cancel(), cancel()], [200, 429]);
    let call = http::Request::post("http://api.example/a.B/C");
    let call = call.header("content-type", "application/grpc");
    let host = Host::of(echo());
    let answer = Http2::open(host.runtime.handle(), server.at).ask(call);
    assert_eq!(answer.status(), 401);
    server.wait_for_warning("the gateway sends no x-forwarded-for");
    assert_eq!(status(&start("envoy", "10.0.0.1"), get("/docs")), 403);
}

#[test]
fn scripts_can_read_why_grpc_web_was_refused() {
    let api = Host::of(echo());
    let server = Server::start(&["--upstream", &api.url(), "--allow-origin", "*"]);
    let call = post("/a.B/C", "application/grpc-web+proto", "");
    let refused = call.header("Origin", "https://app.example").to(server.at);
    assert_eq!(refused.header("grpc-status"), Some("16"));
    let exposed = refused.header("Access-Control-Expose-Headers").unwrap();
    assert!(exposed.contains("grpc-status") && exposed.contains("grpc-message"));
}
