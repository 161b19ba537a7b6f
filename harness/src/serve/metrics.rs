//! What `/metrics` shows. Labels come from the code and the policy, never from a client.

use super::{
    connection::Capacity,
    layers::Layers,
    metrics_page::{Page, by, one},
    report::Observer,
    stderr,
    store::Store,
};
use prometheus_client::metrics::{counter::Counter, gauge::ConstGauge};
use ringlimit::{Layer, Limit, Limiter, Plan, http::Counters, redis};
use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub(super) struct Metrics {
    layers: Layers,
    store: Store,
    capacity: &'static Capacity,
    observer: &'static Observer,
    shadow: bool,
    reloads: Counter,
    failed_reloads: Counter,
    policy: Mutex<LoadedPolicy>,
    pub(super) bad_questions: Counter,
    pub(super) upstream_errors: Counter,
    pub(super) upstream_timeouts: Counter,
}

struct LoadedPolicy {
    hash: String,
    /// A later one has been refused.
    is_stale: bool,
}

impl Metrics {
    pub(super) fn new(
        layers: Layers,
        store: Store,
        capacity: &'static Capacity,
        observer: &'static Observer,
        shadow: bool,
        policy_hash: String,
    ) -> Metrics {
        Metrics {
            layers,
            store,
            capacity,
            observer,
            shadow,
            policy: Mutex::new(LoadedPolicy {
                hash: policy_hash,
                is_stale: false,
            }),
            reloads: Counter::default(),
            failed_reloads: Counter::default(),
            bad_questions: Counter::default(),
            upstream_errors: Counter::default(),
            upstream_timeouts: Counter::default(),
        }
    }

    /// `hash` is that of the new policy, or `None` if it was refused.
    pub(super) fn count_reload(&self, hash: Option<String>) {
        let mut policy = self.policy();
        policy.is_stale = hash.is_none();
        match hash {
            Some(hash) => {
                policy.hash = hash;
                self.reloads.inc()
            }
            None => self.failed_reloads.inc(),
        };
    }

    fn policy(&self) -> MutexGuard<'_, LoadedPolicy> {
        self.policy.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// This reads whole tables of windows, which takes milliseconds.
    pub(super) fn render(&self, is_store_up: bool) -> String {
        let mut page = Page::new();
        self.add_requests(&mut page);
        self.add_figures(&mut page);
        self.add_windows(&mut page);
        self.add_server(&mut page);
        self.layers.desk.add_metrics(&mut page);
        if let Store::Redis(store) = &self.store {
            add_fleet(&mut page, store.counters());
            let help = "1 if Redis can decide requests now.";
            page.gauge("redis_up", help, one(u64::from(is_store_up)));
        }
        page.into_text()
    }

    fn add_requests(&self, page: &mut Page) {
        let counters = Vec::from_iter(self.layers.all().map(|layer| layer.counters()));
        let sum = |count: &dyn Fn(&Counters) -> u64| counters.iter().map(count).sum();
        let outcomes = by(
            "outcome",
            [
                ("admitted", sum(&Counters::admitted)),
                ("unauthorized", sum(&Counters::unauthorized)),
                ("blocked", sum(&Counters::blocked)),
                ("invalid", sum(&Counters::invalid)),
                ("unavailable", sum(&Counters::unavailable)),
            ],
        );
        let denied = [Layer::Ip, Layer::Account, Layer::Action]
            .map(|layer| (layer.as_str(), sum(&|counters| counters.denied(layer))));
        let (mut admitted_by, mut denied_by) = (BTreeMap::new(), BTreeMap::new());
        let mut would_deny = BTreeMap::new();
        for limit in self.layers.all().flat_map(|layer| layer.limit_counters()) {
            *admitted_by.entry(limit.name()).or_default() += limit.admitted();
            *would_deny.entry(limit.name()).or_default() += limit.would_deny();
            *denied_by.entry(limit.name()).or_default() += limit.denied();
        }
        let denied = (denied.into_iter().chain(denied_by)).map(|(name, count)| {
            (
                vec![("outcome", "denied".into()), ("layer", name.into())],
                count,
            )
        });
        page.counter(
            "requests",
            "Requests by what became of them, or in shadow mode would have.",
            outcomes.chain(denied),
        );
        page.counter(
            "bad_questions",
            "Questions under --decide that got no decision: malformed, too large, or a stranger's.",
            one(self.bad_questions.get()),
        );
        page.counter(
            "limit_admitted",
            "Admitted requests that a named limit has counted.",
            by("limit", admitted_by),
        );
        let policy = self.store.policy();
        let is_shadow = |name| policy.limit(name).is_some_and(Limit::is_shadow);
        would_deny.retain(|name, count| *count > 0 || is_shadow(name));
        page.counter(
            "would_deny",
            "Admitted requests for which a shadow limit had no room.",
            by("limit", would_deny),
        );
        page.counter(
            "unreadable_settlements",
            "Answers whose X-RateLimit-Settle could not be followed.",
            one(sum(&Counters::unreadable_settlements)),
        );
        page.counter(
            "untold_usage",
            "Answers on routes with `usage` that never told it, and so stay as reserved.",
            one(sum(&Counters::untold_usage)),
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
        let [plans, limits] = self.layers.givens.misfits();
        page.counter(
            "unknown_plans",
            "Answers of a key service or a gateway with a plan that the policy lacks.",
            one(plans),
        );
        page.counter(
            "unknown_limits",
            "Such answers with a value for a limit that the policy lacks, or that is not by the account.",
            one(limits),
        );
    }

    fn add_figures(&self, page: &mut Page) {
        let (mut figures, policy) = (self.observer.figures.read(), self.store.policy());
        page.histogram(
            "decision_seconds",
            "The time that a decision takes, with any wait for a body, the key service or Redis.",
            figures.total_time.as_secs_f64(),
            figures.buckets(),
        );
        for plan in policy.plans().iter().map(Plan::name).chain([""]) {
            figures.by_plan.entry(plan).or_default();
        }
        let by_outcome = |(plan, counts): (&'static str, [u64; 2])| {
            let labels = move |outcome: &'static str| {
                vec![("plan", plan.into()), ("outcome", outcome.into())]
            };
            ["admitted", "denied"].map(labels).into_iter().zip(counts)
        };
        page.counter(
            "plan_requests",
            "Requests of accounts, by their plan.",
            figures.by_plan.into_iter().flat_map(by_outcome),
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
            "Policies put in force by a reload.",
            one(self.reloads.get()),
        );
        page.counter(
            "policy_reload_failures",
            "Policies refused in a reload.",
            one(self.failed_reloads.get()),
        );
        page.gauge(
            "policy_stale",
            "1 if the last policy was refused, so that an older one is in force.",
            one(u64::from(self.policy().is_stale)),
        );
        page.gauge(
            "policy_info",
            "The SHA-256 of the policy file that is in force.",
            by("sha256", [(self.policy().hash.clone(), 1)]),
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
