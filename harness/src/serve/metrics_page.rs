//! Figures in the text format of Prometheus.

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};
use std::{borrow::Cow, fmt};

type Labels = Vec<(&'static str, Cow<'static, str>)>;

pub(super) fn one<T>(value: T) -> [(Labels, T); 1] {
    [(Labels::new(), value)]
}

pub(super) fn by<T>(
    label: &'static str,
    values: impl IntoIterator<Item = (impl Into<Cow<'static, str>>, T)>,
) -> impl Iterator<Item = (Labels, T)> {
    (values.into_iter()).map(move |(name, value)| (vec![(label, name.into())], value))
}

pub(super) struct Page(Registry);

impl Page {
    pub(super) fn new() -> Page {
        Page(Registry::with_prefix("ringlimit"))
    }

    pub(super) fn into_text(self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).expect("a string grows");
        text
    }

    /// Its name gains `_total`.
    pub(super) fn counter(
        &mut self,
        name: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        self.add(name, help, values, ConstCounter::new);
    }

    pub(super) fn gauge(
        &mut self,
        name: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        self.add(name, help, values, ConstGauge::new);
    }

    /// Each bucket has its upper end, and counts only what lies above the one before.
    pub(super) fn histogram(
        &mut self,
        name: &'static str,
        help: &'static str,
        sum: f64,
        buckets: Vec<(f64, u64)>,
    ) {
        self.add(name, help, one(Histogram { sum, buckets }), |it| it);
    }

    pub(super) fn add<T, M>(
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
struct Histogram {
    sum: f64,
    buckets: Vec<(f64, u64)>,
}

impl EncodeMetric for Histogram {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let count = self.buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(self.sum, count, &self.buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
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
