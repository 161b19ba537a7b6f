//! What each limit would have to be. The engine is the judge: that value must refuse nobody, and
//! one less somebody.

use crate::{Folder, cases::traces};
use rand::RngExt;
use ringlimit::Policy;
use ringlimit_harness::{
    generate::{Rng, rng},
    record::{Event, Op, Record},
    replay::{self, Clock, Local, Replayed, Wanted, input::trace::parse_line, timeline::Timeline},
};
use serde_json::{Value, json};

fn replayed(policy: &Policy, records: Vec<Record>) -> Replayed {
    let timeline = Timeline::of_records("t", records).unwrap().sort().unwrap();
    let clock = Clock::new(&timeline, std::slice::from_ref(policy)).unwrap();
    let backend = Local::start(policy, clock, &timeline).unwrap();
    replay::run(timeline, policy, backend, clock, Wanted::default()).unwrap()
}

/// The policy with one value in this field of a limit, whatever the plan. `None` if no policy can
/// have that value, or if a plan would scale the burst.
fn with_value(policy: &Policy, name: &str, field: &str, value: u64) -> Option<Policy> {
    let mut file: toml::Table = policy.to_toml().parse().unwrap();
    let limits = file.get_mut("limits").and_then(toml::Value::as_array_mut);
    for limit in limits
        .into_iter()
        .flatten()
        .filter(|it| it["name"].as_str() == Some(name))
    {
        limit[field] = i64::try_from(value).ok()?.into();
    }
    let plans = file.get_mut("plans").and_then(toml::Value::as_table_mut);
    for (_, plan) in plans.into_iter().flatten() {
        let own = plan
            .get_mut("limits")
            .and_then(|it| it.as_table_mut()?.remove(name));
        if own.is_some() && field == "burst" {
            return None;
        }
    }
    Policy::from_toml(&file.to_string()).ok()
}

/// Gives how many values it could try.
fn check_every_limit(policy: &Policy, trace: &str, place: &str) -> usize {
    let records = Vec::from_iter(
        trace
            .lines()
            .map(|line| parse_line(line.as_bytes()).unwrap()),
    );
    let mut tried = 0;
    let named = |name| !["ip", "action", "api_requests_per_minute"].contains(&name);
    for sizing in replayed(policy, records.clone())
        .sizing
        .iter()
        .filter(|it| named(it.name))
    {
        let (name, field, lowest) = (sizing.name, sizing.field, sizing.highest());
        let refused_at = |value| {
            let mut changed = Vec::new();
            for mut record in records.iter().cloned() {
                match &mut record.event {
                    Event::Op(Op::OwnLimit { limit, .. }) if limit == name && field == "burst" => {
                        return None;
                    }
                    Event::Op(Op::OwnLimit { limit, .. }) if limit == name => continue,
                    Event::Op(Op::Policy(policy)) => {
                        **policy = with_value(policy, name, field, value)?
                    }
                    _ => {}
                }
                changed.push(record);
            }
            let replayed = replayed(&with_value(policy, name, field, value)?, changed);
            Some(replayed.counts.denied.by(name) + replayed.would_deny.get(name).unwrap_or(&0))
        };
        let below = lowest
            .checked_sub(1)
            .map(|it| it.min(sizing.limit.kind().highest_limit()));
        let (at, below) = (refused_at(lowest), below.and_then(refused_at));
        assert!(
            matches!(at, None | Some(0)),
            "{name} refuses {at:?} at {lowest} in {place}"
        );
        assert_ne!(
            below,
            Some(0),
            "{name} refuses nobody below {lowest} in {place}"
        );
        tried += usize::from(at.is_some()) + usize::from(below.is_some());
    }
    tried
}

#[test]
fn the_value_for_all_clients_is_exact_in_the_conformance_traces() {
    let cases = ["limits", "kinds"].into_iter().flat_map(traces);
    let check = |case: crate::cases::Case| {
        check_every_limit(
            &Policy::from_toml(&case.policy).unwrap(),
            &case.trace,
            &case.name,
        )
    };
    let tried: usize = cases.map(check).sum();
    assert!(tried >= 80, "only {tried} values were tried");
}

fn pick<'a>(choices: &[&'a str], rng: &mut Rng) -> &'a str {
    choices[rng.random_range(0..choices.len())]
}

/// Limits so tight that each refuses, and so changes what the others see.
fn tight_policy(rng: &mut Rng) -> Policy {
    let limit = |number| {
        let kind = pick(
            &[
                "per = '3s'",
                "per = '2m'",
                "per = '7s', burst = 6",
                "resets = 'day'",
                "in_flight = true",
            ],
            rng,
        );
        let by = pick(&["", "'account'", "'address'", "'account', 'user'"], rng);
        let more = match kind.starts_with("in_flight") {
            true => "",
            false => pick(&["", "", ", counts = 'tokens'", ", shadow = true"], rng),
        };
        let value = rng.random_range(1..if kind.starts_with("resets") { 60 } else { 12 });
        format!("{{ name = 'l{number}', limit = {value}, by = [{by}], {kind}{more} }}")
    };
    let limits = Vec::from_iter((0..4).map(limit)).join(", ");
    let layers = "ip.limit = 40\ntiers = [{ min_spend = 0, rpm = 25 }]\nactions.cancel = 4";
    Policy::from_toml(&format!(
        "strict = {}\n{layers}\nlimits = [{limits}]",
        rng.random::<bool>()
    ))
    .unwrap()
}

