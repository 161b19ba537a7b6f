//! Says when the upstream's settlements cannot be followed.

use crate::serve::{layers::Layers, stderr};
use std::time::Duration;
use tokio::time::sleep;

pub(in crate::serve) async fn warn_of_unreadable_settlements(layers: Layers) {
    let mut seen = 0;
    loop {
        let counters = layers.all().map(|layer| layer.counters());
        let count: u64 = counters.map(|it| it.unreadable_settlements()).sum();
        if count > seen {
            stderr::warn(
                "the upstream sent an X-RateLimit-Settle that left an amount as reserved; \
                 give the amount's name in the policy and a number, as in tokens=50",
            );
        }
        sleep(Duration::from_millis(if count > seen {
            60_000
        } else {
            500
        }))
        .await;
        seen = count;
    }
}
