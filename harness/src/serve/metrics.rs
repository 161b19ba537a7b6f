//! What `/metrics` shows. Labels come from the code and the policy, never from a client.

use super::{connection::Capacity, layers::Layers, report::Observer, stderr, store::Store};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, prometheus_text},
    metrics::{
        counter::{ConstCounter, Counter},
        gauge::ConstGauge,
    },
    registry::Registry,
};
use ringlimit::{Layer, Limiter, http::Counters, redis};
use std::{
    collections::BTreeMap,
    fmt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub(super) struct Metrics {
    layers: Layers,
    store: Store,
    capacity: &'static Capacity,
    observer: &'static Observer,
    shadow: bool,
    reloads: Counter,
    failed_reloads: Counter,
    /// It publishes nothing else, so it is Relaxed.
    is_policy_stale: AtomicBool,
    pub(super) upstream_errors: Counter,
    pub(super) upstream_timeouts: Counter,
}

type Labels = Vec<(&'static str, &'static str)>;

impl Metrics {
    pub(super) fn new(
        layers: Layers,
        store: Store,
        capacity: &'static Capacity,
        observer: &'static Observer,
        shadow: bool,
    ) -> Metrics {
        Metrics {
            layers,
            store,
            capacity,
            observer,
            shadow,
            is_policy_stale: AtomicBool::new(false),
            reloads: Counter::default(),
            failed_reloads: Counter::default(),
            upstream_errors: Counter::default(),
            upstream_timeouts: Counter::default(),
        }
    }

    pub(super) fn count_reload(&self, has_worked: bool) {
        self.is_policy_stale.store(!has_worked, Relaxed);
        match has_worked {
            true => self.reloads.inc(),
            false => self.failed_reloads.inc(),
        };
    }

    /// This reads whole tables of windows, which takes milliseconds.
    pub(super) fn render(&self) -> String {
        let mut page = Page(Registry::with_prefix("ringlimit"));
        self.add_requests(&mut page);
        self.add_windows(&mut page);
        self.add_server(&mut page);
        if let Store::Redis(store) = &self.store {
            add_fleet(&mut page, store.counters());
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &page.0).expect("a string grows");
        text
    }

    fn add_requests(&self, page: &mut Page) {
        let counters = Vec::from_iter(self.layers.all().map(|layer| layer.counters()));
        let sum = |count: &dyn Fn(&Counters) -> u64| counters.iter().map(count).sum();
        let outcomes = by(
            "outcome",
            [
                ("admitted", sum(&Counters::admitted)),
                ("unauthorized", sum(&Counters::unauthorized)),
                ("invalid", sum(&Counters::invalid)),
                ("unavailable", sum(&Counters::unavailable)),
            ],
        );
        let denied = [Layer::Ip, Layer::Account, Layer::Action]
            .map(|layer| (layer.as_str(), sum(&|counters| counters.denied(layer))));
        let (mut admitted_by, mut denied_by) = (BTreeMap::new(), BTreeMap::new());
        for limit in self.layers.all().flat_map(|layer| layer.limit_counters()) {
            *admitted_by.entry(limit.name()).or_default() += limit.admitted();
            *denied_by.entry(limit.name()).or_default() += limit.denied();
        }
        let denied = (denied.into_iter().chain(denied_by))
            .map(|(name, count)| (vec![("outcome", "denied"), ("layer", name)], count));
        page.counter(
            "requests",
            "Requests by what became of them, or in shadow mode would have.",
            outcomes.chain(denied),
        );
        page.counter(
            "limit_admitted",
            "Admitted requests that a named limit has counted.",
            by("limit", admitted_by),
        );
        page.counter(
            "unreadable_settlements",
            "Answers whose X-RateLimit-Settle could not be followed.",
            one(sum(&Counters::unreadable_settlements)),
        );
        page.counter(
            "upstream_failures",
            "Admitted requests that the upstream did not answer.",
            by(
                "status",
                [
                    ("502", self.upstream_errors.get()),
                    ("504", self.upstream_timeouts.get()),
                ],
            ),
        );
        page.counter(
            "key_lookups",
            "Questions to the service at --auth-url.",
            by(
                "result",
                self.layers
                    .key_service
                    .iter()
                    .flat_map(|service| service.questions()),
            ),
        );
        page.counter(
            "unknown_plans",
            "Answers of that service that named a plan which the policy lacks.",
            (self.layers.key_service.iter()).flat_map(|service| one(service.unknown_plans())),
        );
    }

    fn add_windows(&self, page: &mut Page) {
        let store = &self.store;
        let (tracked, in_outages) = match store {
            Store::Sqlite(local) => (local.limiter.tracked_addresses(), 0),
            Store::Redis(store) => (store.tracked_addresses(), store.local_decisions()),
        };
        page.gauge(
            "tracked_addresses",
            "Addresses with a window in this process that still counts.",
            one(tracked as u64),
        );
        page.counter(
            "overflowed_requests",
            "Addresses that a full table forgot to make room for a new one.",
            one(store.overflowed_addresses()),
        );
        let tracked = |limiter: &Limiter, name: &str| Some(limiter.tracked_keys(name)? as u64);
        page.gauge(
            "limit_tracked_keys",
            "Keys of a named limit with a window that still counts.",
            by("limit", store.of_each_limit(tracked)),
        );
        page.counter(
            "limit_overflowed",
            "Keys of a named limit that its full table forgot to make room for a new one.",
            by(
                "limit",
                store.of_each_limit(Limiter::limit_overflowed_requests),
            ),
        );
        if let Store::Sqlite(local) = store {
            page.counter(
                "window_save_failures",
                "Times that the windows could not be saved beside the database.",
                one(local.window_file.failures()),
            );
        }
        page.counter(
            "outage_decisions",
            "Decisions made in this process because Redis was silent.",
            one(in_outages),
        );
    }

    fn add_server(&self, page: &mut Page) {
        let capacity = self.capacity;
        page.gauge(
            "connections",
            "Open connections from clients.",
            one(capacity.connections() as u64),
        );
        page.gauge(
            "reserved_bytes",
            "The part of --max-memory that is in use.",
            one(capacity.leased_bytes() as u64),
        );
        page.counter(
            "shed",
            "Connections and requests turned away for want of room.",
            one(capacity.shed()),
        );
        page.counter(
            "policy_reloads",
            "Policies put in force by SIGHUP.",
            one(self.reloads.get()),
        );
        page.counter(
            "policy_reload_failures",
            "Policies refused on SIGHUP.",
            one(self.failed_reloads.get()),
        );
        page.gauge(
            "policy_stale",
            "1 if the last policy was refused, so that an older one is in force.",
            one(u64::from(self.is_policy_stale.load(Relaxed))),
        );
        let log = self.observer.log.iter();
        let log = log.map(|log| ("log", log.lines.dropped()));
        page.counter(
            "dropped_lines",
            "Lines that could not be written in time.",
            by("output", log.chain([("stderr", stderr::LINES.dropped())])),
        );
        page.gauge("shadow", "1 in shadow mode.", one(u64::from(self.shadow)));
    }
}

fn add_fleet(page: &mut Page, counters: redis::Counters) {
    let local = counters.decided_locally();
    let steps = local + counters.asked().map(|(_, steps)| steps).sum::<u64>();
    page.counter(
        "local_steps",
        "Steps decided with no round trip to Redis.",
        one(local),
    );
    page.counter(
        "redis_steps",
        "Steps for which Redis was asked, and why.",
        by("reason", counters.asked()),
    );
    page.add(
        "local_share",
        "The share of all steps so far that took no round trip.",
        one(local as f64 / steps.max(1) as f64),
        ConstGauge::new,
    );
    page.add(
        "oldest_unsent_seconds",
        "The age of the oldest charge that Redis has not confirmed.",
        one(counters.oldest_unsent().as_secs_f64()),
        ConstGauge::new,
    );
}

fn one<T>(value: T) -> [(Labels, T); 1] {
    [(Labels::new(), value)]
}

fn by<T>(
    label: &'static str,
    values: impl IntoIterator<Item = (&'static str, T)>,
) -> impl Iterator<Item = (Labels, T)> {
    (values.into_iter()).map(move |(name, value)| (vec![(label, name)], value))
}

struct Page(Registry);

impl Page {
    /// Its name gains `_total`.
    fn counter(
        &mut self,
        name: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        self.add(name, help, values, ConstCounter::new);
    }

    fn gauge(
        &mut self,
        name: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        self.add(name, help, values, ConstGauge::new);
    }

    fn add<T, M>(
        &mut self,
        name: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels, T)>,
        metric: fn(T) -> M,
    ) where
        M: EncodeMetric + fmt::Debug + Send + Sync + 'static,
    {
        let series = values
            .into_iter()
            .map(|(labels, value)| (labels, metric(value)));
        let series = series.collect();
        self.0
            .register_collector(Box::new(Family { name, help, series }));
    }
}

#[derive(Debug)]
struct Family<M> {
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, M)>,
}

impl<M: EncodeMetric + fmt::Debug + Send + Sync + 'static> Collector for Family<M> {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Some((_, first)) = self.series.first() else {
            return Ok(());
        };
        let mut encoder =
            encoder.encode_descriptor(self.name, self.help, None, first.metric_type())?;
        if let [(labels, only)] = &self.series[..]
            && labels.is_empty()
        {
            return only.encode(encoder);
        }
        (self.series.iter())
            .try_for_each(|(labels, metric)| metric.encode(encoder.encode_family(labels)?))
    }
}
