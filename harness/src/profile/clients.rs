//! The IP layer, client by client.

use super::{Activity, Population, ranking::Ranking, rolling::Rolling};
use crate::timeline::Names;
use ringlimit::Policy;
use std::net::IpAddr;

/// One record's requests at the IP layer.
pub(super) struct Visit {
    pub(super) client: IpAddr,
    pub(super) second: u32,
    pub(super) requests: u32,
    pub(super) refused: u32,
    pub(super) limit: u32,
}

/// Sorting in place takes no memory for each client, of which there may be millions.
pub(super) fn study(mut visits: Vec<Visit>, policy: &Policy, names: &Names) -> Population {
    visits.sort_unstable_by_key(|visit| (visit.client, visit.second));
    let (mut ranking, mut asked) = (Ranking::new(), Rolling::new(policy.is_strict()));
    for visits in visits.chunk_by(|a, b| a.client == b.client) {
        let mut activity = Activity::default();
        asked.clear();
        for &Visit {
            second,
            requests,
            refused,
            limit,
            ..
        } in visits
        {
            activity.add(
                second,
                requests,
                refused,
                asked.add(second, requests.into()),
                limit,
            );
        }
        ranking.add(visits[0].client, activity, activity.peak);
    }
    ranking.finish(|client| names.client_label(client, policy.ipv6_prefix()))
}
