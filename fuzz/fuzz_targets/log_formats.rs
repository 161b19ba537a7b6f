//! Any bytes are refused or replayed in each named format, and in the layout that their own first
//! line describes. What a client writes into a line never changes whose request it is.

#![no_main]

mod replaying;

use replaying::replay;
use ringlimit_harness::replay::input::{Format, Options};

/// Each format's line, up to the target of its request.
const STARTS: [(Format, &str); 5] = [
    (
        Format::Haproxy,
        "::1:80 [04/Mar/2025:09:00:00.120] a b/c 0/0/1/4/5 200 1 - - -- 1/1 0/0 \"GET /",
    ),
    (
        Format::Alb,
        "h2 2025-03-04T09:00:00Z a ::1:80 - -1 -1 -1 200 - 1 1 \"GET /",
    ),
    (
        Format::S3,
        "0a b [04/Mar/2025:09:00:00 +0000] ::1 - 1 REST.GET.OBJECT a \"GET /",
    ),
    (Format::Envoy, "[2025-03-04T09:00:00Z] \"GET /"),
    (
        Format::W3c,
        "#Fields: date time c-ip cs-uri-stem\n2025-03-04 09:00:00 ::1 /",
    ),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut options = Options {
        trusted_proxy: vec!["10.0.0.0/8".parse().unwrap()],
        account_from: Some(["user", "query:account"][bytes.len() % 2].parse().unwrap()),
        ..Options::default()
    };
    let lines = || bytes.split(|&byte| byte == b'\n');
    let (format, start) = STARTS[bytes.len() % STARTS.len()];
    let requests = replay(bytes, format, &options).map(|counts| counts.requests);
    assert!(requests <= Some(lines().count() as u64));

    // The policy admits three requests of one address. These servers log it before the target.
    let log = [start.as_bytes(), lines().next().unwrap(), b"\n"].concat();
    let first = start.to_owned() + "\"\n";
    let counts = replay(
        &[first.repeat(3).as_bytes(), &log].concat(),
        format,
        &options,
    );
    // Past a quote, which no client can write, a load balancer has the time of the request.
    let has_own_time = format == Format::Alb && bytes.contains(&b'"');
    if matches!(format, Format::Haproxy | Format::Alb | Format::S3) && !has_own_time {
        assert_eq!(counts.unwrap().denied.by("ip"), 1);
    }

    let layout = lines().next().unwrap();
    if let Ok(parsed) = String::from_utf8_lossy(layout).parse() {
        options.log_format = Some(parsed);
        replay(&bytes[layout.len()..], Format::Log, &options);
    }
});
