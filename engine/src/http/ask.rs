//! Deciding a request that is described, and does not pass through the layer.

use super::{
    Call, Event, RateLimitLayer, Refusal,
    config::Config,
    open,
    tickets::{Holder, Ticket},
    windows::InForce,
};
use crate::{
    Caller, Decision, HeaderValue, Layer, Policy, Report, Request,
    decide::{AccountName, Identified, Incoming, Payer, decide, decide_at_once},
    policy::Routed,
    wire::forwarded::UNNAMED,
};
use http::{StatusCode, request::Parts};
use std::{convert::Infallible, fmt, net::IpAddr, time::Instant};

/// A request that another program carries, and whose it is. See [`RateLimitLayer::ask`].
pub struct Question<'a> {
    request: Request<'a>,
    key: Option<&'a str>,
    /// `None` leaves it to the layer's resolver.
    caller: Option<Caller>,
}

impl<'a> Question<'a> {
    /// For a caller that is known already.
    pub fn new(request: Request<'a>, caller: impl Into<Caller>) -> Question<'a> {
        let (key, caller) = (None, Some(caller.into()));
        Question {
            request,
            key,
            caller,
        }
    }

    /// For a key that the layer's resolver is to check. An empty one counts as none.
    pub fn with_key(request: Request<'a>, key: &'a str) -> Question<'a> {
        let (key, caller) = (Some(key).filter(|key| !key.is_empty()), None);
        Question {
            request,
            key,
            caller,
        }
    }
}

/// What is to become of a [`Question`]'s request. In shadow mode it is always an admission, with
/// no headers.
#[derive(Debug)]
#[must_use = "a refused request must not reach the handler"]
pub struct Answer {
    report: Report,
    refusal: Option<Refusal>,
    ticket: Option<Ticket>,
    has_key: bool,
    is_shadow: bool,
}

impl Answer {
    /// The status for the client: 200, or that of the refusal.
    pub fn status(&self) -> StatusCode {
        self.refusal
            .as_ref()
            .map_or(StatusCode::OK, Refusal::status)
    }

    /// Why it is refused.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// The account's name, if the request got as far as one.
    pub fn account(&self) -> Option<&str> {
        self.report.account()
    }

    /// The window that is reported. `None` in shadow mode.
    pub fn decision(&self) -> Option<Decision> {
        (!self.is_shadow).then(|| self.report.decision())
    }

