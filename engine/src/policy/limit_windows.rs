//! Where each named limit counts in this process, and what of that outlasts a swap.

use super::Limit;
use crate::{
    table::{Keys, Memory, Table},
    time::ticks::Ticks,
};
use std::sync::Arc;

/// The windows of one named limit. Swaps hand it on while [`Limit::identity`] stays the same.
#[derive(Clone)]
pub(crate) struct LimitWindows {
    /// Tells it from every limit that the limiter has had before.
    pub(crate) serial: u32,
    pub(crate) ticks: Ticks,
    pub(crate) home: Home,
}

#[derive(Clone)]
pub(crate) enum Home {
    /// Each account keeps its window under this id, so that the limit never overflows.
    Accounts(u32),
    Table(Arc<Table>),
}

impl Home {
    pub(super) fn table_for(limit: &Limit, ticks: Ticks) -> Home {
        let table = Table::new(Keys::Any, ticks, limit.key_ceiling(), Memory::AsNeeded);
        Home::Table(Arc::new(table))
    }
}

impl LimitWindows {
    pub(crate) fn table(&self) -> Option<&Table> {
        match &self.home {
            Home::Accounts(_) => None,
            Home::Table(table) => Some(table),
        }
    }
}
