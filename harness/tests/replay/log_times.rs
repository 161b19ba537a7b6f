//! When a logged request came, and how long it lasted.

use crate::{Folder, Ran};
use jiff::{SignedDuration, Timestamp};

fn at(millis: i64) -> Timestamp {
    "2025-03-04T09:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_millis(millis)
}

/// One format: its flags, its header, and the line of a request with this start and duration in ms.
type Case = (
    &'static [&'static str],
    &'static str,
    fn(i64, i64) -> String,
);

fn local(millis: i64) -> impl std::fmt::Display {
    at(millis).strftime("%d/%b/%Y:%T")
}

fn seconds(millis: i64) -> String {
    format!("{}.{:03}", millis / 1000, millis % 1000)
}

const REQUEST: &str = "\"GET / HTTP/1.1\"";

const CASES: [Case; 13] = [
    (&["--format", "alb"], "", |t, took| {
        // A target that timed out has no timers.
        let (end, start) = (at(t + took), at(t));
        format!(
            r#"h2 {end:.6} a ::1:80 - -1 -1 -1 504 - 1 1 {REQUEST} "a b" - - arn "Root=1" "-" "-" 0 {start:.6} "forward" "-""#
        )
    }),
    (&["--format", "alb"], "", |t, took| {
        format!(
            "h2 {:.6} a ::1:80 - 0.000 {} 0.000 200 200 1 1 {REQUEST}",
            at(t + took),
            seconds(took)
        )
    }),
    (&["--format", "alb"], "", |t, took| {
        format!(
            "{:.6} a ::1:80 - 0.000 {} 0.000 200 200 1 1 {REQUEST}",
            at(t),
            seconds(took)
        )
    }),
    (
        &["--log-format", "$msec $remote_addr $status $request_time"],
        "",
        |t, took| {
            format!(
                "{} ::1 200 {}",
                seconds(at(t + took).as_millisecond()),
                seconds(took)
            )
        },
    ),
    (
        &[
            "--log-format",
            "$remote_addr [$time_local] rt=$request_time $more",
        ],
        "",
        |t, took| format!("::1 [{} +0000] rt={} a", local(t + took), seconds(took)),
    ),
    (
        &["--format", "w3c"],
        "#Fields: date time c-ip time-taken\n",
        |t, took| format!("{} ::1 {took}", at(t + took).strftime("%F %T")),
    ),
    (
        &["--format", "w3c"],
        "#Fields: date time x-edge-location c-ip time-taken\n",
        |t, took| {
            format!(
                "{}\tFRA2\t::1\t{}",
                at(t + took).strftime("%F\t%T"),
                seconds(took)
            )
        },
    ),
    (&["--format", "haproxy"], "", |t, took| {
        format!(
            "::1:80 [{}.000] a b/c 0/0/1/4/{took} 200 1 - - -- 1/1 0/0 {REQUEST}",
            local(t)
        )
    }),
    (&["--format", "envoy"], "", |t, took| {
        format!(
            r#"[{:.3}] {REQUEST} 200 - 0 1 {took} 2 "::1" "a" "id" "h" "-""#,
            at(t)
        )
    }),
    (&["--format", "s3"], "", |t, took| {
        format!(
            "0a b [{} +0000] ::1 - 1 REST.GET.OBJECT a {REQUEST} 200 - 1 1 {took} 1",
            local(t)
        )
    }),
    (&["--format", "table"], "t,ip,Duration\n", |t, took| {
        format!("{},::1,{}", at(t), seconds(took))
    }),
    (
        &[
            "--format",
            "json",
            "--field",
            "duration=took.ms",
            "--duration-unit",
            "ms",
        ],
        "",
        |t, took| {
            format!(
                r#"{{"t": "{}", "ip": "::1", "took": {{"ms": {took}}}}}"#,
                at(t)
            )
        },
    ),
    (
        &[
            "--log-format",
            "$time_iso8601 $remote_addr $took",
            "--field",
            "duration=took",
        ],
        "",
        |t, took| format!("{} ::1 {}", at(t), seconds(took)),
    ),
];

fn replay((flags, header, line): Case, requests: &[(i64, i64)], policy: &str) -> Ran {
    let lines = String::from_iter(requests.iter().map(|&(t, took)| line(t, took) + "\n"));
    let folder = Folder::new()
        .with("a.log", header.to_owned() + &lines)
        .with("p", policy);
    folder.run_with(
        &[
            &["replay", "a.log", "--policy", "p", "--decisions", "-"],
            flags,
        ]
        .concat(),
        "",
    )
}

#[test]
fn a_steady_client_is_not_refused_for_an_upstream_that_stalls() {
    // One a second, and the answers to 30 of them come at once.
    let took = |second| {
        if (10..40).contains(&second) {
            (40 - second) * 1000
        } else {
            0
        }
    };
    let requests = Vec::from_iter((0..130).map(|second| (second * 1000, took(second))));
    for case in CASES {
        let ran = replay(case, &requests, "[ip]\nlimit = 60");
        assert_eq!(
            ran.each("/status"),
            ["200"; 130].join(" "),
            "{:?}",
            case.2(0, 0)
        );
    }
}

#[test]
fn every_format_gives_a_requests_duration() {
    let policy = "limits = [{ name = 'streams', limit = 1, in_flight = true, by = ['address'] }]";
    let requests = [(0, 5000), (4000, 0), (5000, 2000), (6000, 0), (7000, 0)];
    for case in CASES {
        let statuses = replay(case, &requests, policy).each("/status");
        assert_eq!(statuses, "200 429 200 429 200", "{:?}", case.2(0, 0));
    }
    replay(CASES[3], &[(0, 0)], policy).assert_warns("no request has a duration");
    let in_millis: Case = (&["--format", "table"], "t,ip,duration\n", |t, took| {
        format!("{t},::1,{took}")
    });
    replay(in_millis, &[(0, 250)], policy).assert_warns("--duration-unit");
}

#[test]
fn a_line_that_ends_before_its_duration_is_still_a_request() {
    let cut: Case = (CASES[3].0, "", |t, _| format!("{} ::1", seconds(t)));
    assert_eq!(
        replay(cut, &[(0, 0), (1, 0)], "").remaining(),
        "19999 19998"
    );
}
