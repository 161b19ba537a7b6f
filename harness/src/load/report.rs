//! What a run of `load` saw.

use crate::text::printable;
use hdrhistogram::Histogram;
use http::StatusCode;
use ringlimit::Layer;
use serde_json::{Value, json};
use std::{collections::BTreeMap, time::Duration};

const LAYERS: [Layer; 3] = [Layer::Ip, Layer::Account, Layer::Action];
const QUANTILES: [(&str, f64); 5] = [
    ("p50", 0.5),
    ("p90", 0.9),
    ("p99", 0.99),
    ("p999", 0.999),
    ("max", 1.0),
];

/// One answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sample {
    pub(super) status: u16,
    denied_by: Option<Layer>,
}

impl Sample {
    pub(super) fn new(status: StatusCode, denied_by: Option<&str>) -> Sample {
        Sample {
            status: status.as_u16(),
            denied_by: (LAYERS.into_iter()).find(|layer| Some(layer.as_str()) == denied_by),
        }
    }
}

#[derive(Clone)]
pub(super) struct Report {
    planned: u64,
    sent: u64,
    succeeded: u64,
    retries: u64,
    answers: BTreeMap<Sample, u64>,
    errors: u64,
    first_error: Option<String>,
    /// Microseconds from when a request was due to its last answer.
    latency: Histogram<u64>,
    elapsed: Duration,
}

impl Report {
    pub(super) fn new(planned: u64) -> Report {
        Report {
            planned,
            sent: 0,
            succeeded: 0,
            retries: 0,
            answers: BTreeMap::new(),
            errors: 0,
            first_error: None,
            latency: Histogram::new(3).expect("3 digits are within its range"),
            elapsed: Duration::ZERO,
        }
    }

    pub(super) fn count(&mut self, sample: Sample) {
        *self.answers.entry(sample).or_default() += 1;
    }

    pub(super) fn count_retry(&mut self) {
        self.retries += 1;
    }

    pub(super) fn count_error(&mut self, cause: String) {
        self.errors += 1;
        self.first_error.get_or_insert(cause);
    }

    /// Ends a request. `succeeded` is `None` if its last try got no answer.
    pub(super) fn close(&mut self, succeeded: Option<bool>, latency: Duration) {
        self.sent += 1;
        if let Some(succeeded) = succeeded {
            self.succeeded += u64::from(succeeded);
            let recorded = self.latency.record(latency.as_micros() as u64);
            recorded.expect("the histogram grows as needed");
        }
    }

    pub(super) fn finish(&mut self, elapsed: Duration) {
        self.elapsed = elapsed;
    }

    pub(super) fn why_nothing_answered(&self) -> Option<&str> {
        (self.first_error.as_deref()).filter(|_| self.answers.is_empty())
    }

    fn milliseconds(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let at = |quantile| self.latency.value_at_quantile(quantile) as f64 / 1000.0;
        QUANTILES.map(|(name, share)| (name, at(share))).into_iter()
    }

    pub(super) fn to_json(&self) -> Value {
        let mut statuses = BTreeMap::<u16, u64>::new();
        let mut denied = BTreeMap::from(LAYERS.map(|layer| (layer.as_str(), 0)));
        for (sample, count) in &self.answers {
            *statuses.entry(sample.status).or_default() += count;
            if let Some(layer) = sample.denied_by {
                *denied.entry(layer.as_str()).or_default() += count;
            }
        }
        json!({
            "requests": self.sent,
            "succeeded": self.succeeded,
            "unsent": self.planned - self.sent,
            "retries": self.retries,
            "errors": self.errors,
            "statuses": statuses,
            "denied": denied,
            "latency_ms": self.milliseconds().collect::<BTreeMap<_, _>>(),
            "seconds": self.elapsed.as_secs_f64(),
        })
    }

    pub(super) fn to_text(&self) -> String {
        let mut lines = vec![format!(
            "{} requests in {:.1} s: {} succeeded, {} retries, {} left unsent",
            self.sent,
            self.elapsed.as_secs_f64(),
            self.succeeded,
            self.retries,
            self.planned - self.sent,
        )];
        lines.extend(self.answers.iter().map(|(sample, count)| {
            let layer = sample
                .denied_by
                .map(|layer| format!(" by {}", layer.as_str()));
            format!(
                "{count:>10}  {}{}",
                sample.status,
                layer.unwrap_or_default()
            )
        }));
        if let Some(first) = &self.first_error {
            let first = printable(first);
            lines.push(format!(
                "{:>10}  no answer; the first: {first}",
                self.errors
            ));
        }
        let times = self
            .milliseconds()
            .map(|(name, ms)| format!("{name} {ms:.2}"));
        let times = times.collect::<Vec<_>>().join(", ");
        lines.push(format!("ms from due to the last answer: {times}"));
        lines.join("\n")
    }
}
