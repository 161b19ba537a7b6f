//! What the targets for traffic files share: a whole replay, from bytes to the report.

use ringlimit::{Money, Policy};
use ringlimit_harness::replay::{
    self, Counts, Local, Wanted,
    input::{Format, Options},
    report,
    timeline::Timeline,
};

/// The dictionaries offer this as a name. It must never reach the report as markup.
const MARKUP: &str = "<fuzz>";

/// `None` if the file is refused.
pub fn replay(bytes: &[u8], format: Format, options: &Options) -> Option<Counts> {
    let mut timeline = Timeline::default();
    if let Err(error) = options.read("input", bytes, format, &mut timeline) {
        assert!(error.to_string().starts_with("input: "), "{error}");
        return None;
    }
    let timeline = timeline.sort().ok()?;

    // So low that a few lines meet every kind of refusal.
    let policy = Policy::builder().ip_limit(3).tiers([(Money::ZERO, 2)]);
    let policy = policy.actions([("cancel", 1)]).build().unwrap();
    let mut backend = Local::new(policy.clone(), timeline.most_addresses_at_once()).unwrap();
    let mut decisions = Vec::new();
    let wanted = Wanted {
        decisions: Some(&mut decisions),
        profile: true,
    };
    let replayed = replay::run(timeline, &policy, &mut backend, wanted).unwrap();

    let lines = serde_json::Deserializer::from_slice(&decisions).into_iter();
    let admitted =
        lines.map(|line: Result<serde_json::Value, _>| line.unwrap()["admitted"].as_u64());
    assert_eq!(
        admitted.sum::<Option<u64>>(),
        Some(replayed.counts.admitted)
    );
    let page = report::page(&replayed, replayed.profile.as_ref().unwrap()).unwrap();
    assert!(!page.contains(MARKUP));
    Some(replayed.counts)
}
