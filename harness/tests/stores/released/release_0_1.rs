//! Release 0.1.0: accounts, keys, the ledger, and the windows of the three layers.

use super::{assert_replays, files_of, open_redis, open_sqlite, read};
use crate::servers::Redis;
use ringlimit::{Caller, Limiter, Policy, Request};
use std::{net::IpAddr, time::Duration};

const RELEASE: &str = "0.1.0";
/// Redis's clock at the last request.
const WRITTEN: Duration = Duration::from_secs(1_798_315_175);

#[test]
fn the_sqlite_file_opens_with_the_writes_in_its_log() {
    let folder = files_of(RELEASE);
    // The second time it opens as this release left it.
    for _ in 0..2 {
        open_sqlite(&folder, &Limiter::default());
    }
}

async fn the_redis_data_opens(redis: Redis) {
    let (store, _) = open_redis(&redis, &files_of(RELEASE), Policy::default(), WRITTEN).await;
    // Each of the three windows holds five requests.
    let request = Request::new().address(IpAddr::from([127, 0, 0, 1]));
    let anonymous = store.decide(&request, Caller::anonymous()).await.unwrap();
    assert_eq!(anonymous.decision().remaining(), Some(19_994));
    for (cost, status, remaining) in [(26, 429, 25), (25, 200, 1170)] {
        let request = request.action("cancel").cost(cost);
        let report = store
            .decide(&request, Caller::stored_key("acme-live"))
            .await;
        let decision = report.unwrap().decision();
        assert_eq!(decision.status(), status);
        assert_eq!(decision.remaining(), Some(remaining));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_redis_data_opens_on_a_single_server() {
    the_redis_data_opens(Redis::single()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_redis_data_opens_on_a_cluster() {
    the_redis_data_opens(Redis::cluster()).await;
}

#[test]
fn the_trace_replays_to_the_same_decisions() {
    assert_replays(&files_of(RELEASE), "trace.jsonl.gz", "decisions.jsonl.gz");
}

#[test]
fn the_policy_reads_as_it_was_written() {
    let folder = files_of(RELEASE);
    assert_eq!(
        folder.run("check-policy policy.toml"),
        Ok(read(&folder, "policy.toml"))
    );
}
