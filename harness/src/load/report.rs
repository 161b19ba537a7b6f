//! What a run of `load` saw.

use crate::{
    gate::Share,
    text::{grouped, percent, printable, shortened},
};
use hdrhistogram::Histogram;
use http::StatusCode;
use ringlimit::Layer;
use serde_json::{Value, json};
use std::{collections::BTreeMap, time::Duration};

const LAYERS: [Layer; 3] = [Layer::Ip, Layer::Account, Layer::Action];
/// The server chooses the names of its limits, so only this many kinds of answer keep theirs.
const NAMED_ANSWERS: usize = 2000;
const QUANTILES: [(&str, f64); 5] = [
    ("p50", 0.5),
    ("p90", 0.9),
    ("p99", 0.99),
    ("p999", 0.999),
    ("max", 1.0),
];

/// One answer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sample {
    pub(super) status: u16,
    /// A layer, or a named limit.
    denied_by: Option<String>,
}

impl Sample {
    pub(super) fn new(status: StatusCode, denied_by: Option<&str>) -> Sample {
        Sample {
            status: status.as_u16(),
            denied_by: denied_by.map(|name| shortened(name, 64)),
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

    pub(super) fn count(&mut self, mut sample: Sample) {
        if self.answers.len() >= NAMED_ANSWERS && !self.answers.contains_key(&sample) {
            sample.denied_by = None;
        }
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

    /// No request is repeated after a 2xx, so each of these is a request of its own.
    fn answered_with_2xx(&self) -> u64 {
        let answers = self
            .answers
            .iter()
            .filter(|(sample, _)| sample.status / 100 == 2);
        answers.map(|(_, count)| count).sum()
    }

    fn share_with_2xx(&self) -> String {
        let (good, all) = (self.answered_with_2xx(), self.planned);
        format!(
            "{} of {} requests ({}) got a 2xx",
            grouped(good),
            grouped(all),
            percent(good, all)
        )
    }

    /// The latency of a run that mostly failed says little about the server.
    pub(super) fn warning(&self) -> Option<String> {
        (2 * self.answered_with_2xx() < self.planned)
            .then(|| format!("only {}", self.share_with_2xx()))
    }

    /// Why `--min-success` fails, if it does.
    pub(super) fn check_success(&self, least: Share) -> Option<String> {
        let missing = least
            .rounded_up(self.planned)
            .saturating_sub(self.answered_with_2xx());
        (missing > 0).then(|| {
            format!(
                "--min-success {least} failed by {}: {}",
                grouped(missing),
                self.share_with_2xx()
            )
        })
    }

    /// Why `--max-p99` fails, if it does. A request that has no answer is slower than any other.
    pub(super) fn check_p99(&self, most: Duration) -> Option<String> {
        let (rank, mut seen) = (self.planned - self.planned / 100, 0);
        let p99 = self.latency.iter_recorded().find(|value| {
            seen += value.count_at_value();
            seen >= rank
        });
        match p99.map(|value| Duration::from_micros(value.value_iterated_to())) {
            Some(p99) if p99 <= most => None,
            Some(p99) => Some(format!(
                "--max-p99 {most:?} failed by {:.2?}: p99 is {p99:.2?}",
                p99 - most
            )),
            None => Some(format!(
                "--max-p99 {most:?} failed: {} of {} requests were not sent or not answered",
                grouped(self.planned - self.latency.len()),
                grouped(self.planned)
            )),
        }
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
            if let Some(layer) = &sample.denied_by {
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
                .as_ref()
                .map(|layer| format!(" by {layer}"));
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
