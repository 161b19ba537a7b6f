//! Logs in other layouts than Combined Log Format, and packed files.

use crate::{Folder, Ran};
use serde_json::json;
use std::{fs, path::Path};

const PROXY: [&str; 2] = ["--trusted-proxy", "192.0.2.0/24"];

fn sample(name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/log-samples");
    fs::read(folder.join(name)).unwrap()
}

fn replay_with(name: &str, content: impl AsRef<[u8]>, policy: &str, flags: &[&str]) -> Ran {
    let folder = Folder::new().with(name, content).with("p", policy);
    folder.run_with(
        &[
            &["replay", name, "--policy", "p", "--json"],
            &PROXY[..],
            flags,
        ]
        .concat(),
        "",
    )
}

/// Each sample holds 12 requests, six of them from 203.0.113.7.
const SAMPLES: [(&str, &[&str]); 13] = [
    ("haproxy-syslog-name.log", &["--format", "haproxy"]),
    ("s3.log", &["--format", "s3"]),
    ("alb.log", &["--format", "alb"]),
    ("w3c.log", &["--format", "w3c"]),
    ("envoy.log", &["--format", "envoy"]),
    (
        "xff-then-peer.log",
        &[
            "--log-format",
            r#"$http_x_forwarded_for $remote_addr - $remote_user [$time_local] "$request""#,
        ],
    ),
    (
        "time-first.log",
        &[
            "--log-format",
            r#"[$time_local] [$host:$server_port] [client $http_x_forwarded_for] "$request""#,
        ],
    ),
    (
        "json-with-other-lines.log",
        &[
            "--format",
            "json",
            "--field",
            "t=ts",
            "--field",
            "ip=request.client_ip",
        ],
    ),
    ("host-names.tsv", &["--field", "ip=host"]),
    ("xff-list-first.log", &[]),
    ("rotated.log.zst", &[]),
    ("rotated.log.bz2", &[]),
    ("rotated.log.xz", &[]),
];

#[test]
fn every_sample_gives_the_same_counts() {
    for (name, flags) in SAMPLES {
        let summary = replay_with(name, sample(name), "[ip]\nlimit = 5", flags).json();
        let counts = json!([
            summary["requests"],
            summary["clients"],
            summary["denied"]["ip"]
        ]);
        assert_eq!(counts, json!([12, 7, 1]), "{name}");
        let client = summary["most_refused"][0]["client"].as_str().unwrap();
        assert!(
            ["203.0.113.7", "h203-0-113-7.example"].contains(&client),
            "{name}: {client}"
        );
    }
}

#[test]
fn a_log_in_another_format_is_refused_and_never_misread() {
    let formats = ["log", "haproxy", "s3", "alb", "w3c", "envoy"];
    for (name, own) in &SAMPLES[..8] {
        for format in formats.into_iter().filter(|format| *format != own[1]) {
            replay_with(name, sample(name), "", &["--format", format]).assert_refused(&[
                name,
                "--format",
                "--log-format",
            ]);
        }
        if own[0] == "--format" {
            replay_with(name, sample(name), "", &[])
                .assert_refused(&[&format!("looks like --format {}", own[1])]);
        }
    }
    let envoy = String::from_utf8(sample("envoy.log")).unwrap();
    for prefix in ["2025-03-04T09:00:01.5Z stdout F", "shop web-7 istio-proxy"] {
        let log = String::from_iter(envoy.lines().map(|line| format!("{prefix} {line}\n")));
        replay_with("a.log", log, "", &[]).assert_refused(&["looks like --format envoy"]);
    }
    for flags in [&[][..], &["--format", "json"]] {
        replay_with("a.log", sample("docker-json-file.log"), "", flags)
            .assert_refused(&["Docker", "jq -j .log"]);
    }
}

