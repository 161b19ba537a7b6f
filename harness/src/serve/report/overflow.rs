//! Says when a table of windows is full. No single request can tell.

use crate::serve::{stderr, store::Store};
use std::{collections::HashMap, time::Duration};
use tokio::time::sleep;

pub(in crate::serve) async fn warn_of_overflow(store: Store) {
    let mut seen = HashMap::new();
    loop {
        let addresses = (None, store.overflowed_addresses());
        let limits = store.of_each_limit(ringlimit::Limiter::limit_overflowed_requests);
        let limits = limits.into_iter().map(|(name, count)| (Some(name), count));
        let mut pause = Duration::from_millis(500);
        for (limit, count) in limits.chain([addresses]) {
            if count > seen.insert(limit, count).unwrap_or(0) {
                stderr::warn(&match limit {
                    None => "the address table is full, so it forgets those that have used least; \
                             raise --max-addresses"
                        .into(),
                    Some(name) => format!(
                        "the table of the limit {name:?} is full, so it forgets the keys that have used least; \
                         raise its max_keys"
                    ),
                });
                pause = Duration::from_secs(60);
            }
        }
        sleep(pause).await;
    }
}
