//! The three steps: the address, the key, and everything else.

use super::{Backend, Incoming, LastStep};
use crate::Decision;
use std::{
    pin::pin,
    task::{Context, Poll, Waker},
};

/// The body of both functions below. `$finish` is the macro that runs a future to its end, so a
/// decision that cannot wait is compiled as plain code.
macro_rules! steps {
    ($backend:ident, $incoming:ident, $finish:ident) => {{
        if $incoming
            .address()
            .is_some_and(|it| $backend.policy().blocks(it))
        {
            return Ok(Ok(Decision::BLOCKED.into()));
        }

        // Step 1 comes before the key is looked at, so that it bounds key guessing.
        let mut address_step = None;
        if $incoming.ends_at_address() || !($backend.merges_steps() && $incoming.is_at_hand()) {
            let decision = match $incoming.address() {
                Some(address) => $finish!($backend.charge_address(address))?,
                None => Decision::UNLIMITED,
            };
            if !decision.is_admitted() || $incoming.ends_at_address() {
                return Ok(Ok(decision.into()));
            }
            address_step = Some(decision);
        }

        // Step 2. A public route has no account, whatever was sent.
        let (method, path) = $incoming.target();
        let routed = $backend.policy().route(method, path);
        let identified = match $finish!($incoming.read(routed)) {
            Ok(()) if routed.is_ambiguous => Ok(Err(Decision::AMBIGUOUS_PATH)),
            Ok(()) if routed.is_public => Ok(Ok(None)),
            Ok(()) => Ok($finish!($incoming.identify())),
            Err(error) => Err(error),
        };

        let stopped = match identified {
            // Step 3.
            Ok(Ok(payer)) => {
                let request = &$incoming.request();
                let step = LastStep {
                    address_step,
                    payer,
                    request,
                    routed,
                };
                return $finish!($backend.charge(step)).map(Ok);
            }
            Ok(Err(refusal)) => Ok(refusal.into()),
            Err(error) => Err(error),
        };

        // A step 1 that was put off is still owed, and its refusal still comes first.
        if let (true, None, Some(address)) =
            ($backend.merges_steps(), address_step, $incoming.address())
        {
            let decision = $finish!($backend.charge_address(address))?;
            if !decision.is_admitted() {
                return Ok(Ok(decision.into()));
            }
        }
        Ok(stopped)
    }};
}

macro_rules! by_waiting {
    ($future:expr) => {
        $future.await
    };
}

macro_rules! at_once {
    ($future:expr) => {
        without_waiting($future)
    };
}

/// Decides one request. The outer error is the back end's, and the inner one the request's.
pub(crate) async fn decide<B: Backend, I: Incoming<Payer = B::Payer>>(
    backend: &B,
    incoming: &mut I,
) -> Result<Result<B::Answer, I::Error>, B::Error> {
    steps!(backend, incoming, by_waiting)
}

/// As [`decide`], where neither the back end nor the request waits.
#[inline(always)]
pub(crate) fn decide_at_once<B: Backend, I: Incoming<Payer = B::Payer>>(
    backend: &B,
    incoming: &mut I,
) -> Result<Result<B::Answer, I::Error>, B::Error> {
    steps!(backend, incoming, at_once)
}

/// Runs a future in which nothing waits, on the stack and with no runtime.
#[inline(always)]
pub(crate) fn without_waiting<F: Future>(future: F) -> F::Output {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a decision in this process does not wait"),
    }
}