/// It runs over a midnight.
fn busy_trace(rng: &mut Rng) -> String {
    let mut millis = 86_300_000u64;
    let record = |_| {
        millis += rng.random_range(0..3000);
        let (t, id) = (millis as f64 / 1000.0, pick(&["r1", "r2", "r3"], rng));
        let amounts = json!({"tokens": rng.random_range(1..6)});
        let mut record = json!({
            "t": t, "ip": pick(&["192.0.2.1", "192.0.2.2"], rng), "account": pick(&["a", "b"], rng),
            "action": pick(&["cancel", "add", "add"], rng), "attributes": {"user": pick(&["x", "y"], rng)},
            "amounts": amounts, "cost": rng.random_range(1..3), "duration": rng.random_range(0..4),
        });
        match rng.random_range(0..4) {
            0 => record = json!({"t": t, "op": "settle", "id": id, "amounts": amounts}),
            1 => record["repeat"] = rng.random_range(1..6).into(),
            _ => record["id"] = id.into(),
        }
        format!("{record}\n")
    };
    (0..120).map(record).collect()
}

#[test]
fn it_is_exact_where_limits_of_every_kind_get_in_each_others_way() {
    let check = |seed| {
        let mut rng = rng(seed);
        check_every_limit(
            &tight_policy(&mut rng),
            &busy_trace(&mut rng),
            &format!("seed {seed}"),
        )
    };
    let tried: usize = (0..60).map(check).sum();
    assert!(tried >= 400, "only {tried} values were tried");
}

/// The account `cN` makes N requests at once, for N up to 1,000. Those up to 10 are on a plan.
fn ladder(limit: &str) -> Folder {
    let plan = |n| json!({"t": 0, "op": "plan", "account": format!("c{n}"), "plan": "small"});
    // One request of this cost stands for them where places are not counted.
    let request = |n: u32| match limit.contains("in_flight") {
        true => json!({"t": 0, "account": format!("c{n}"), "repeat": n, "duration": 1}),
        false => json!({"t": 0, "account": format!("c{n}"), "cost": n}),
    };
    let records = (1..=10).map(plan).chain((1..=1000).map(request));
    let policy = format!(
        "tiers = []\nlimits = [{{ name = 'l', limit = 20, by = ['account'], {limit} }}]\nplans.small.limits.l = 8"
    );
    (Folder::new().with("p", policy)).with(
        "t.jsonl",
        String::from_iter(records.map(|it| format!("{it}\n"))),
    )
}

#[test]
fn each_share_has_its_value_for_every_kind_and_by_plan() {
    let kinds = [
        "per = '1m'",
        "per = '1s', burst = 20",
        "resets = 'day'",
        "in_flight = true",
    ];
    for kind in kinds {
        let summary = ladder(kind).run("replay t.jsonl --policy p --json").json();
        let all = &summary["sizing"][0];
        let figures =
            |it: &Value| json!([it["plan"], it["clients"], it["needed"], it["above_limit"]]);
        let needed = |[a, b, c, d]: [u32; 4]| json!({"90": a, "99": b, "99.9": c, "100": d});
        let expected = [
            json!([null, 1000, needed([900, 990, 999, 1000]), 982]),
            json!([null, 990, needed([901, 991, 1000, 1000]), 980]),
            json!(["small", 10, needed([9, 10, 10, 10]), 2]),
        ];
        assert_eq!(
            [all, &all["plans"][0], &all["plans"][1]].map(figures),
            expected,
            "{kind}"
        );
        let above = json!([{"client": "c10", "needed": 10, "limit": 8}, {"client": "c9", "needed": 9, "limit": 8}]);
        assert_eq!(
            (&all["plans"][1]["above"], &all["above"][0]["client"]),
            (&above, &json!("c1000"))
        );
        assert_eq!(
            all["field"],
            if kind.contains("burst") {
                "burst"
            } else {
                "limit"
            }
        );
    }
}

#[test]
fn the_summary_and_the_report_show_the_shares_and_who_lies_above() {
    let folder = ladder("per = '1m'");
    let ran = folder.run("replay t.jsonl --policy p --report r");
    let words = Vec::from_iter(ran.output().split_whitespace()).join(" ");
    for row in [
        "l 8 to 20 per minute 1,000 900 990 999 1,000 982 c1000 (1,000), c999 (999), c998 (998)",
        "plan small 8 per minute 10 9 10 10 10 2 c10 (10), c9 (9)",
    ] {
        assert!(words.contains(row), "no {row:?} in {words}");
    }
    let page = folder.read("r");
    for part in [
        "<td>900</td><td>990</td><td>999</td>",
        "l, plan small",
        "99%: 991",
        ">c1000</bdi>",
        "<polygon",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn the_layers_and_each_action_are_sized_and_keys_stay_masked() {
    let trace = r#"{"t": 0, "ip": "2001:db8::1", "account": "a", "action": "Cancel", "repeat": 200, "attributes": {"api_key": "sk-live-0123456789abcdef"}}
        {"t": 0, "ip": "192.0.2.1", "account": "b", "action": "cancel"}"#;
    let policy = "limits = [{ name = 'l', limit = 1, per = '1s', by = ['address', 'api_key', 'account'], shadow = true }]";
    let summary = (Folder::new().with("t.jsonl", trace).with("p", policy))
        .run("replay t.jsonl --policy p --json")
        .json();
    let row = |it: &Value| {
        json!([
            it["name"],
            it["action"],
            it["needed"]["100"],
            it["above"][0]["client"]
        ])
    };
    let rows = json!([
        ["ip", null, 200, null],
        ["api_requests_per_minute", null, 30, null],
        // The account stops at 120, and the action must not be the one that refuses the next.
        ["action", "cancel", 121, "a"],
        ["l", null, 30, "2001:db8::/64, ****cdef, a"],
    ]);
    assert_eq!(
        Value::from_iter(summary["sizing"].as_array().unwrap().iter().map(row)),
        rows
    );
}
