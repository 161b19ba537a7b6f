//! What a front end has to tell of a request.

use crate::{Decision, Request, policy::Routed};
use std::{convert::Infallible, future::ready, net::IpAddr};

/// The account to charge, `None` if the request needs none, or else its refusal.
pub(crate) type Identified<Payer> = Result<Option<Payer>, Decision>;

/// A request that is read only as far as the steps let it come.
pub(crate) trait Incoming {
    type Payer;
    /// Why it could not be read.
    type Error;

    fn address(&self) -> Option<&IpAddr>;

    /// The method and the path.
    fn target(&self) -> (&str, Option<&str>);

    /// Whether it meets the IP layer and nothing else, as a CORS preflight does.
    #[inline(always)]
    fn ends_at_address(&self) -> bool {
        false
    }

    /// Whether reading and identifying it cost so little that step 1 need not guard them.
    fn is_at_hand(&self) -> bool;

    /// Finds the key, the action and the attributes.
    #[inline(always)]
    fn read(&mut self, _: Routed) -> impl Future<Output = Result<(), Self::Error>> {
        ready(Ok(()))
    }

    /// Whose it is. This is asked at most once.
    async fn identify(&mut self) -> Identified<Self::Payer>;

    /// Runs the host's hooks, and gives the whole request.
    fn request(&mut self) -> Request<'_>;
}

/// A request that the host has read already, and its way to find the caller.
pub(crate) struct Given<'a, F> {
    request: &'a Request<'a>,
    identify: Option<F>,
    is_at_hand: bool,
}

impl<'a, F> Given<'a, F> {
    #[inline(always)]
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

impl<F: FnOnce() -> A, A: Future<Output = Identified<P>>, P> Incoming for Given<'_, F> {
    type Payer = P;
    type Error = Infallible;

    #[inline(always)]
    fn address(&self) -> Option<&IpAddr> {
        self.request.address.as_ref()
    }

    #[inline(always)]
    fn target(&self) -> (&str, Option<&str>) {
        (self.request.method, self.request.path)
    }

    #[inline(always)]
    fn is_at_hand(&self) -> bool {
        self.is_at_hand
    }

    #[inline(always)]
    fn identify(&mut self) -> impl Future<Output = Identified<P>> {
        self.identify.take().expect("it is asked at most once")()
    }

    #[inline(always)]
    fn request(&mut self) -> Request<'_> {
        *self.request
    }
}
