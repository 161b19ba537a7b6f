//! ringlimit and its peers behind one interface.

pub mod governor;
#[cfg(feature = "peers")]
mod limitador;
pub mod ours;
#[cfg(feature = "peers")]
mod pingora;
pub mod quotas;
#[cfg(feature = "peers")]
mod trypema;

#[cfg(feature = "peers")]
pub use self::{limitador::Limitador, pingora::Pingora, trypema::Trypema};

use self::governor::Governor;
use crate::{
    cases::{Case, ROOMY_LAYER},
    timing::Runner,
    traffic::Traffic,
};
use ours::Ringlimit;
use std::{collections::HashMap, net::IpAddr};

/// Requests a minute.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Also for a text key.
    pub ip: u32,
    pub account: u32,
    pub cancel: u32,
}

impl Limits {
    /// So high that a fast loop over many clients is still admitted.
    pub const ROOMY: Limits = Limits::all(ROOMY_LAYER);

    pub const fn all(limit: u32) -> Limits {
        Limits {
            ip: limit,
            account: limit,
            cancel: limit,
        }
    }
}

/// What a limiter is made for. A tuned one takes room for all of it up front.
#[derive(Clone, Copy)]
pub struct Setup {
    pub limits: Limits,
    pub addresses: usize,
    pub text_keys: usize,
    /// Each has one key, from [`api_key`].
    pub accounts: usize,
}

impl Setup {
    pub fn for_addresses(addresses: usize, limits: Limits) -> Setup {
        Setup {
            limits,
            addresses,
            text_keys: 0,
            accounts: 0,
        }
    }

    fn keys<V>(self, value: impl Fn(usize) -> V) -> Keys<V> {
        key_table(self.accounts, value)
    }

    fn ids(self) -> Keys<String> {
        self.keys(|account| account.to_string())
    }
}

/// Short and inline, so that the lookup that all limiters share hides little of their cost.
pub type ApiKey = u128;

#[inline]
pub fn api_key(account: usize) -> ApiKey {
    (account as u128 + 1) * 0x9e37_79b9_7f4a_7c15_f39c_c060
}

/// Every limiter gets the same kind, with what it needs as the value.
type Keys<V> = HashMap<ApiKey, V, foldhash::fast::RandomState>;

/// The host's table of keys, with a value for each account's number.
fn key_table<V>(accounts: usize, value: impl Fn(usize) -> V) -> Keys<V> {
    let entry = |account| (api_key(account), value(account));
    (0..accounts).map(entry).collect()
}

/// Each method makes one decision and tells whether it admitted.
pub trait Contender: Sync {
    fn new(setup: Setup) -> Self;

    fn address(&self, ip: IpAddr) -> bool;

    /// governor takes a borrowed key only in the form in which it owns it.
    #[allow(clippy::ptr_arg)]
    fn text(&self, key: &String) -> bool;

    /// The key yields the limiter's best handle on the account.
    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool;

    /// The key yields the account's id, as text.
    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool;
}

/// Something to do with a limiter, compiled for each, so that no decision is a dynamic call.
pub trait Visitor {
    type Output;

    fn visit<C: Contender + 'static>(self) -> Self::Output;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Limiter {
    Ringlimit,
    RinglimitTuned,
    Governor,
    GovernorTuned,
    #[cfg(feature = "peers")]
    Trypema,
    #[cfg(feature = "peers")]
    Pingora,
    #[cfg(feature = "peers")]
    Limitador,
}

impl Limiter {
    pub fn accept<V: Visitor>(self, visitor: V) -> V::Output {
        match self {
            Limiter::Ringlimit => visitor.visit::<Ringlimit<false>>(),
            Limiter::RinglimitTuned => visitor.visit::<Ringlimit<true>>(),
            Limiter::Governor => visitor.visit::<Governor<governor::Defaults>>(),
            Limiter::GovernorTuned => visitor.visit::<Governor<governor::Tuned>>(),
            #[cfg(feature = "peers")]
            Limiter::Trypema => visitor.visit::<Trypema>(),
            #[cfg(feature = "peers")]
            Limiter::Pingora => visitor.visit::<Pingora>(),
            #[cfg(feature = "peers")]
            Limiter::Limitador => visitor.visit::<Limitador>(),
        }
    }

    /// The limiter under a case, unless it has no way to do that job.
    pub fn runner(self, case: &Case, traffic: &Traffic) -> Option<Box<dyn Runner>> {
        match self {
            Limiter::Ringlimit => Some(ours::cases::runner(case, traffic, false)),
            Limiter::RinglimitTuned => Some(ours::cases::runner(case, traffic, true)),
            Limiter::Governor => Some(governor::cases::runner::<governor::Defaults>(case, traffic)),
            Limiter::GovernorTuned => {
                Some(governor::cases::runner::<governor::Tuned>(case, traffic))
            }
            #[cfg(feature = "peers")]
            Limiter::Trypema => quotas::with_one_key::<Trypema>(case, traffic),
            #[cfg(feature = "peers")]
            Limiter::Pingora => quotas::with_one_key::<Pingora>(case, traffic),
            // It takes seconds to meet so many keys once.
            #[cfg(feature = "peers")]
            Limiter::Limitador if case.keys > 10_000 => None,
            #[cfg(feature = "peers")]
            Limiter::Limitador => quotas::with_one_key::<Limitador>(case, traffic),
        }
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Limiter::Ringlimit | Limiter::RinglimitTuned)
    }
}

/// The name of a limiter, as flags and results spell it.
pub fn name(value: impl clap::ValueEnum) -> String {
    value
        .to_possible_value()
        .expect("no variant is hidden")
        .get_name()
        .to_owned()
}
