//! Puts an HTTP request through the pipeline, and tells who is listening.

use super::{
    Body, Event, Refusal,
    config::{Config, Resolver},
    incoming::{Found, HttpRequest, Outline},
    settle::Unsettled,
    windows::Place,
};
use crate::{
    Decision, Report,
    pipeline::{self, AccountName, Backend, Incoming, Payer},
    wire::forwarded::UNNAMED,
};
use bytes::Bytes;
use http::request::Parts;
use std::{net::IpAddr, pin::pin, sync::Arc};

/// What has been decided, for the service to carry out.
pub(super) struct Decided {
    pub(super) address: IpAddr,
    pub(super) report: Report,
    pub(super) refusal: Option<Refusal>,
    pub(super) unsettled: Option<Arc<Unsettled>>,
    pub(super) has_key: bool,
    /// Whether the layer is to answer with the status object.
    pub(super) wants_status: bool,
}

impl Config {
    pub(super) fn without_peer(&self) -> Decided {
        let report = Report::new(Decision::UNLIMITED);
        self.tally.count(Some(&Refusal::NO_PEER), &report);
        Decided {
            address: UNNAMED,
            report,
            refusal: Some(Refusal::NO_PEER),
            unsettled: None,
            has_key: false,
            wants_status: false,
        }
    }

    /// Decides on the stack, or gives the outline back if it might have to wait.
    #[inline]
    pub(super) fn decide_at_once<B>(
        &self,
        head: &Parts,
        body: &mut Body<B>,
        outline: Outline,
    ) -> Result<Decided, Outline>
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        let may_wait = outline.may_search_body || matches!(self.resolver, Resolver::Async(_));
        let Some(limiter) = self.windows.local().filter(|_| !may_wait) else {
            return Err(outline);
        };
        let mut request = HttpRequest::new(self, head, body, outline);
        Ok(pipeline::without_waiting(pin!(
            self.decide_on(limiter, &mut request)
        )))
    }

    pub(super) async fn decide<B>(
        &self,
        head: &Parts,
        body: &mut Body<B>,
        outline: Outline,
    ) -> Decided
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        let request = &mut HttpRequest::new(self, head, body, outline);
        match &self.windows.0 {
            Place::Local(limiter) => self.decide_on(limiter, request).await,
            #[cfg(feature = "redis")]
            Place::Redis(store) => self.decide_on(store, request).await,
        }
    }

    #[inline]
    async fn decide_on<B>(
        &self,
        backend: &impl Backend,
        request: &mut HttpRequest<'_, B>,
    ) -> Decided
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        let unreported = |refusal| (Some(refusal), Report::new(Decision::UNLIMITED));
        let (mut refusal, mut report) = match pipeline::decide(backend, request).await {
            Ok(Ok(report)) => (Refusal::unless_admitted(report.decision()), report),
            Ok(Err(refusal)) => unreported(refusal),
            Err(_) => unreported(Refusal::UNAVAILABLE),
        };
        if self.shadow && !request.was_identified {
            match self.name_in_shadow(request).await {
                Ok(account) => report.account = account,
                Err(fault) => refusal = Some(fault),
            }
        }
        self.conclude(&request.found, report, refusal)
    }

    /// The handler of a request that would have been refused still wants to know the account.
    /// Nothing more is charged.
    async fn name_in_shadow<B>(
        &self,
        request: &mut HttpRequest<'_, B>,
    ) -> Result<Option<AccountName>, Refusal>
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        if !request.was_read {
            let (method, path) = request.target();
            let routed = (self.windows).with_policy(|policy| policy.route(method, path));
            match request.read(routed).await {
                Err(fault) if !fault.can_be_shadowed() => return Err(fault),
                _ if request.was_identified => return Ok(None),
                _ => {}
            }
        }
        let caller = request.identify().await.ok();
        Ok(
            match (caller.and_then(|it| it.into_payer().ok()?), &self.resolver) {
                (Some(Payer::Known(known)), _) => Some(known.name),
                #[cfg(feature = "redis")]
                (Some(Payer::Key(_)), Resolver::Store(store)) => {
                    let key = request.found.call().key.unwrap_or_default();
                    let name = store.find_key(key).await.ok().flatten();
                    name.map(|name| AccountName::Text(name.into()))
                }
                _ => None,
            },
        )
    }

    #[inline]
    fn conclude(&self, found: &Found<'_>, mut report: Report, refusal: Option<Refusal>) -> Decided {
        self.tally.count(refusal.as_ref(), &report);
        let reservation = report.take_reservation();
        let unsettled = reservation.map(|it| Unsettled::new(it, self.on_settlement.clone()));
        if let Some(hook) = &self.on_decision {
            hook(&Event {
                found,
                account: report.account(),
                refusal: refusal.as_ref(),
                id: unsettled.as_ref().map(|it| it.id),
            });
        }
        Decided {
            address: found.outline.address,
            has_key: found.call().key.is_some(),
            wants_status: report.account.is_some()
                && !(self.shadow || self.decide_only)
                && found.asks_for_status(),
            report,
            refusal,
            unsettled,
        }
    }
}