/// The line is a request from this client, at 09:00:00 on 4 March 2025, for `DELETE /orders/7`.
#[track_caller]
fn assert_cancels(flags: &[&str], line: &str, client: &str) {
    let policy = "[[limits]]\nname = 'cancels'\nlimit = 0\nper = '1m'\nby = ['address']\nactions = ['cancel']\n\
                  [[routes]]\nmethods = ['DELETE']\npath = '/orders/{id}'\naction = 'cancel'";
    let folder = Folder::new().with("a.log", line).with("p", policy);
    let ran = folder.run_with(
        &[&["replay", "a.log", "--policy", "p"], &PROXY[..], flags].concat(),
        "",
    );
    for part in ["2025-03-04 09:00:00 to", &format!(" {client} (1)\n")] {
        assert!(
            ran.output().contains(part),
            "no {part:?} for {line} in {ran:?}"
        );
    }
}

const V4: &str = "203.0.113.7";
const V6: &str = "2001:db8::/64";
const REQUEST: &str = "\"DELETE /orders/7?a=b HTTP/1.1\"";

#[test]
fn haproxy_has_optional_prefixes_captures_and_ports() {
    let middle =
        "[04/Mar/2025:09:00:00.120] web~ api/<NOSRV> -1/-1/-1/-1/+5 503 +12 - - SC-- 1/1/0/0/0 0/0";
    let lines = [
        (format!("{V4}:1 {middle} {REQUEST}"), V4),
        (
            format!(
                "<134>Mar  4 09:00:01 192.0.2.9 haproxy[71]: ::ffff:{V4}:40000 {middle} {REQUEST}"
            ),
            V4,
        ),
        (
            format!(
                "2025-03-04T09:00:01+00:00 lb haproxy[71]: 2001:db8::7:443 {middle} {{a b|#22}} {{}} {REQUEST}"
            ),
            V6,
        ),
        (
            format!(
                "{V4}:1 {middle} \"DELETE https://a.example/orders/7 HTTP/2.0\" 0/0/0/0/0 a.example/TLSv1.3/X"
            ),
            V4,
        ),
        (format!("{V4}:1 {middle} \"DELETE /orders/7?cut=sho"), V4),
        (
            format!(
                "haproxy[71]: {V4} - - [04/Mar/2025:09:00:00 +0000] {REQUEST} 200 5 \"\" \"\" 4000"
            ),
            V4,
        ),
    ];
    for (line, client) in lines {
        assert_cancels(&["--format", "haproxy"], &line, client);
    }
    let log = format!(
        "Proxy web started.\n{V4}:1 {middle} \"<BADREQ>\"\n{V4}:1 [04/Mar/2025:09:00:00.120] db db/a 0/0/5007 212 -- 0/0/0/0/3 0/0"
    );
    let summary = replay_with("a.log", log, "", &["--format", "haproxy"]).json();
    assert_eq!(
        json!([summary["requests"], summary["skipped"]]),
        json!([2, 1])
    );
}

#[test]
fn aws_load_balancers_have_whole_urls_and_perhaps_no_target() {
    let rest = r#"- -1 -1 -1 503 - 34 366 "DELETE https://a.example:443/orders/7?x=http://b HTTP/2.0" "a \"b\"" - -"#;
    for (start, client, label) in [
        ("h2 ", V4, V4),
        ("wss ", "2001:db8::7", V6),
        ("http ", "[2001:db8::7]", V6),
        ("", V4, V4),
    ] {
        let line = format!("{start}2025-03-04T09:00:00.186641Z app/a/1 {client}:2817 {rest}");
        assert_cancels(&["--format", "alb"], &line, label);
    }
}

#[test]
fn envoy_and_istio_name_the_client_in_the_forwarded_list_or_as_the_peer() {
    let start = format!("[2025-03-04T09:00:00.310Z] {REQUEST} 204 UF,URX");
    let istio = |list, peer| {
        format!(
            r#"{start} via_upstream - "TLS error: 1" 0 9 2 - "{list}" "a b" "id" "h" "10.0.0.1:80" inbound|80|| 10.0.0.2:1 10.0.0.3:80 {peer} - default"#
        )
    };
    let lines = [
        (
            format!(
                r#"{start} 154 0 226 - "198.51.100.1,{V4}, 192.0.2.1" "a" "id" "h" "tcp://10.0.2.1:80""#
            ),
            V4,
        ),
        (
            format!(
                r#"2025-03-04T09:00:01Z stdout F {start} 1 0 2 1 "2001:db8::7" "a" "id" "h" "-""#
            ),
            V6,
        ),
        (istio("-", "[2001:db8::7]:5"), V6),
        (istio(V4, "192.0.2.1:5"), V4),
        (istio("198.51.100.1", "203.0.113.7:5"), V4),
    ];
    for (line, client) in lines {
        assert_cancels(&["--format", "envoy"], &line, client);
    }
}

