//! The order in which a request is read, resolved and charged.

use super::{
    Admission, Body, Call, Caller, Refusal,
    caller::Answer,
    forwarded::Client,
    layer::{Config, Resolver},
    open,
    params::{self, Params},
    windows::{Payer, Step},
};
use crate::Money;
use bytes::Bytes;
use http::request::Parts;
use std::net::{IpAddr, Ipv4Addr};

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
    /// Whether [`decide`](Self::decide) will be done at its first poll.
    #[inline]
    pub(super) fn never_waits(&self, head: &Parts, body: &impl http_body::Body) -> bool {
        self.windows.is_local()
            && !matches!(self.resolver, Resolver::Async(_))
            && !(self.parameters && !body.is_end_stream() && params::may_search(&head.headers))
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

        let mut call = Call {
            head,
            address,
            key: params.key(),
            action: params.action(),
        };
        if let Some(action) = &self.action {
            call.action = action(call).map(str::trim_ascii);
        }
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

        let cost = self.cost.as_ref().map_or(1, |cost| cost(call));
        match step.charge(payer, call.action, cost).await {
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

    #[inline]
    fn address(&self, head: &Parts) -> Option<IpAddr> {
        let peer = match &self.peer {
            Some(peer) => peer(&head.extensions),
            None => super::peer::find(&head.extensions),
        };
        Some(match self.proxies.client(peer?, &head.headers) {
            Client::Garbled { hop } if self.windows.exempts(hop) => UNNAMED,
            Client::Garbled { hop: address } | Client::At(address) => address,
        })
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
        match caller.0 {
            Answer::Known(known) => Ok(Some(Payer::Known(known))),
            Answer::Anonymous => Ok(None),
            Answer::Unknown => Err(Refusal::UNAUTHORIZED),
            Answer::Unavailable => Err(Refusal::UNAVAILABLE),
        }
    }

    #[inline]
    fn wants_status(&self, call: Call<'_>) -> bool {
        let is_status = |action: &str| action.eq_ignore_ascii_case("account_status");
        self.parameters && !self.shadow && call.action.is_some_and(is_status)
    }
}
