//! Finding the key and the action, however they are spelled.

use crate::support::{Host, Request, get, known_keys, post, still_limiter};
use serde_json::json;

pub const FORM: &str = "application/x-www-form-urlencoded";
pub const JSON: &str = "application/json";
const MULTIPART: &str = "multipart/form-data; boundary=XX";

/// No `cancel` fits, so a 429 shows that one was found.
fn host() -> Host {
    let (limiter, _) = still_limiter("[actions]\ncancel = 0");
    Host::behind(known_keys(&limiter).parameters(true))
}

#[track_caller]
fn assert_all(status: u16, requests: impl IntoIterator<Item = Request>) {
    let host = host();
    for request in requests {
        let reply = request.to(host.at);
        let sent = request.bytes().escape_ascii().to_string();
        assert_eq!(reply.status, status, "{sent} got {}", reply.text);
    }
}

/// Each part is the end of its `Content-Disposition`, with any further headers, and its content.
fn parts(parts: &[(&str, &str)]) -> String {
    let part = |(name, content): &(&str, &str)| {
        format!("--XX\r\nContent-Disposition: form-data; {name}\r\n\r\n{content}\r\n")
    };
    parts.iter().map(part).collect::<String>() + "--XX--\r\n"
}

fn keyed(content_type: &str, body: impl AsRef<[u8]>) -> Request {
    post("/", content_type, body).key("k1")
}

#[test]
fn the_key_is_found_in_every_place() {
    let with_file = [
        ("name=key; filename=\"a.pem\"", "x --XX y"),
        ("name=\"key\"", "k1"),
    ];
    assert_all(
        200,
        [
            get("/").header("authorization", "bEARER   k1"),
            get("/")
                .header("X-API-Key", "k1")
                .header("Authorization", "Basic eDp5"),
            get("/?KEY=%6b1"),
            get("/?key=&key=k1&key=k1").key("k1"),
            get("/?key=k;1").key("k;1"),
            post("/", FORM, "a=1&key=k1"),
            post(
                "/",
                JSON,
                r#"{"order": {"key": "other", "action": "cancel"}, "key": "k1"}"#,
            ),
            post("/", MULTIPART, parts(&with_file)),
        ],
    );
}

#[test]
fn no_spelling_in_a_query_or_form_gets_around_an_action() {
    let forms = "action=cancel action=%63ancel %61ction=cancel ACTION=Cancel +action%09=+cancel%0a \
                 action[]=cancel action%5B0%5D=cancel action%00x=cancel a=1;action=cancel \
                 action=cancel;a=1 action=&action=cancel action=cancel&action=CANCEL &&a=%&action=cancel";
    let both = |form| [get(&format!("/?{form}")).key("k1"), keyed(FORM, form)];
    assert_all(429, forms.split(' ').flat_map(both));
    let innocent = "action=cancelled actions=cancel x=action%3Dcancel action[type]=cancel action";
    assert_all(200, innocent.split(' ').flat_map(both));
}

