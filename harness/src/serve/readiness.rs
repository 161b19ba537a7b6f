//! Whether a load balancer should send requests here.

use super::{Args, args::OnOutage, connection::Capacity, store::Store};
use ringlimit::store::StoreError;

#[derive(Clone)]
pub(super) struct Readiness {
    store: Store,
    clients: &'static Capacity,
    /// In an outage this node still decides, so a load balancer should keep it.
    outlasts_outage: bool,
}

pub(super) struct Health {
    /// Why the node is not ready, in words that anyone may read.
    pub(super) fault: Option<&'static str>,
    pub(super) store: Result<(), StoreError>,
}

impl Readiness {
    pub(super) fn new(args: &Args, store: Store, clients: &'static Capacity) -> Readiness {
        Readiness {
            store,
            clients,
            outlasts_outage: args.shadow || matches!(args.on_outage, OnOutage::Local),
        }
    }

    pub(super) fn is_draining(&self) -> bool {
        self.clients.is_draining()
    }

    pub(super) async fn check(&self) -> Health {
        let store = self.store.ping().await;
        let fault = if self.is_draining() {
            Some("the server is stopping")
        } else if store.is_err() && !self.outlasts_outage {
            Some("the store cannot decide requests")
        } else {
            None
        };
        Health { fault, store }
    }
}
