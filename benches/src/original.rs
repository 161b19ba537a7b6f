//! The cases of [`Group::Original`](crate::cases::Group::Original) that run on the real clock.

use crate::{
    cases::{Call, Case},
    limiters::{Contender, Limits, Setup, Visitor, api_key},
    timing::{Requests, Runner},
    traffic,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use std::{iter::repeat_with, net::IpAddr, sync::Arc};

/// Small, so that reading the requests takes little of the cache from the limiter.
#[derive(Clone, Copy)]
struct Request {
    ip: IpAddr,
    cancels: bool,
    /// The number of an account, or of a text key.
    account: u16,
}

pub struct Original {
    call: Call,
    setup: Setup,
    texts: Arc<[String]>,
    requests: Requests<Request>,
}

impl Original {
    pub fn new(case: &Case) -> Original {
        let by_text = case.call.is_keyed();
        let setup = Setup {
            limits: Limits::all(case.ip_limit()),
            addresses: if by_text { 1 } else { case.keys },
            text_keys: if by_text { case.keys } else { 0 },
            accounts: case.accounts(),
        };
        let addresses = traffic::addresses(setup.addresses);
        let accounts = setup.accounts.max(setup.text_keys).max(1);
        let every_key = (0..case.keys).map(|at| Request {
            ip: addresses[at % addresses.len()],
            cancels: true,
            account: (at % accounts) as u16,
        });
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(!1);
        let draws = repeat_with(|| Request {
            ip: addresses[rng.random_range(0..addresses.len())],
            account: rng.random_range(0..accounts) as u16,
            cancels: rng.random_bool(0.1),
        });
        let text = |number| format!("{:032x}", api_key(number));
        Original {
            call: case.call,
            setup,
            texts: (0..setup.text_keys).map(text).collect(),
            requests: Requests::new(every_key.collect(), 6 * case.keys, draws),
        }
    }
}

impl Visitor for &Original {
    type Output = Box<dyn Runner>;

    fn visit<C: Contender + 'static>(self) -> Box<dyn Runner> {
        let (limiter, texts, requests) = (C::new(self.setup), self.texts.clone(), &self.requests);
        let key = |request: &Request| api_key(request.account.into());
        let action = |request: &Request| request.cancels.then_some("cancel");
        match self.call {
            Call::Check => requests.runner(move |r| limiter.text(&texts[usize::from(r.account)])),
            Call::CheckIp => requests.runner(move |r| limiter.address(r.ip)),
            Call::CheckAccount => {
                requests.runner(move |r| limiter.three_layers(r.ip, &key(r), action(r)))
            }
            Call::CheckAccountById => {
                requests.runner(move |r| limiter.three_layers_by_id(r.ip, &key(r), action(r)))
            }
            call => unreachable!("no original case calls {call:?}"),
        }
    }
}
