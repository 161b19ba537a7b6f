//! Prometheus text. Every label is a constant, so nothing that a client sends can reach one.

use super::store::Gauges;
use ringlimit::{Layer, http::RateLimitLayer};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts something rare. It publishes nothing else, so it is Relaxed.
#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub(super) fn count(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub(super) struct Metrics {
    layer: RateLimitLayer,
    shadow: bool,
    pub(super) reloads: Counter,
    pub(super) failed_reloads: Counter,
    pub(super) upstream_errors: Counter,
    pub(super) upstream_timeouts: Counter,
}

impl Metrics {
    pub(super) fn new(layer: RateLimitLayer, shadow: bool) -> Metrics {
        Metrics {
            layer,
            shadow,
            reloads: Counter::default(),
            failed_reloads: Counter::default(),
            upstream_errors: Counter::default(),
            upstream_timeouts: Counter::default(),
        }
    }

    pub(super) fn render(&self, gauges: Gauges) -> String {
        let counters = self.layer.counters();
        let outcome = |name: &str, count| (format!(r#"{{outcome="{name}"}}"#), count);
        let denied = |layer: Layer| {
            let labels = format!(r#"{{outcome="denied",layer="{}"}}"#, layer.as_str());
            (labels, counters.denied(layer))
        };
        let plain = |value| [(String::new(), value)];
        [
            family(
                "requests_total",
                "Requests by what became of them, or in shadow mode would have.",
                [
                    outcome("admitted", counters.admitted()),
                    outcome("unauthorized", counters.unauthorized()),
                    outcome("invalid", counters.invalid()),
                    outcome("unavailable", counters.unavailable()),
                    denied(Layer::Ip),
                    denied(Layer::Account),
                    denied(Layer::Action),
                ],
            ),
            family(
                "tracked_addresses",
                "Addresses with a window in this process that still counts.",
                plain(gauges.tracked_addresses as u64),
            ),
            family(
                "overflowed_requests_total",
                "Requests whose address found no room for a window of its own.",
                plain(gauges.overflowed_requests),
            ),
            family(
                "outage_decisions_total",
                "Decisions made in this process because Redis was silent.",
                plain(gauges.outage_decisions),
            ),
            family(
                "policy_reloads_total",
                "Policies put in force by SIGHUP.",
                plain(self.reloads.get()),
            ),
            family(
                "policy_reload_failures_total",
                "Policies refused on SIGHUP.",
                plain(self.failed_reloads.get()),
            ),
            family(
                "upstream_failures_total",
                "Admitted requests that the upstream did not answer.",
                [
                    (r#"{status="502"}"#.into(), self.upstream_errors.get()),
                    (r#"{status="504"}"#.into(), self.upstream_timeouts.get()),
                ],
            ),
            family("shadow", "1 in shadow mode.", plain(self.shadow.into())),
        ]
        .concat()
    }
}

fn family<const N: usize>(name: &str, help: &str, samples: [(String, u64); N]) -> String {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let samples = samples.map(|(labels, value)| format!("ringlimit_{name}{labels} {value}\n"));
    format!("# HELP ringlimit_{name} {help}\n# TYPE ringlimit_{name} {kind}\n") + &samples.concat()
}
