//! The order in which a request is read, resolved and charged.

use super::{
    Admission, Body, Call, Caller, Refusal,
    forwarded::Client,
    layer::{Config, Resolver},
    open,
    params::{self, Params},
    windows::{Payer, Step},
};
use crate::Money;
use bytes::Bytes;
use http::request::Parts;
use std::{
    net::{IpAddr, Ipv4Addr},
    pin::pin,
    task::{Context, Poll, Waker},
};

/// Stands for clients that an exempt proxy failed to name, who would otherwise meet no window.
const UNNAMED: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

pub(super) struct Ruling {
    pub(super) admission: Admission,
    /// The account's spend, if the layer is to answer with the status object.
    pub(super) status: Option<Money>,
}

impl Ruling {
    pub(super) fn refused(address: IpAddr, refusal: Refusal) -> Ruling {
        Ruling {
            admission: Admission {
                address,
                account: None,
                outcome: Err(refusal),
            },
            status: None,
        }
    }

    pub(super) fn unplaced(refusal: Refusal) -> Ruling {
        Ruling::refused(UNNAMED, refusal)
    }

    fn anonymous(address: IpAddr, step: Result<Step<'_>, Refusal>) -> Ruling {
        Ruling {
            admission: Admission {
                address,
                account: None,
                outcome: step.map(Step::anonymous),
            },
            status: None,
        }
    }
}

impl Config {
    /// [`decide`](Self::decide) on the stack, or `None` if it might have to wait.
    #[inline(never)]
    pub(super) fn decide_at_once<B>(&self, head: &Parts, body: &mut Body<B>) -> Option<Ruling>
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        let has_body = !http_body::Body::is_end_stream(body);
        if !self.windows.is_local()
            || matches!(self.resolver, Resolver::Async(_))
            || self.parameters && has_body && params::may_search(&head.headers)
        {
            return None;
        }
        match pin!(self.decide(head, body)).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(ruling) => Some(ruling),
            Poll::Pending => Some(Ruling::unplaced(Refusal::UNAVAILABLE)),
        }
    }

    /// In shadow mode a refused request is still resolved, since its handler will want to know
    /// the account, but nothing more is charged.
    #[inline]
    pub(super) async fn decide<B>(&self, head: &Parts, body: &mut Body<B>) -> Ruling
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        let Some(address) = self.address(head) else {
            return Ruling::unplaced(Refusal::NO_PEER);
        };
        let has_body = !http_body::Body::is_end_stream(body);
        let is_open = matches!(self.resolver, Resolver::Nobody)
            || open::is_preflight(head, has_body)
            || open::is_public(&self.public, head.uri.path());

        let mut hint = Params::default();
        if matches!(self.resolver, Resolver::Store) && !is_open {
            // A fault is found again below, once the address has been charged.
            let _ = self.read_head(head, &mut hint);
        }
        let mut step = self.windows.admit_ip(address, hint.key()).await;
        if is_open || step.is_err() && !self.shadow {
            return Ruling::anonymous(address, step);
        }

        let mut params = Params::default();
        let mut read = self.read_head(head, &mut params);
        if self.parameters && has_body && read.is_ok() {
            read = self.read_body(head, body, &mut params).await;
        }
        if let Err(fault) = read {
            if !self.shadow || !fault.can_be_shadowed() {
                return Ruling::refused(address, fault);
            }
            step = step.and(Err(fault));
        }

        let call = self.call(head, address, &params);
        let payer = match self.resolve(call).await {
            Ok(Some(payer)) => payer,
            Ok(None) => return Ruling::anonymous(address, step),
            Err(refusal) => return Ruling::refused(address, step.err().unwrap_or(refusal)),
        };
        let step = match step {
            Ok(step) => step,
            Err(refusal) => {
                let mut ruling = Ruling::refused(address, refusal);
                ruling.admission.account = self.windows.identify(payer).await;
                return ruling;
            }
        };

        match step.charge(payer, call.action, self.cost_of(call)).await {
            Err(refusal) => Ruling::refused(address, refusal),
            Ok(charged) => Ruling {
                status: self.wants_status(call).then(|| charged.spend()),
                admission: Admission {
                    address,
                    outcome: Refusal::unless_admitted(charged.decision),
                    account: Some(charged.account),
                },
            },
        }
    }

    #[inline(always)]
    pub(super) fn address(&self, head: &Parts) -> Option<IpAddr> {
        let peer = match &self.peer {
            Some(peer) => peer(&head.extensions),
            None => super::peer::find(&head.extensions),
        };
        Some(match self.proxies.client(peer?, &head.headers) {
            Client::Garbled { hop } if self.windows.exempts(hop) => UNNAMED,
            Client::Garbled { hop: address } | Client::At(address) => address,
        })
    }

    #[inline(always)]
    pub(super) fn call<'a>(
        &self,
        head: &'a Parts,
        address: IpAddr,
        params: &'a Params<'_>,
    ) -> Call<'a> {
        let mut call = Call {
            head,
            address,
            key: params.key(),
            action: params.action(),
        };
        if let Some(action) = &self.action {
            call.action = action(call).map(str::trim_ascii);
        }
        call
    }

    #[inline]
    pub(super) fn cost_of(&self, call: Call<'_>) -> u64 {
        self.cost.as_ref().map_or(1, |cost| cost(call))
    }

    #[inline]
    fn read_head<'a>(&self, head: &'a Parts, params: &mut Params<'a>) -> Result<(), Refusal> {
        params.read_headers(&head.headers, self.key_header.as_ref())?;
        match head.uri.query() {
            Some(query) if self.parameters => params.read_form(query.as_bytes()),
            _ => Ok(()),
        }
    }

    async fn read_body<B>(
        &self,
        head: &Parts,
        body: &mut Body<B>,
        params: &mut Params<'_>,
    ) -> Result<(), Refusal>
    where
        B: http_body::Body<Data = Bytes> + Unpin,
    {
        match params::Format::of(&head.headers)? {
            Some(format) => {
                params.read_body(&format, body.buffer(self.max_body, self.timeout).await?)
            }
            None => Ok(()),
        }
    }

    /// `None` for an anonymous request.
    #[inline]
    async fn resolve<'a>(&self, call: Call<'a>) -> Result<Option<Payer<'a>>, Refusal> {
        let caller = match &self.resolver {
            Resolver::Nobody => Caller::anonymous(),
            Resolver::Sync(resolve) => resolve(call),
            Resolver::Async(resolve) => tokio::time::timeout(self.timeout, resolve(call))
                .await
                .unwrap_or_else(|_| Caller::unavailable()),
            Resolver::Store => match call.key {
                Some(key) => return Ok(Some(Payer::Key(key))),
                None => Caller::unknown(),
            },
        };
        Ok(caller.into_known()?.map(Payer::Known))
    }

    #[inline]
    fn wants_status(&self, call: Call<'_>) -> bool {
        let is_status = |action: &str| action.eq_ignore_ascii_case("account_status");
        self.parameters && !self.shadow && call.action.is_some_and(is_status)
    }
}