#[test]
fn no_spelling_in_json_gets_around_an_action() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let bodies = [
        r#"{"action": "cancel"}"#,
        r#"{"\u0061ction": "\u0063ancel"}"#,
        r#"{" Action ": " CANCEL "}"#,
        r#"{"action": null, "action": ["cancel"]}"#,
        "\u{feff} {\"action\": \"cancel\"}\n",
        &format!(r#"{{"a": {deep}, "b": 1e999, "action": "cancel"}}"#),
    ];
    assert_all(429, bodies.map(|body| keyed(JSON, body)));
    let types = [
        "Application/JSON; charset=\"UTF-8\"",
        "application/vnd.api+json",
        "text/json",
    ];
    assert_all(429, types.map(|name| keyed(name, bodies[0])));
    let on_get = get("/").header("Content-Type", JSON).key("k1");
    assert_all(429, [on_get.chunks(&["{\"act", "ion\":\"can", "cel\"}"])]);
    assert_all(
        200,
        ["", "[1]", "7", r#"{"action": {}}"#].map(|body| keyed(JSON, body)),
    );
}

#[test]
fn no_spelling_in_multipart_gets_around_an_action() {
    let names = [
        "name=\"action\"",
        "NAME=Action",
        "name='action'",
        "name=\"\\action\"",
        "name*=UTF-8''%61ction",
        "name=\"other\"; name=\"action\"",
        "filename=\"a\"; name=\"action\"",
        "name=action; x=\"",
    ];
    assert_all(
        429,
        names.map(|name| keyed(MULTIPART, parts(&[(name, "cancel")]))),
    );
    let plain = parts(&[("name=a", ""), ("name=action", "cancel")]);
    let bodies = [
        plain.replace("\r\n", "\n"),
        format!("preamble\r\n{plain}epilogue"),
        parts(&[("name=a", "1")]) + &plain,
    ];
    assert_all(429, bodies.map(|body| keyed(MULTIPART, body)));
    let quoted = "Multipart/Form-Data; charset=utf-8; BOUNDARY=\"XX\"";
    assert_all(429, [keyed(quoted, plain)]);
}

#[test]
fn two_different_values_are_a_400() {
    assert_all(
        400,
        [
            post("/?action=status", FORM, "action=cancel").key("k1"),
            get("/?key=k1&action=status&Action=cancel"),
            keyed(JSON, r#"{"action": "cancel", "action": "status"}"#),
            keyed(JSON, r#"{"action": ["cancel", "status"]}"#),
            keyed(
                MULTIPART,
                parts(&[("name=action", "a"), ("name=action", "b")]),
            ),
            get("/?key=k2").key("k1"),
            get("/?key=k1&key=K1"),
            get("/").key("k1").key("k2"),
            get("/").key("k1").header("X-API-Key", "k2"),
            keyed(JSON, r#"{"key": 2}"#),
        ],
    );
}

#[test]
fn a_body_that_back_ends_might_read_differently_is_a_400() {
    let cancel = parts(&[("name=action", "cancel")]);
    assert_all(
        400,
        [
            keyed(JSON, r#"{"action": "cancel",}"#),
            keyed(JSON, r#"{"a": NaN, "action": "cancel"}"#),
            keyed(JSON, r#"{} {"action": "cancel"}"#),
            keyed(JSON, r#"{"action": [["cancel"]]}"#),
            keyed(JSON, b"{\0\"\0a\0\"\0:\x001\0}\0"),
            keyed("text/plain", "action=cancel").header("Content-Type", FORM),
            keyed(&format!("text/plain, {FORM}"), "action=cancel"),
            keyed("multipart/form-data", &cancel),
            keyed("multipart/form-data; xboundary=YY; boundary=XX", &cancel),
            keyed(MULTIPART, cancel.trim_end_matches("--XX--\r\n")),
            keyed(MULTIPART, parts(&[("\r\n name=action", "cancel")])),
        ],
    );
}

#[test]
fn an_encoded_body_is_a_415() {
    let encoded = "name=action\r\nContent-Transfer-Encoding: quoted-printable";
    assert_all(
        415,
        [
            keyed(JSON, "{}").header("Content-Encoding", "gzip"),
            keyed(FORM, "a=1").header("Content-Encoding", "identity, BR"),
            keyed(&format!("{FORM}; charset=ibm037"), "a=1"),
            keyed(MULTIPART, parts(&[(encoded, "=63ancel")])),
        ],
    );
    assert_all(
        200,
        [
            keyed(JSON, "{}").header("Content-Encoding", "Identity"),
            keyed("image/png", "action=cancel").header("Content-Encoding", "gzip"),
        ],
    );
}

#[test]
fn account_status_is_counted_and_answered_by_the_layer() {
    let (limiter, _) = still_limiter("");
    limiter.account("acme").set_spend("10".parse().unwrap());
    let host = Host::behind(known_keys(&limiter).parameters(true));
    let ask = get("/any?key=k1&action=+Account_Status");
    let reply = ask.to(host.at);
    let status = json!({
        "account": "acme", "tier": 1, "requests_per_minute": 300, "source": "tier",
        "lifetime_spend": "10.00000000", "remaining": 299,
        "windows": [{"name": "cancel", "limit": 30, "used": 0, "reset": 60}],
    });
    assert_eq!(
        (reply.json(), &*reply.limits()),
        (status, "300 299 60 1 tier - -")
    );
    limiter.account("acme").set_override(Some(1)).unwrap();
    assert_eq!(ask.to(host.at).status, 429);
}

#[test]
fn by_default_no_parameter_is_read() {
    let host = Host::behind(known_keys(&still_limiter("[actions]\ncancel = 0").0));
    let request = post(
        "/?action=account_status&key=k2",
        JSON,
        "{\"action\": \"cancel\"",
    );
    assert_eq!(request.key("k1").to(host.at).json()["account"], "acme");
}
