//! Settling by ticket, on either port and through Envoy.

use super::{
    Args,
    answer::Failure,
    metrics_page::{Page, by, one},
    report::Observer,
    store::Store,
};
use crate::replay::input::trace::parse_settlement;
use anyhow::Result;
use http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use ringlimit::http::{Settled, Tickets};

/// One part in so many of `--max-memory` is what open tickets may take.
const MEMORY_SHARE: usize = 4;
const RESULTS: [&str; 4] = ["settled", "repeated", "unknown", "unavailable"];

/// Where tickets come back. Clones share.
#[derive(Clone)]
pub(super) struct Desk {
    pub(super) tickets: Tickets,
    observer: &'static Observer,
    /// In the order of [`RESULTS`].
    results: [Counter; 4],
}

impl Desk {
    pub(super) fn new(args: &Args, store: &Store, observer: &'static Observer) -> Result<Desk> {
        let issuer = observer.log.as_ref().map_or(0, |log| log.started());
        let max_bytes = (args.max_memory << 20) / MEMORY_SHARE;
        let tickets = Tickets::new(store.windows(), issuer, max_bytes)?;
        Ok(Desk {
            tickets,
            observer,
            results: Default::default(),
        })
    }

    /// `POST /settle`, whose body is this JSON object.
    pub(super) async fn settle_json(&self, object: &str) -> Result<StatusCode, Failure> {
        let (ticket, amounts) = parse_settlement(object, "ticket")
            .map_err(|error| Failure::bad_request(format!("{error:#}")))?;
        let amounts = Vec::from_iter(amounts.iter().map(|(name, amount)| (&**name, *amount)));
        self.settle(&ticket, &amounts).await?;
        Ok(StatusCode::NO_CONTENT)
    }

    pub(super) async fn settle(
        &self,
        ticket: &str,
        amounts: &[(&str, u64)],
    ) -> Result<(), Failure> {
        let settled = self.tickets.settle(ticket, amounts).await;
        let result = match settled {
            Settled::Now { issuer, id } => {
                if let (Some(log), Some(id)) = (&self.observer.log, id) {
                    log.settlement_of(issuer, id, amounts);
                }
                0
            }
            Settled::Before => 1,
            Settled::Unknown => 2,
            Settled::Unavailable => 3,
        };
        self.results[result].inc();
        check(settled)
    }

    pub(super) async fn free_places(&self, ticket: &str) -> Result<(), Failure> {
        check(self.tickets.free_places(ticket).await)
    }

    pub(super) fn add_metrics(&self, page: &mut Page) {
        let results = RESULTS
            .into_iter()
            .zip(self.results.iter().map(Counter::get));
        page.counter(
            "ticket_settlements",
            "Tickets that were brought to be settled, by what came of it.",
            by("result", results),
        );
        page.gauge(
            "open_tickets",
            "Tickets that wait in this process's memory.",
            one(self.tickets.open() as u64),
        );
        page.counter(
            "forgotten_tickets",
            "Open tickets that were forgotten for want of memory.",
            one(self.tickets.forgotten()),
        );
    }
}

fn check(settled: Settled) -> Result<(), Failure> {
    let (status, message) = match settled {
        Settled::Now { .. } => return Ok(()),
        Settled::Before => (StatusCode::CONFLICT, "the ticket was settled before"),
        Settled::Unknown => (
            StatusCode::NOT_FOUND,
            "the ticket is unknown, or over an hour old",
        ),
        Settled::Unavailable => (
            StatusCode::SERVICE_UNAVAILABLE,
            "Redis did not confirm the settlement; try again",
        ),
    };
    Err(Failure::new(status, message))
}
