//! What the targets for traffic files share: a whole replay, from bytes to the report.

use ringlimit::Policy;
use ringlimit_harness::replay::{
    self, Clock, Counts, Local, Wanted,
    input::{Format, Options},
    report,
};
use std::sync::LazyLock;

/// So low that a few lines meet every kind of refusal.
const POLICY: &str = r#"
    ip = { limit = 3, blocked = ["203.0.113.66"] }
    header_styles = ["x-ratelimit", "ietf", "sdk"]
    tiers = [{ min_spend = "0", rpm = 2 }]
    actions = { cancel = 1 }
    limits = [
        { name = "login", limit = 1, per = "2s", by = ["user"] },
        { name = "tokens", limit = 5, per = "1h", by = ["account"], counts = "tokens" },
        { name = "pace", limit = 1, per = "300ms", burst = 5, by = ["account"], counts = "tokens" },
        { name = "monthly", limit = 6, resets = "billing", time_zone = "Europe/Berlin", by = ["account"] },
        { name = "streams", limit = 2, in_flight = true, by = ["account", "address"] },
        { name = "trial", limit = 1, per = "10s", by = [], shadow = true },
    ]
    plans = { pro = { rpm = 4, limits = { tokens = 9, pace = 0 } } }
    attributes = { user = "param:user" }
    routes = [{ path = "/login/{user}", public = true }]
"#;

/// The policy, and the one that it is compared with.
static POLICIES: LazyLock<[Policy; 2]> =
    LazyLock::new(|| [Policy::from_toml(POLICY).unwrap(), Policy::default()]);

/// The dictionaries offer this as a name. It must never reach the report as markup.
const MARKUP: &str = "<fuzz>";

/// `None` if the file is refused.
pub fn replay(bytes: &[u8], format: Format, options: &Options) -> Option<Counts> {
    let named = |error: &_| assert!(format!("{error}").starts_with("input: "), "{error}");
    let timeline = options
        .read("input", bytes, format, &*POLICIES)
        .inspect_err(named);
    let timeline = timeline.ok()?.sort().ok()?;
    let (clock, [policy, other]) = (Clock::new(&timeline, &*POLICIES).ok()?, &*POLICIES);

    let backend = Local::start(policy, clock, &timeline).unwrap();
    let mut decisions = Vec::new();
    let wanted = Wanted {
        decisions: Some(&mut decisions),
        profile: true,
        against: Some(("other", other)),
        ..Wanted::default()
    };
    let replayed = replay::run(timeline, policy, backend, clock, wanted).unwrap();

    let lines = serde_json::Deserializer::from_slice(&decisions).into_iter();
    let admitted =
        lines.map(|line: Result<serde_json::Value, _>| line.unwrap()["admitted"].as_u64());
    assert_eq!(
        admitted.sum::<Option<u64>>(),
        Some(replayed.counts.admitted)
    );
    for sizing in &replayed.sizing {
        let by_plan = sizing.plans.iter().map(|(_, group)| group.clients);
        assert!(sizing.plans.is_empty() || by_plan.sum::<u64>() == sizing.all.clients);
        assert!(sizing.all.needed.is_sorted());
    }
    serde_json::to_string(&replayed).unwrap();
    let page = report::page(&replayed, replayed.profile.as_ref().unwrap()).unwrap();
    assert!(!page.contains(MARKUP));
    let mut summary = Vec::new();
    report::write_summary(&mut summary, &replayed, replayed.profile.as_ref().unwrap()).unwrap();
    assert!(
        !summary
            .iter()
            .any(|&byte| byte.is_ascii_control() && byte != b'\n')
    );
    Some(replayed.counts)
}
