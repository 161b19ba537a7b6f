//! The IP layer, client by client.

use super::{Activity, Population, ranking::Ranking, rolling::Rolling};
use crate::replay::timeline::Names;
use ringlimit::Policy;
use std::net::{IpAddr, Ipv6Addr};

/// An address as one number, which sorts much faster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Client(u128);

impl From<IpAddr> for Client {
    fn from(address: IpAddr) -> Client {
        match address {
            IpAddr::V4(v4) => Client(v4.to_ipv6_mapped().to_bits()),
            IpAddr::V6(v6) => Client(v6.to_bits()),
        }
    }
}

/// One record's requests at the IP layer.
pub(super) struct Visit {
    pub(super) client: Client,
    pub(super) second: u32,
    pub(super) requests: u32,
    pub(super) refused: u32,
    pub(super) limit: u32,
}

/// Sorting in place takes no memory for each client, of which there may be millions.
pub(super) fn study(mut visits: Vec<Visit>, policy: &Policy, names: &Names) -> Population {
    visits.sort_unstable_by_key(|visit| visit.client);
    let (mut ranking, mut asked) = (Ranking::new(), Rolling::of_a_minute(policy.is_strict()));
    for visits in visits.chunk_by_mut(|a, b| a.client == b.client) {
        visits.sort_unstable_by_key(|visit| visit.second);
        let mut activity = Activity::default();
        asked.clear();
        for &Visit {
            second,
            requests,
            refused,
            limit,
            ..
        } in &*visits
        {
            activity.add(
                second,
                requests,
                refused,
                asked.add(second.into(), requests.into()),
                limit,
            );
        }
        ranking.add(visits[0].client, activity, activity.peak);
    }
    ranking.finish(|Client(bits)| {
        names.client_label(
            Ipv6Addr::from_bits(bits).to_canonical(),
            policy.ipv6_prefix(),
        )
    })
}
