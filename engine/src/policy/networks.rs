//! A list of address ranges, searched in logarithmic time.

use crate::{Error, Network, value::address::Address};
use std::{net::IpAddr, sync::Arc};

const MAX_NETWORKS: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Networks {
    pub(super) as_given: Arc<[Network]>,
    /// The first and the last address of each, sorted, and without those that lie in another.
    spans: Arc<[(IpAddr, IpAddr)]>,
}

impl Networks {
    /// `field` names the list in an error.
    pub(super) fn new(
        field: &str,
        networks: impl IntoIterator<Item = Network>,
    ) -> Result<Networks, Error> {
        let as_given: Arc<[Network]> = networks.into_iter().take(MAX_NETWORKS + 1).collect();
        if as_given.len() > MAX_NETWORKS {
            return Err(Error::invalid(format!(
                "a policy has at most {MAX_NETWORKS} {field} ranges"
            )));
        }
        let mut spans = Vec::from_iter(as_given.iter().map(Network::first_and_last));
        spans.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        spans.dedup_by(|later, earlier| later.1 <= earlier.1);
        let spans = spans.into();
        Ok(Networks { as_given, spans })
    }

    #[inline(always)]
    pub(super) fn contains(&self, address: &IpAddr) -> bool {
        !self.spans.is_empty() && self.search(Address::new(address))
    }

    #[inline(never)]
    fn search(&self, address: Address) -> bool {
        let address = address.whole();
        let begun = &self.spans[..self.spans.partition_point(|it| it.0 <= address)];
        begun.last().is_some_and(|it| address <= it.1)
    }
}
