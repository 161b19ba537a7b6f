//! `--decide api` and `--decide envoy-rls`: a question describes the request that it is about.

mod api;
mod body;
mod envoy;
mod grpc;
mod health;

pub(super) use api::Api;
pub(super) use envoy::RateLimitService;

use super::{
    Args, answer::Failure, connection::Capacity, gateway::Askers, given::Given, layers::Layers,
    metrics::Metrics,
};
use crate::record;
use http::request::Parts;
use ringlimit::{
    Caller, Request,
    http::{Answer, Question},
};
use smallvec::SmallVec;
use std::time::Duration;

/// What the two protocols share.
pub(super) struct Questions {
    layers: Layers,
    askers: Askers,
    capacity: &'static Capacity,
    timeout: Duration,
}

impl Questions {
    pub(super) fn new(
        args: &Args,
        layers: Layers,
        capacity: &'static Capacity,
        metrics: &Metrics,
    ) -> Questions {
        Questions {
            layers,
            askers: Askers::new(args, metrics),
            capacity,
            timeout: args.timeout,
        }
    }

    /// `caller` is the account that the record names, with what the question says about it.
    async fn decide(
        &self,
        asking: &Parts,
        record: &record::Request<impl AsRef<str>>,
        caller: Option<Caller>,
    ) -> Answer {
        let details = &record.details;
        let attributes = details.attributes.iter();
        let attributes: SmallVec<[_; 4]> =
            (attributes.map(|(name, value)| (name.as_ref(), value.as_ref()))).collect();
        let amounts = borrowed(&details.amounts);
        let request = Request::new()
            .address(record.ip)
            .action(record.action.as_ref().map(AsRef::as_ref))
            .cost(record.cost)
            .method(details.method.as_ref().map_or("GET", AsRef::as_ref))
            .path(details.path.as_ref().map(AsRef::as_ref))
            .attributes(&attributes)
            .amounts(&amounts);
        let question = match (&record.caller, caller) {
            (record::Caller::Key(key), _) => Question::with_key(request, key.as_ref()),
            (_, caller) => Question::new(request, caller.unwrap_or_else(Caller::anonymous)),
        };
        self.layers.by_key.ask(asking, question).await
    }

    /// The account that a question names, with what it says about it.
    async fn caller(&self, given: &Given) -> Caller {
        self.layers.givens.caller(given).await
    }

    /// The asker may not show the answer to anyone.
    fn malformed(&self, error: anyhow::Error) -> Failure {
        (self.askers).mistake(Failure::bad_request(format!("{error:#}")))
    }
}

fn borrowed(amounts: &[(impl AsRef<str>, u64)]) -> SmallVec<[(&str, u64); 4]> {
    let amounts = amounts.iter();
    amounts.map(|(name, it)| (name.as_ref(), *it)).collect()
}