#[test]
fn s3_has_any_number_of_further_fields() {
    for (client, label, more) in [
        (V4, V4, ""),
        (
            "2001:db8::7",
            V6,
            r#" 204 - - - 7 - "-" "a "b" c" - id= SigV4 X AuthHeader h TLSv1.2 - -"#,
        ),
    ] {
        let line = format!(
            "0a1b bucket [04/Mar/2025:09:00:00 +0000] {client} arn:aws:iam::1:user/a ID REST.DELETE.OBJECT orders/7 {REQUEST}{more}"
        );
        assert_cancels(&["--format", "s3"], &line, label);
    }
    let log = [
        (
            V4,
            r#"REST.POST.MULTI_OBJECT_DELETE - "POST /?delete HTTP/1.1" 200"#,
        ),
        (V4, "REST.COPY.OBJECT_GET a - 200 - - 5 - - - -"),
        (V4, r#"REST.COPY.PART_GET a "-" 200 - - 5 - - - -"#),
        (V4, r#"BATCH.DELETE.OBJECT b "-" 204 - - 5 - - "-" "-""#),
        (V4, r#"BATCH.DELETE.OBJECT a - 204 - - 5 - - "-" "a b""#),
        ("-", r#"S3.EXPIRE.OBJECT a "-" - - - 5 - - "-" "-""#),
    ]
    .map(|(client, rest)| format!("0a1b b [04/Mar/2025:09:00:00 +0000] {client} - ID {rest}\n"));
    let summary = replay_with("a.log", log.concat(), "", &["--format", "s3"]).json();
    assert_eq!(
        json!([summary["requests"], summary["skipped"]]),
        json!([1, 1])
    );
}

#[test]
fn w3c_goes_by_the_latest_fields_line() {
    let logs = [
        (
            "#Fields: c-ip date time\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query c-ip\r\n2025-03-04 09:00:00 198.51.100.1 DELETE /orders/7 a=b 2001:db8::7%12\r\n",
            V6,
        ),
        (
            "#Date: 2025-03-04 08:00:00\n#Fields: time c-ip cs(User-Agent) cs-method cs-uri\n09:00:00 203.0.113.7 \"a \"\"b\"\" c\" DELETE /orders/7?a",
            V4,
        ),
        (
            "#Fields: date time c-ip cs-method cs-uri-stem X-Forwarded-For\n2025-03-04 09:00:00 192.0.2.1 DELETE /orders/7 203.0.113.7:5,+192.0.2.2",
            V4,
        ),
        (
            "#Fields: date time x-edge-location c-ip cs-method cs-uri-stem x-forwarded-for\n2025-03-04\t09:00:00\tFRA2\t203.0.113.7\tDELETE\t/%256frders/7\t198.51.100.1",
            V4,
        ),
    ];
    for (log, client) in logs {
        assert_cancels(&["--format", "w3c"], log, client);
    }
    let no_client = "#Fields: date time s-ip\n2025-03-04 09:00:00 192.0.2.1";
    replay_with("a.log", no_client, "", &["--format", "w3c"]).assert_refused(&["line 1", "c-ip"]);
}

#[test]
fn a_layout_is_nginxs_own_text() {
    let cases = [
        (
            "$msec|$remote_addr|$request_method|$request_uri",
            "1741078800.123|2001:db8::7|DELETE|/orders/7?a",
            V6,
        ),
        (
            "${time_iso8601}\\t$remote_addr:$remote_port\\t$request",
            "2025-03-04T10:00:00+01:00\t2001:db8::7:80\tDELETE /orders/7 HTTP/1.1",
            V6,
        ),
        (
            "$msec $http_authorization $remote_addr $request",
            "1741078800.000 Bearer 198.51.100.1 203.0.113.7 DELETE /orders/7 HTTP/1.1",
            V4,
        ),
        (
            "$time_local $http_x_forwarded_for $remote_addr $request $status",
            "04/Mar/2025:09:00:00 +0000 198.51.100.1, 203.0.113.7 192.0.2.1 DELETE /orders/7 HTTP/1.1 200",
            V4,
        ),
        (
            "$http_x_forwarded_for - $remote_addr [$time_local] \"$request\"",
            "- - 203.0.113.7 [04/Mar/2025:09:00:00 +0000] \"DELETE /orders/7 HTTP/1.1\"",
            V4,
        ),
        (
            "log_format main '\"$http_user_agent\" $remote_addr '\n  '[$time_local] $request_method $host$request_uri';",
            r#""a \x22 198.51.100.1" 203.0.113.7 [04/Mar/2025:09:00:00 +0000] DELETE a.example/orders/7"#,
            V4,
        ),
        (
            r#"{"a":"$http_user_agent","ip":"$remote_addr","t":$msec,"r":"$request"}"#,
            r#"{"a":"\",\"ip\":\"198.51.100.1","ip":"203.0.113.7","t":1741078800.000,"r":"DELETE /orders/7 HTTP/1.1"}"#,
            V4,
        ),
    ];
    for (layout, line, client) in cases {
        assert_cancels(&["--log-format", layout], line, client);
    }
}

#[test]
fn a_layout_that_cannot_be_read_says_why() {
    let cases: [(&[&str], &str); 6] = [
        (&[" - [] "], "single quotes"),
        (&["$remote_addr"], "no time"),
        (&["$msec $host"], "no client"),
        (&["$msec$remote_addr"], "nothing sets $msec apart"),
        (
            &["$msec $remote_addr", "--field", "key=http_x_api_key"],
            "no \"http_x_api_key\"",
        ),
        (
            &["$msec $remote_addr", "--format", "s3"],
            "leave --format out",
        ),
    ];
    for (flags, cause) in cases {
        replay_with("a.log", "1 ::1", "", &[&["--log-format"], flags].concat())
            .assert_refused(&[cause]);
    }
}

#[test]
fn a_field_takes_a_key_from_any_variable_with_or_without_its_scheme() {
    let log = "1 ::1 \"Bearer k1\"\n2 ::1 \"k1\"\n3 ::1 \"bearer k2\"\n4 ::1 \"-\"\n";
    let folder = Folder::new()
        .with("a.log", log)
        .with("a.csv", "account,key\nacme,k1");
    let run = |more: &str| {
        let flags = format!(
            "replay a.log --accounts a.csv --decisions - --field key=http_authorization {more} --log-format"
        );
        let layout = "$msec $remote_addr \"$http_authorization\"";
        folder.run_with(
            &Vec::from_iter(flags.split_whitespace().chain([layout])),
            "",
        )
    };
    assert_eq!(run("").remaining(), "119 118 - 19996");
    run("--field KEY=remote_addr").assert_refused(&["twice for key"]);
}

#[test]
fn no_value_that_a_client_chose_ends_the_replay() {
    let log = "1 ::1 #REF! 2\n2 ::1 1e+20 many\n";
    let flags = [
        "--log-format",
        "$msec $remote_addr $http_x_user $arg_n",
        "--field=account=http_x_user",
        "--field=cost=arg_n",
    ];
    let ran = replay_with("a.log", log, "", &flags);
    assert_eq!(ran.json()["accounts"], 2);
    ran.assert_warns("passed over 1 value that cannot be read (line 2: cost is \"many\"");
}

#[test]
fn packed_files_may_be_joined_but_not_cut() {
    for name in ["rotated.log.zst", "rotated.log.bz2", "rotated.log.xz"] {
        let packed = sample(name);
        assert_eq!(
            replay_with(name, packed.repeat(2), "", &[]).json()["requests"],
            24,
            "{name}"
        );
        replay_with(name, &packed[..packed.len() - 9], "", &[]).assert_refused(&[name]);
    }
}
