//! What a node must agree on with the data and with the other nodes before it starts.

use super::{
    Shared,
    link::{Link, PATIENT},
    script::{Call, JOIN},
};
use crate::store::StoreError;
use std::{sync::Arc, time::Duration};

/// The formats that this release reads. They have the same layout.
const FORMATS: [&str; 2] = ["1", "2"];
/// A fleet's settings are forgotten this long after its last node, as are its one-minute windows.
const SETTINGS_SECONDS: u64 = 64;
const RENEWAL: Duration = Duration::from_secs(SETTINGS_SECONDS / 3);

impl Shared {
    pub(super) async fn check_format(&self, link: &Link) -> Result<(), StoreError> {
        let key = self.names.format();
        let format: Option<String> = link.call(&Call::plain("GET", &key), PATIENT).await?;
        match format {
            Some(format) if !FORMATS.contains(&&*format) => Err(StoreError::unavailable(format!(
                "the data in Redis has format {format:?}, from a newer ringlimit; \
                 this one reads formats {}",
                FORMATS.join(" and ")
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses settings that other nodes contradict, and keeps them on record while this one runs.
    pub(super) async fn join_fleet(self: &Arc<Self>, link: &Link) -> Result<(), StoreError> {
        // A server that cannot be written to now is an outage, which a node may start in.
        if let Ok(Some(mismatch)) = self.mismatch(link).await {
            return Err(StoreError::conflict(mismatch));
        }
        let store = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                let Some(store) = store.upgrade() else { return };
                if let Ok(Some(mismatch)) = store.mismatch(&store.link).await {
                    store.link.warnings.give(&mismatch);
                }
            }
        });
        Ok(())
    }

    async fn mismatch(&self, link: &Link) -> Result<Option<String>, StoreError> {
        let (key, rules) = (self.names.settings(), self.rules.load_full());
        let (strict, prefix) = (rules.policy.is_strict(), rules.policy.ipv6_prefix());
        let own = format!("strict = {strict}, ipv6_prefix = {prefix}");
        let mut call = Call::script(&JOIN, &[&key]);
        call.command.arg((&own, SETTINGS_SECONDS));
        let fleet: String = link.call(&call, PATIENT).await?;
        Ok((fleet != own).then(|| {
            format!(
                "the other nodes on this Redis have {fleet}, and this one has {own}. To change \
                 these, stop every node, then wait {SETTINGS_SECONDS} s or delete the key {key}"
            )
        }))
    }
}
