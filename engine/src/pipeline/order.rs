//! The three steps: the address, the key, and everything else.

use super::{Backend, Caller, Charge, Report};
use crate::{Decision, Request, policy::Routed};
use std::{
    convert::Infallible,
    net::IpAddr,
    pin::Pin,
    task::{Context, Poll, Waker},
};

/// A request that is read only as far as the steps let it come.
pub(crate) trait Incoming {
    /// Why it could not be read.
    type Error;

    fn address(&self) -> Option<IpAddr>;

    /// The method and the path.
    fn target(&self) -> (&str, Option<&str>);

    /// Whether it meets the IP layer and nothing else, as a CORS preflight does.
    #[inline]
    fn ends_at_address(&self) -> bool {
        false
    }

    /// Whether reading and identifying it cost so little that step 1 need not guard them.
    #[inline]
    fn is_at_hand(&self) -> bool {
        false
    }

    /// Finds the key, the action and the attributes.
    #[inline]
    async fn read(&mut self, _: Routed) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Whose it is. This is asked at most once.
    async fn identify(&mut self) -> Result<Caller, Self::Error>;

    fn request(&mut self) -> Request<'_>;
}

/// Decides one request. The outer error is the back end's, and the inner one the request's.
#[inline]
pub(crate) async fn decide<B: Backend, I: Incoming>(
    backend: &B,
    incoming: &mut I,
) -> Result<Result<Report, I::Error>, B::Error> {
    // Step 1 comes before the key is looked at, so that it bounds key guessing.
    let address = incoming.address();
    let mut address_step = None;
    if incoming.ends_at_address() || !(backend.merges_steps() && incoming.is_at_hand()) {
        let decision = match address {
            Some(address) => backend.charge_address(address).await?,
            None => Decision::UNLIMITED,
        };
        if !decision.is_admitted() || incoming.ends_at_address() {
            return Ok(Ok(Report::new(decision)));
        }
        address_step = Some(decision);
    }

    // Step 2. A public route has no account, whatever was sent.
    let (method, path) = incoming.target();
    let routed = backend.route(method, path);
    let caller = match incoming.read(routed).await {
        Ok(()) if routed.is_public => Ok(Caller::anonymous()),
        Ok(()) => incoming.identify().await,
        Err(error) => Err(error),
    };
    let stopped = match caller.map(Caller::into_payer) {
        Ok(Ok(payer)) => {
            // Step 3.
            let request = &incoming.request();
            let charge = Charge {
                address_step,
                payer,
                request,
                routed,
            };
            return backend.charge(charge).await.map(Ok);
        }
        Ok(Err(refusal)) => Ok(Report::new(refusal)),
        Err(error) => Err(error),
    };

    // A step 1 that was put off is still owed, and its refusal still comes first.
    if backend.merges_steps()
        && let (None, Some(address)) = (address_step, address)
    {
        let decision = backend.charge_address(address).await?;
        if !decision.is_admitted() {
            return Ok(Ok(Report::new(decision)));
        }
    }
    Ok(stopped)
}

/// Runs a decision in which nothing waits, on the stack and with no runtime.
#[inline(always)]
pub(crate) fn without_waiting<F: Future>(decision: Pin<&mut F>) -> F::Output {
    match decision.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a decision in this process does not wait"),
    }
}

/// A request that the host has read already, and its way to find the caller.
pub(crate) struct Given<'a, F> {
    request: &'a Request<'a>,
    identify: Option<F>,
    is_at_hand: bool,
}

impl<'a, F> Given<'a, F> {
    #[inline]
    pub(crate) fn new(request: &'a Request<'a>, identify: F) -> Self {
        Given {
            request,
            identify: Some(identify),
            is_at_hand: false,
        }
    }

    /// For a caller that is known already, such as a stored key.
    pub(crate) fn at_hand(self) -> Self {
        let is_at_hand = true;
        Given { is_at_hand, ..self }
    }
}

impl<F: FnOnce() -> A, A: Future<Output: Into<Caller>>> Incoming for Given<'_, F> {
    type Error = Infallible;

    #[inline]
    fn address(&self) -> Option<IpAddr> {
        self.request.address
    }

    #[inline]
    fn target(&self) -> (&str, Option<&str>) {
        (self.request.method, self.request.path)
    }

    #[inline]
    fn is_at_hand(&self) -> bool {
        self.is_at_hand
    }

    #[inline]
    async fn identify(&mut self) -> Result<Caller, Infallible> {
        Ok(match self.identify.take() {
            Some(identify) => identify().await.into(),
            None => Caller::unknown(),
        })
    }

    #[inline]
    fn request(&mut self) -> Request<'_> {
        *self.request
    }
}