    /// Gives `visit` the name and the value of each header for the client.
    pub fn for_each_header(&self, mut visit: impl FnMut(&'static str, HeaderValue)) {
        if !self.is_shadow {
            (self.report.headers()).for_each(|(name, value)| visit(name, value));
        }
        if self.status() == StatusCode::UNAUTHORIZED {
            let challenge = super::reply::challenge(self.has_key);
            visit("WWW-Authenticate", HeaderValue::Text(challenge));
        }
    }

    /// Its ticket, if the layer has [`tickets`](RateLimitLayer::tickets) and the request needs one.
    pub fn ticket(&self) -> Option<&str> {
        self.ticket.as_ref().map(Ticket::as_str)
    }
}

impl RateLimitLayer {
    /// Decides a request that another program carries, for a service that is asked about it.
    /// `asking` is the head of the question itself, which the resolver and the
    /// [`on_decision`](Self::on_decision) hook see.
    ///
    /// It has the layer's resolver, public paths, shadow mode, counters and tickets. Nothing is
    /// read from headers or by hooks. Without tickets, places in flight are held by the answer.
    ///
    /// ```
    /// use ringlimit::{Caller, Limiter, Request, http::{Question, RateLimitLayer}};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # let (asking, ()) = http::Request::new(()).into_parts();
    /// let layer = RateLimitLayer::ip_only(Limiter::default());
    /// let question = Question::new(Request::new().cost(500), Caller::named("acme"));
    /// assert_eq!(layer.ask(&asking, question).await.status(), 429);
    /// # }
    /// ```
    pub async fn ask(&self, asking: &Parts, question: Question<'_>) -> Answer {
        let config = self.config();
        let began = config.on_decision.as_ref().map(|_| Instant::now());
        let in_force = config.windows.in_force();
        let asked = &mut Asked {
            config,
            asking,
            question,
            routed: Routed::default(),
        };
        let decided = match &in_force {
            InForce::Local(limiter, homed) if asked.question.caller.is_some() => {
                decide_at_once(&limiter.under(homed), asked).ok()
            }
            // Boxed, to keep the future of every question small.
            InForce::Local(limiter, homed) => {
                Box::pin(decide(&limiter.under(homed), asked)).await.ok()
            }
            #[cfg(feature = "redis")]
            InForce::Redis(store, rules) => Box::pin(decide(&store.under(rules), asked)).await.ok(),
        };
        let Ok(mut report) = decided.unwrap_or(Ok(Report::new(Decision::UNAVAILABLE)));
        if config.shadow
            && report.denied_by() == Some(Layer::Ip.as_str())
            && let Some(account) = Box::pin(asked.name_in_shadow(in_force.policy())).await
        {
            report = report.with_account(account, None);
        }
        let refusal = Refusal::unless_admitted(report.decision());
        config.tally.count(refusal.as_ref(), &report);
        let Question { request, key, .. } = asked.question;
        let passenger = config.on_decision.as_ref().and_then(|_| report.passenger());
        let ticket = config.tickets.as_ref().and_then(|tickets| {
            tickets.issue(Holder {
                report: &mut report,
                address: request.address,
                is_handed_over: true,
            })
        });
        if let Some(hook) = &config.on_decision {
            hook(&Event {
                head: asking,
                policy: in_force.policy(),
                request,
                routed: asked.routed,
                key,
                began,
                untrusted_header: None,
                report: &report,
                refusal: refusal.as_ref(),
                id: ticket.as_ref().and_then(Ticket::id),
                passenger,
            });
        }
        Answer {
            report,
            refusal: refusal.filter(|_| !config.shadow),
            ticket,
            has_key: key.is_some(),
            is_shadow: config.shadow,
        }
    }
}

struct Asked<'a> {
    config: &'a Config,
    asking: &'a Parts,
    question: Question<'a>,
    routed: Routed,
}

impl Asked<'_> {
    /// The asker of a request whose address would have been refused still wants the account.
    async fn name_in_shadow(&mut self, policy: &Policy) -> Option<AccountName> {
        let (method, path) = self.target();
        if self.ends_at_address() || policy.route(method, path).is_public {
            return None;
        }
        let payer = self.identify().await.ok()??;
        self.config.name_of(payer, self.question.key).await
    }
}

impl Incoming for Asked<'_> {
    type Payer = Payer;
    type Error = Infallible;

    fn address(&self) -> Option<&IpAddr> {
        self.question.request.address.as_ref()
    }

    fn target(&self) -> (&str, Option<&str>) {
        (self.question.request.method, self.question.request.path)
    }

    fn ends_at_address(&self) -> bool {
        let is_public = |path| open::is_public(&self.config.public, without_query(path));
        !self.config.public.is_empty() && self.question.request.path.is_some_and(is_public)
    }

    fn is_at_hand(&self) -> bool {
        (self.question.caller.is_some() || !self.config.resolver.is_hosts()) && !self.config.shadow
    }

    async fn read(&mut self, routed: Routed) -> Result<(), Infallible> {
        self.routed = routed;
        Ok(())
    }

    async fn identify(&mut self) -> Identified<Payer> {
        if let Some(caller) = self.question.caller.take() {
            return caller.into_payer();
        }
        let Question { request, key, .. } = self.question;
        let call = Call {
            head: self.asking,
            address: request.address.unwrap_or(UNNAMED),
            is_from_trusted_proxy: false,
            key,
            action: request.action.map(str::trim_ascii),
        };
        self.config.resolve(call).await.into_payer()
    }

    fn request(&mut self) -> Request<'_> {
        self.question.request
    }
}

pub(super) fn without_query(target: &str) -> &str {
    target.split_once('?').map_or(target, |(path, _)| path)
}

/// Does not show the key.
impl fmt::Debug for Question<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Question").finish_non_exhaustive()
    }
}
