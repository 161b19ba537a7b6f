//! Puts an HTTP request through the pipeline, and tells who is listening.

use super::{
    Body, Event, Refusal,
    config::{Config, Resolver},
    incoming::{Found, HttpRequest},
    outline::Outline,
    settle::Unsettled,
    tickets::{Holder, Ticket},
    windows::InForce,
};
#[cfg(feature = "redis")]
use crate::decide::Known;
use crate::{
    Decision, Report,
    decide::{AccountName, Incoming, Payer, decide, decide_at_once, without_waiting},
    wire::forwarded::UNNAMED,
};
use bytes::Bytes;
use http::request::Parts;
use http_body::Body as _;
use std::{net::IpAddr, sync::Arc};

/// What has been decided, for the service to carry out.
pub(super) struct Decided {
    pub(super) address: IpAddr,
    pub(super) report: Report,
    pub(super) refusal: Option<Refusal>,
    pub(super) unsettled: Option<Arc<Unsettled>>,
    pub(super) ticket: Option<Ticket>,
    pub(super) has_key: bool,
    /// Whether the layer is to answer with the status object.
    pub(super) wants_status: bool,
    /// For that object, unless Redis has failed to tell them.
    #[cfg(feature = "redis")]
    pub(super) redis_windows: Option<Box<[crate::AccountWindow]>>,
}

impl Config {
    fn without_peer(&self) -> Decided {
        let report = Report::new(Decision::UNLIMITED);
        self.tally.count(Some(&Refusal::NO_PEER), &report);
        Decided {
            address: UNNAMED,
            report,
            refusal: Some(Refusal::NO_PEER),
            unsettled: None,
            ticket: None,
            has_key: false,
            wants_status: false,
            #[cfg(feature = "redis")]
            redis_windows: None,
        }
    }

    /// Decides on the stack. `None` if the request might have to wait.
    #[inline]
    pub(super) fn decide_at_once<B>(&self, head: &Parts, body: &mut Body<B>) -> Option<Decided>
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        if matches!(self.resolver, Resolver::Async(_)) || !self.windows.are_local() {
            return None;
        }
        #[allow(irrefutable_let_patterns, reason = "only a feature adds another place")]
        let InForce::Local(limiter, homed) = &self.windows.in_force() else {
            return None;
        };
        let Some(outline) = Outline::of(self, &homed.policy, head, !body.is_end_stream()) else {
            return Some(self.without_peer());
        };
        if outline.may_search_body {
            return None;
        }
        let request = &mut HttpRequest::new((self, &homed.policy), head, body, outline);
        let Ok(decided) = match self.misfit(&homed.policy) {
            None => decide_at_once(&limiter.under(homed), request),
            Some(refusal) => Ok(Err(refusal)),
        };
        let named = (self.shadow && !request.was_identified)
            .then(|| without_waiting(self.name_in_shadow(request)));
        Some(self.conclude(&request.found, decided, named))
    }

    pub(super) async fn decide<B>(&self, head: &Parts, body: &mut Body<B>) -> Decided
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        let in_force = self.windows.in_force();
        let Some(outline) = Outline::of(self, in_force.policy(), head, !body.is_end_stream())
        else {
            return self.without_peer();
        };
        let request = &mut HttpRequest::new((self, in_force.policy()), head, body, outline);
        let misfit = self.misfit(in_force.policy());
        let decided = match &in_force {
            _ if misfit.is_some() => misfit.map(Err),
            InForce::Local(limiter, homed) => decide(&limiter.under(homed), request).await.ok(),
            #[cfg(feature = "redis")]
            InForce::Redis(store, rules) => decide(&store.under(rules), request).await.ok(),
        };
        let named = match self.shadow && !request.was_identified {
            true => Some(self.name_in_shadow(request).await),
            false => None,
        };
        let decided = decided.unwrap_or(Err(Refusal::UNAVAILABLE));
        let decided = self.conclude(&request.found, decided, named);
        #[cfg(feature = "redis")]
        if let InForce::Redis(store, _) = &in_force
            && decided.wants_status
            && decided.refusal.is_none()
        {
            let (brought, name) = (request.brought.take(), decided.report.account());
            let known = brought.map_or_else(|| Known::named(name.unwrap_or_default()), |it| *it);
            let windows = Box::pin(store.windows_of(known)).await;
            let redis_windows = windows.ok().map(Into::into);
            return Decided {
                redis_windows,
                ..decided
            };
        }
        decided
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
            let routed = request.found.policy.route(method, path);
            match request.read(routed).await {
                Err(fault) if !fault.can_be_shadowed() => return Err(fault),
                _ if request.was_identified => return Ok(None),
                _ => {}
            }
        }
        Ok(match request.identify().await.ok().flatten() {
            Some(payer) => self.name_of(payer, request.found.call().key).await,
            None => None,
        })
    }

    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    pub(super) async fn name_of(&self, payer: Payer, key: Option<&str>) -> Option<AccountName> {
        match (payer, &self.resolver) {
            (Payer::Known(known), _) => Some(known.name),
            #[cfg(feature = "redis")]
            (Payer::Key(_), Resolver::Store(store)) => {
                let name = store.find_key(key?).await.ok().flatten();
                name.map(|name| AccountName::Text(name.into()))
            }
            #[cfg(feature = "redis")]
            (Payer::Key(_), _) => None,
        }
    }

    /// `named` is what [`name_in_shadow`](Self::name_in_shadow) gave, if it was asked.
    #[inline]
    fn conclude(
        &self,
        found: &Found<'_>,
        decided: Result<Report, Refusal>,
        named: Option<Result<Option<AccountName>, Refusal>>,
    ) -> Decided {
        let (mut refusal, mut report) = match decided {
            Ok(report) => (Refusal::unless_admitted(report.decision()), report),
            Err(refusal) => (Some(refusal), Report::new(Decision::UNLIMITED)),
        };
        match named {
            Some(Ok(Some(account))) => report = report.with_account(account, None),
            Some(Err(fault)) => refusal = Some(fault),
            _ => {}
        }
        self.tally.count(refusal.as_ref(), &report);
        let wants_status = report.account().is_some()
            && !(self.shadow || self.decide_only)
            && found.asks_for_status();
        let passenger = self.on_decision.as_ref().and_then(|_| report.passenger());
        let ticket = self.tickets.as_ref().and_then(|tickets| {
            tickets.issue(Holder {
                report: &mut report,
                address: Some(found.outline.address),
                is_handed_over: self.decide_only,
            })
        });
        let id = ticket.as_ref().and_then(Ticket::id);
        let unsettled = Unsettled::of(&mut report, found, id);
        if let Some(hook) = &self.on_decision {
            hook(&Event {
                head: found.head,
                policy: found.policy,
                request: found.request(),
                routed: found.routed,
                key: found.call().key,
                began: found.outline.began,
                untrusted_header: (!found.outline.is_from_trusted_proxy)
                    .then_some(&self.proxies.header),
                report: &report,
                refusal: refusal.as_ref(),
                id: id.or(unsettled.as_ref().map(|it| it.id)),
                passenger,
            });
        }
        Decided {
            address: found.outline.address,
            has_key: found.call().key.is_some(),
            wants_status,
            #[cfg(feature = "redis")]
            redis_windows: None,
            report,
            refusal,
            unsettled,
            ticket,
        }
    }
}
