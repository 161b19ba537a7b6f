//! Whose address a request is counted under.

use crate::support::{Host, get, still_limiter};
use ringlimit::http::RateLimitLayer;

fn behind_proxies(policy: &str, header: &str) -> Host {
    let proxies = ["127.0.0.1", "10.0.0.0/8"].map(|range| range.parse().unwrap());
    let layer = RateLimitLayer::ip_only(still_limiter(policy).0).trusted_proxies(proxies);
    Host::behind(layer.client_header(header.parse().unwrap()))
}

/// Each case gives the header's lines, parted by line feeds, and the client.
#[track_caller]
fn assert_clients(header: &str, cases: &[(&str, &str)]) {
    let host = behind_proxies("", header);
    for (lines, client) in cases {
        let lines = lines.split('\n');
        let request = lines.fold(get("/"), |request, line| request.header(header, line));
        assert_eq!(request.to(host.at).json()["address"], *client, "{client}");
    }
}

#[test]
fn every_spelling_of_an_address_shares_one_window() {
    let host = behind_proxies("", "x-forwarded-for");
    let v4 = "203.0.113.7 203.0.113.7:4711 ::ffff:203.0.113.7 [::FFFF:cb00:7107]:80 \
              \"203.0.113.7\" 64:ff9b::203.0.113.7 ::ffff:203.0.113.7:443";
    let v6 = "2001:db8::1 2001:DB8:0::2 [2001:db8::3] [2001:db8::4]:443 2001:db8::5%eth0 \
              2001:db8::ffff:1:2:3 2001:db8:0:0:1:2:3:4:8080";
    for spellings in [v4, v6, "2001:db8:0:1::1"] {
        for (before, spelling) in spellings.split(' ').enumerate() {
            let reply = get("/").header("X-Forwarded-For", spelling).to(host.at);
            let remaining = (19_999 - before).to_string();
            assert_eq!(
                reply.header("X-RateLimit-Remaining"),
                Some(&*remaining),
                "{spelling}"
            );
        }
    }
}

#[test]
fn the_client_is_the_first_untrusted_hop_from_the_right() {
    assert_clients(
        "x-forwarded-for",
        &[
            ("1.2.3.4, 203.0.113.7", "203.0.113.7"),
            ("1.2.3.4,203.0.113.8,10.0.0.1", "203.0.113.8"),
            (
                "1.2.3.4\n203.0.113.9\n10.0.0.2, ::ffff:10.0.0.1",
                "203.0.113.9",
            ),
            ("\"é, unknown,, 203.0.113.10", "203.0.113.10"),
            ("10.0.0.3, 10.0.0.1", "10.0.0.3"),
        ],
    );
    assert_clients(
        "forwarded",
        &[
            ("for=1.2.3.4, for=203.0.113.7;proto=https", "203.0.113.7"),
            (
                "By=10.0.0.9; FOR=\"[2001:db8::7]:_port\"\nfor=10.0.0.1",
                "2001:db8::7",
            ),
            ("for=\"1.2.3.4, for=203.0.113.8", "203.0.113.8"),
            ("for=\"1.2.3.4, for=\"203.0.113.9:80\"", "203.0.113.9"),
            (
                "for=203.0.113.10;host=\"a,for=1.2.3.4;b=\\\",c\"",
                "203.0.113.10",
            ),
        ],
    );
    assert_clients(
        "cf-connecting-ip",
        &[("1.2.3.4\n203.0.113.7", "203.0.113.7")],
    );
}

#[test]
fn a_hop_that_does_not_parse_leaves_the_nearest_trusted_one() {
    assert_clients(
        "x-forwarded-for",
        &[
            ("unknown", "127.0.0.1"),
            ("", "127.0.0.1"),
            ("1.2.3.4, unknown, 10.0.0.1", "10.0.0.1"),
            ("1.2.3.4,, 10.0.0.2", "10.0.0.2"),
            ("1.2.3.4 5.6.7.8, 10.0.0.3", "10.0.0.3"),
            ("1.2.3.4:http, 10.0.0.4", "10.0.0.4"),
            ("[::1, 10.0.0.5", "10.0.0.5"),
        ],
    );
    assert_clients(
        "forwarded",
        &[
            ("for=1.2.3.4, for=_hidden, for=10.0.0.1", "10.0.0.1"),
            ("for=1.2.3.4, for=\"5.6.7.8, for=10.0.0.2", "10.0.0.2"),
            ("for=1.2.3.4, proto=https, for=10.0.0.3", "10.0.0.3"),
            ("for=1.2.3.4;for=5.6.7.8, for=10.0.0.4", "10.0.0.4"),
        ],
    );
}

#[test]
fn a_garbled_header_is_no_free_pass_behind_an_exempt_proxy() {
    let host = behind_proxies(
        "[ip]\nlimit = 1\nexempt = [\"127.0.0.1\"]",
        "x-forwarded-for",
    );
    let garbled = get("/").header("X-Forwarded-For", "unknown");
    let statuses = [&garbled, &garbled, &get("/")].map(|request| request.to(host.at).status);
    assert_eq!(statuses, [200, 429, 200]);
}

#[test]
fn only_the_named_header_of_a_trusted_peer_is_read() {
    let request = get("/")
        .header("X-Forwarded-For", "1.2.3.4")
        .header("Forwarded", "for=1.2.3.4")
        .header("X-Real-IP", "1.2.3.4");
    let trusting_none = Host::behind(RateLimitLayer::ip_only(still_limiter("").0));
    for host in [trusting_none, behind_proxies("", "cf-connecting-ip")] {
        assert_eq!(request.to(host.at).json()["address"], "127.0.0.1");
    }
}
