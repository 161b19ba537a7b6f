//! The manual's policy fields, headers and recipes say what the library does.

use crate::rig::{Rig, ip};
use ringlimit::{Limiter, Policy, Report, Request};
use std::collections::{BTreeMap, BTreeSet};

const POLICY: &str = include_str!("../../../docs/policy.md");
const RECIPES: &str = include_str!("../../../docs/quotas.md");

/// The text under a heading, from the first mark to the second.
fn between(page: &'static str, heading: &str, from: &str, to: &str) -> &'static str {
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
    let (_, rest) = section.split_once(from).unwrap();
    rest.split_once(to).unwrap().0
}

fn in_backticks(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn reference() -> &'static str {
    between(POLICY, "Writing a policy", "```toml\n", "```")
}

fn recipe(heading: &str) -> Rig {
    let policy = Policy::from_toml(between(RECIPES, heading, "```toml\n", "```")).unwrap();
    policy.check_supplied(true).unwrap();
    let rig = Rig::default();
    rig.limiter.set_policy(policy).unwrap();
    rig
}

/// How many requests are admitted, and what refuses the next.
fn until_refused(mut decide: impl FnMut(u32) -> Report) -> (u32, &'static str) {
    (0..100_000)
        .find_map(|turn| Some((turn, decide(turn).denied_by()?)))
        .unwrap()
}

#[test]
fn the_reference_policy_has_every_field() {
    let policy = Policy::from_toml(reference()).unwrap();
    policy.check_supplied(true).unwrap();
    // An unknown field's error lists the known ones.
    let known = |table: &str| {
        let error = Policy::from_toml(&format!("{table}\nunknown = 1")).unwrap_err();
        let error = error.to_string();
        BTreeSet::from_iter(in_backticks(&error).skip(1).map(str::to_owned))
    };
    let first_word = |text: &str| {
        let mut words = text.trim_start_matches('[').split([' ', '.', ']']);
        words.next().unwrap().to_owned()
    };
    let first_words = |lines: &str| BTreeSet::from_iter(lines.lines().map(first_word));
    let (top, tables) = reference().split_once("\n\n").unwrap();
    let mut shown = BTreeMap::<_, BTreeSet<_>>::new();
    for (table, fields) in tables.split("\n\n").filter_map(|it| it.split_once('\n')) {
        let table = table.split(' ').next().unwrap();
        shown.entry(table).or_default().extend(first_words(fields));
    }
    let names = shown
        .keys()
        .copied()
        .map(first_word)
        .chain(first_words(top));
    assert_eq!(BTreeSet::from_iter(names), known(""));
    for (table, fields) in shown {
        if !["actions", "attributes"].contains(&&*first_word(table)) {
            assert_eq!(fields, known(table), "{table}");
        }
    }
}

#[test]
fn the_table_of_headers_has_every_header() {
    let rows = between(POLICY, "Headers", "---|\n", "\n\n").lines();
    let names = rows.flat_map(|row| in_backticks(row.split('|').nth(1).unwrap()));
    let names = Vec::from_iter(names.map(|name| name.replace("NAME", "tokens")));
    assert_eq!(
        names,
        Policy::from_toml(reference()).unwrap().header_names()
    );
}

#[test]
fn the_table_of_tiers_is_the_default() {
    let rows = between(POLICY, "Tiers and plans", "---|\n", "\n\n").replace(',', "");
    let figures = Vec::<u64>::from_iter(rows.split('|').filter_map(|it| it.trim().parse().ok()));
    let (minimums, limits): (Vec<_>, Vec<_>) = (Limiter::default().policy().tiers())
        .map(|(minimum, rpm)| (minimum.units() / 100_000_000, u64::from(rpm)))
        .unzip();
    assert_eq!([minimums, limits].concat(), figures);
}

#[test]
fn the_daily_quota_ends_at_1000_and_a_plan_raises_it() {
    let rig = recipe("A daily quota");
    let each_second = |turn: u32| rig.at(turn.into()).decide(Request::new());
    assert_eq!(until_refused(each_second), (1000, "daily"));
    rig.acme.set_plan(Some("pro")).unwrap();
    assert!(rig.decide(Request::new()).is_admitted());
}

#[test]
fn the_bucket_admits_50_at_once_and_then_10_a_second() {
    let rig = recipe("A steady rate with bursts");
    assert_eq!(
        until_refused(|_| rig.decide(Request::new())),
        (50, "smooth")
    );
    assert_eq!(
        until_refused(|_| rig.at(1.0).decide(Request::new())),
        (10, "smooth")
    );
}

#[cfg(feature = "time-zones")]
#[test]
fn the_monthly_quota_ends_with_the_month_in_berlin() {
    let (rig, february) = (recipe("A monthly quota"), 1_801_436_400.0);
    let chat = |time| {
        rig.at(time)
            .decide(Request::new().amounts(&[("tokens", 1_000_000_000)]))
    };
    assert_eq!(until_refused(|_| chat(february - 1.0)), (5, "monthly"));
    assert!(chat(february).is_admitted());
}

#[test]
fn the_fifth_stream_is_refused() {
    let rig = recipe("Streams at once");
    let streams = [(); 5].map(|()| rig.decide(Request::new().path("/chat")));
    assert_eq!(
        streams.each_ref().map(Report::status),
        [200, 200, 200, 200, 429]
    );
}

#[test]
fn the_shadow_only_reports() {
    let rig = recipe("Trying a limit");
    let ask = || rig.anonymous(Request::new().address(ip("192.0.2.1")));
    let reports = Vec::from_iter((0..101).map(|_| ask()));
    assert!(reports.iter().all(Report::is_admitted));
    assert_eq!(
        reports.iter().position(|it| it.would_deny().eq(["trial"])),
        Some(100)
    );
}

#[test]
fn the_login_limit_stops_guesses_at_one_name_and_at_many() {
    let rig = recipe("A login limit");
    let login = |address, user: &str| {
        let request = Request::new().address(ip(address)).path("/login");
        rig.anonymous(request.attributes(&[("user", user)]))
    };
    assert_eq!(until_refused(|_| login("192.0.2.1", "al")), (5, "login"));
    assert!(login("192.0.2.2", "al").is_admitted());
    let many = |turn: u32| login("192.0.2.3", &turn.to_string());
    assert_eq!(until_refused(many), (50, "login-address"));
}

#[test]
fn the_login_limit_for_gateways_needs_no_body() {
    let text = between(
        RECIPES,
        "A login limit",
        "by address there:\n\n```toml\n",
        "```",
    );
    let policy = Policy::from_toml(text).unwrap();
    policy.check_supplied_without_bodies().unwrap();
    let rig = recipe("A login limit");
    assert!(
        rig.limiter
            .policy()
            .check_supplied_without_bodies()
            .is_err()
    );
    rig.limiter.set_policy(policy).unwrap();
    let login = |_| rig.anonymous(Request::new().address(ip("192.0.2.1")).path("/login"));
    assert_eq!(until_refused(login), (20, "login-address"));
}

#[test]
fn model_tokens_count_as_they_are_settled() {
    let rig = recipe("Model tokens");
    let chat = |_| {
        let mut report = rig.decide(Request::new().path("/chat/new"));
        if let Some(reservation) = report.take_reservation() {
            reservation.settle(&[("tokens", 1000)]);
        }
        report
    };
    assert_eq!(until_refused(chat), (97, "tokens"));
}
