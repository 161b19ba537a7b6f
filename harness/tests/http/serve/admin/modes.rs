//! One table of support's jobs, run in every mode, so that no mode can answer differently.

use super::{
    entry,
    fleet::{Fleet, KeysIn, window},
};
use crate::redis::servers::Redis;
use serde_json::{Value, json};
use std::{
    thread,
    time::{Duration, SystemTime},
};

fn in_seconds(seconds: u64) -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds
}

/// Each job, and what must still hold of it after every node has been restarted.
const JOBS: [[fn(&Fleet<'_>); 2]; 9] = [
    [usage_is_shown, |it| it.expect_used("busy", 3)],
    [usage_is_cleared, |it| it.expect_used("forgiven", 0)],
    [limits_are_written, |it| {
        it.expect_limits("written", 700, 900)
    }],
    [an_override_of_0_blocks, |it| {
        assert_eq!(it.ask("blocked").status, 429)
    }],
    [values_end, |it| it.expect_limits("brief", 1000, 200)],
    [a_billing_day_is_written, |it| {
        it.expect_billing_day("billed", 15)
    }],
    [
        written_terms_come_before_given_ones,
        given_terms_are_shown_before_any_request,
    ],
    [an_address_is_shown_and_cleared, |it| {
        assert_eq!(it.log_in_from("2001:db8::3"), 200)
    }],
    [a_wrong_or_idle_write_is_refused, |_| {}],
];

fn usage_is_shown(fleet: &Fleet<'_>) {
    fleet.sign_up("busy");
    assert_eq!([(); 3].map(|()| fleet.ask("busy").status), [200; 3]);
    fleet.expect_used("busy", 3);
    if fleet.keys_in != KeysIn::Asker {
        fleet.sign_up("curious");
        fleet.give("curious", json!({"plan": "pro"}));
        let own = fleet.ask_at("/status", "curious").json();
        let daily = window(&own, "daily");
        let limit = if fleet.gives_terms() { 300 } else { 200 };
        assert_eq!(
            json!([daily["limit"], daily["used"], window(&own, "trial")]),
            json!([limit, 1, null])
        );
    }
}

fn usage_is_cleared(fleet: &Fleet<'_>) {
    fleet.sign_up("forgiven");
    assert_eq!(fleet.ask("forgiven").status, 200);
    fleet.expect_used("forgiven", 1);
    fleet.write("DELETE /accounts/forgiven/windows", json!({}));
    fleet.expect_used("forgiven", 0);
}

fn limits_are_written(fleet: &Fleet<'_>) {
    fleet.sign_up("written");
    fleet.expect_limits("written", 1000, 200);
    let until = "2100-02-01T00:00:00Z";
    for (route, body, rpm, daily) in [
        ("plan", json!({"plan": "pro"}), 3000, 300),
        ("limits/daily", json!({"value": 800}), 3000, 800),
        ("override", json!({"rpm": 600}), 600, 800),
        ("limits/daily", json!({"value": null}), 600, 300),
        ("override", json!({"rpm": null}), 3000, 300),
        ("plan", json!({"plan": null}), 1000, 200),
        (
            "limits/daily",
            json!({"value": 900, "until": until}),
            1000,
            900,
        ),
        ("override", json!({"rpm": 700, "until": until}), 700, 900),
    ] {
        fleet.write(&format!("PUT /accounts/written/{route}"), body);
        fleet.expect_limits("written", rpm, daily);
    }
    let timed = |value| json!({"value": value, "until": until});
    let written = json!({"rpm": timed(700), "limits": {"daily": timed(900)}});
    assert_eq!(fleet.shown("written")["written"], written);
}

fn an_override_of_0_blocks(fleet: &Fleet<'_>) {
    fleet.sign_up("blocked");
    fleet.give("blocked", json!({"rpm": 5000}));
    assert_eq!(fleet.ask("blocked").status, 200);
    fleet.write("PUT /accounts/blocked/override", json!({"rpm": 0}));
    fleet.expect(json!(429), || fleet.ask("blocked").status.into());
}

fn values_end(fleet: &Fleet<'_>) {
    fleet.sign_up("brief");
    let until = in_seconds(4);
    fleet.write(
        "PUT /accounts/brief/override",
        json!({"rpm": 600, "until": until}),
    );
    fleet.write(
        "PUT /accounts/brief/limits/daily",
        json!({"value": 800, "until": until}),
    );
    assert!(
        fleet.ask("brief").header("X-RateLimit-Limit-daily") == Some("800")
            || in_seconds(0) >= until
    );
    while in_seconds(0) < until {
        thread::sleep(Duration::from_millis(50));
    }
    fleet.expect_limits("brief", 1000, 200);
    assert_eq!(fleet.shown("brief")["written"], Value::Null);
}

fn a_billing_day_is_written(fleet: &Fleet<'_>) {
    fleet.sign_up("billed");
    fleet.give("billed", json!({"billing_day": 20}));
    fleet.write("PUT /accounts/billed/billing-day", json!({"day": 15}));
    fleet.expect_billing_day("billed", 15);
}

fn written_terms_come_before_given_ones(fleet: &Fleet<'_>) {
    if !fleet.gives_terms() {
        fleet.sign_up("paying");
        let reply = fleet.manage("POST /accounts/paying/ledger", entry("1", "delivery", "10"));
        assert_eq!(reply.status, 200);
        return fleet.expect_limits("paying", 2000, 200);
    }
    fleet.give("paying", json!({"spend": 10, "billing_day": 20}));
    fleet.expect_limits("paying", 2000, 200);
    fleet.expect_billing_day("paying", 20);
    let reply = fleet.manage("POST /accounts/paying/ledger", entry("1", "delivery", "10"));
    assert_eq!(reply.status, 409);

    let own = json!({"plan": "pro", "rpm": 500, "limits": {"Daily": {"value": 600, "until": "2100-01-01"}}});
    for (given, route, body, rpm, daily) in [
        (
            json!({"plan": "pro"}),
            "plan",
            json!({"plan": "max"}),
            4000,
            400,
        ),
        (
            json!({"plan": "pro"}),
            "plan",
            json!({"plan": null}),
            3000,
            300,
        ),
        (
            own.clone(),
            "limits/monthly",
            json!({"value": 9000}),
            500,
            600,
        ),
        (own.clone(), "limits/daily", json!({"value": 700}), 500, 700),
        (own.clone(), "override", json!({"rpm": 800}), 800, 700),
        (
            own.clone(),
            "limits/daily",
            json!({"value": null}),
            800,
            600,
        ),
        (json!({}), "override", json!({"rpm": null}), 1000, 200),
        (own, "override", json!({"rpm": null}), 500, 600),
    ] {
        fleet.give("given", given);
        fleet.write(&format!("PUT /accounts/given/{route}"), body);
        fleet.expect_limits("given", rpm, daily);
    }
}

fn given_terms_are_shown_before_any_request(fleet: &Fleet<'_>) {
    assert_eq!(fleet.shown("paying")["requests_per_minute"], 2000);
    if fleet.gives_terms() {
        let shown = fleet.shown("given");
        assert_eq!(window(&shown, "daily")["limit"], 600);
        assert_eq!(shown["given"]["plan"], "pro");
    }
}

fn an_address_is_shown_and_cleared(fleet: &Fleet<'_>) {
    let used = |address: &str| {
        let shown = fleet
            .manage(&format!("GET /addresses/{address}"), "")
            .json();
        json!([
            shown["blocked"],
            shown["exempt"],
            window(&shown, "ip")["used"],
            window(&shown, "logins")["used"]
        ])
    };
    for (client, same) in [
        ("203.0.113.7", "::ffff:203.0.113.7"),
        ("2001:db8::1", "2001:db8::%2F64"),
    ] {
        assert_eq!([(); 3].map(|()| fleet.log_in_from(client)), [200, 200, 429]);
        fleet.expect(json!([false, false, 3, 2]), || used(same));
        fleet.write(&format!("DELETE /addresses/{same}/windows"), json!({}));
        assert_eq!(used(client), json!([false, false, 0, 0]));
        fleet.expect(json!(200), || fleet.log_in_from(client).into());
    }
    assert_eq!(fleet.log_in_from("198.51.100.1"), 403);
    assert_eq!(used("198.51.100.1"), json!([true, false, 0, 0]));
    assert_eq!(used("192.0.2.9"), json!([false, true, null, null]));
}

fn a_wrong_or_idle_write_is_refused(fleet: &Fleet<'_>) {
    let mut refusals = vec![
        (
            "PUT /accounts/new/limits/weekly",
            json!({"value": 1}),
            409,
            "no limit",
        ),
        (
            "PUT /accounts/new/limits/logins",
            json!({"value": 1}),
            409,
            "in its `by`",
        ),
        (
            "PUT /accounts/new/limits/daily",
            json!({"value": 1, "until": "2020-01-01"}),
            409,
            "passed",
        ),
        (
            "PUT /accounts/new/override",
            json!({"rpm": 1, "until": 1_600_000_000}),
            409,
            "passed",
        ),
        (
            "DELETE /addresses/198.51.100.1/windows",
            json!({}),
            409,
            "blocks",
        ),
        ("PUT /accounts/new/limits/daily", json!({}), 400, "value"),
        (
            "PUT /accounts/new/limits/daily",
            json!({"value": 5_000_000_000_u64}),
            400,
            "1000000000",
        ),
        (
            "PUT /accounts/new/limits/daily",
            json!({"value": 1, "until": "Friday"}),
            400,
            "until",
        ),
        (
            "PUT /accounts/new/override",
            json!({"rpm": null, "until": "2100-01-01"}),
            400,
            "until",
        ),
        (
            "PUT /accounts/new/billing-day",
            json!({"day": 32}),
            400,
            "1 to 31",
        ),
        (
            "PUT /accounts/new/plan",
            json!({"plan": "gold"}),
            400,
            "gold",
        ),
        (
            "GET /addresses/203.0.113.0%2F24",
            json!({}),
            400,
            "one address",
        ),
        ("DELETE /accounts/new/windows", json!({}), 404, "no account"),
    ];
    if fleet.keys_in == KeysIn::Service {
        refusals.push(("POST /accounts/new/keys", json!({}), 409, "stored keys"));
        refusals.push(("DELETE /keys/00", json!({}), 409, "stored keys"));
    }
    refusals.push(("GET /accounts/new", json!({}), 404, "no account"));
    for (route, body, status, cause) in refusals {
        let reply = fleet.manage(route, body);
        assert!(
            reply.status == status && reply.text.contains(cause),
            "{route}: {reply:?}"
        );
    }
}

fn check(redis: Option<(&Redis, &str)>) {
    let in_one_mode = |keys_in| {
        let mut fleet = Fleet::start(keys_in, redis);
        for stage in 0..2 {
            thread::scope(|scope| {
                for job in JOBS {
                    let fleet = &fleet;
                    scope.spawn(move || job[stage](fleet));
                }
            });
            if stage == 0 {
                fleet.restart();
            }
        }
    };
    thread::scope(|scope| {
        for keys_in in [
            KeysIn::Store,
            KeysIn::Service,
            KeysIn::Gateway,
            KeysIn::Asker,
        ] {
            scope.spawn(move || in_one_mode(keys_in));
        }
    });
}

#[test]
fn on_sqlite() {
    check(None);
}

#[test]
#[ignore = "needs redis-server"]
fn on_redis_and_its_cluster_in_both_ways_of_counting() {
    for redis in [Redis::single(), Redis::cluster()] {
        for counting in ["exact", "local-first"] {
            check(Some((&redis, counting)));
        }
    }
}
