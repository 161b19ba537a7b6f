//! ringlimit and its peers behind one interface.

mod ours;
mod peers;

pub use ours::Ringlimit;
pub use peers::{Chain, Governor, Keyed, Limitador, Pingora, TunedGovernor};

use std::{collections::HashMap, net::IpAddr};

/// Requests a minute.
#[derive(Clone, Copy)]
pub struct Limits {
    pub ip: u32,
    pub account: u32,
    pub cancel: u32,
}

impl Limits {
    /// So high that a fast loop over many clients is still admitted.
    pub const ROOMY: Limits = Limits::all(ringlimit::MAX_LIMIT);

    pub const fn all(limit: u32) -> Limits {
        Limits {
            ip: limit,
            account: limit,
            cancel: limit,
        }
    }
}

/// Short and inline, so that the lookup that all limiters share hides little of their cost.
pub type ApiKey = u128;

/// The host's table of keys. Every limiter gets the same kind, with what it needs as the value.
type Keys<V> = HashMap<ApiKey, V, foldhash::fast::RandomState>;

fn keys<V>(keys: &[ApiKey], value: impl Fn(u64) -> V) -> Keys<V> {
    keys.iter()
        .zip(0..)
        .map(|(key, id)| (*key, value(id)))
        .collect()
}

/// Each method makes one decision and tells whether it admitted.
pub trait Contender: Sync {
    /// With one account for each key.
    fn new(limits: Limits, keys: &[ApiKey]) -> Self;

    fn address(&self, ip: IpAddr) -> bool;

    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool;

    /// The key yields only the account's id, which is all that a peer ever gets.
    #[inline]
    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.three_layers(ip, key, action)
    }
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
    Governor,
    GovernorTuned,
    Pingora,
    Limitador,
}

impl Limiter {
    pub fn accept<V: Visitor>(self, visitor: V) -> V::Output {
        match self {
            Limiter::Ringlimit => visitor.visit::<Ringlimit>(),
            Limiter::Governor => visitor.visit::<Chain<Governor<IpAddr>, Governor<u64>>>(),
            Limiter::GovernorTuned => {
                visitor.visit::<Chain<TunedGovernor<IpAddr>, TunedGovernor<u64>>>()
            }
            Limiter::Pingora => visitor.visit::<Chain<Pingora, Pingora>>(),
            Limiter::Limitador => visitor.visit::<Chain<Limitador, Limitador>>(),
        }
    }
}

/// The name of a limiter or a workload, as flags and results spell it.
pub fn name(value: impl clap::ValueEnum) -> String {
    value
        .to_possible_value()
        .expect("no variant is hidden")
        .get_name()
        .to_owned()
}
