//! A store's first contact with Redis, which may come long after its start.

use super::{Counting, RedisStore, Shared, local::BatchSender};
use crate::store::StoreError;
use std::{sync::Arc, time::Duration};

const RETRY: Duration = Duration::from_millis(250);

/// How a store is to take part.
#[derive(Clone, Copy)]
pub(super) struct Joining {
    pub(super) counting: Counting,
    pub(super) decides: bool,
}

impl RedisStore {
    /// Whether it has reached Redis since its start. Only a store that may
    /// [join later](super::RedisStoreBuilder::join_later) can say no.
    pub fn has_joined(&self) -> bool {
        self.0.link.is_open()
    }
}

impl Shared {
    /// The link opens only after the checks, so no request touches data of another format.
    pub(super) async fn try_to_join(self: &Arc<Self>, joining: Joining) -> Result<(), StoreError> {
        let trial = self.link.explore().await?;
        self.check_format(&trial).await?;
        if joining.decides {
            self.join_fleet(&trial).await?;
        }
        self.link.open_like(trial);
        if joining.counting == Counting::LocalFirst {
            let sender = BatchSender::new(self.link.clone(), self.names.clone(), self.deadline)?;
            let sender = self.batch_sender.get_or_init(|| sender);
            sender.start(Arc::downgrade(self)).await;
        }
        Ok(())
    }

    /// Tries until it has joined, or the store is gone.
    pub(super) fn join_in_background(self: &Arc<Self>, joining: Joining, failure: StoreError) {
        let store = Arc::downgrade(self);
        self.link.warnings.give(&failure.to_string());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(RETRY).await;
                let Some(store) = store.upgrade() else { return };
                match store.try_to_join(joining).await {
                    Ok(()) => return,
                    Err(error) => store.link.warnings.give(&error.to_string()),
                }
            }
        });
    }
}
