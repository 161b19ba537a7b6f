//! What an address has used, for support.

use super::Limiter;
use crate::{
    AccountWindow, By, Layer, Limit,
    memory::{AnyItem, HomedPolicy, InTable, list::Listed},
    meter::{Ask, Meter, rolling::Precision},
    table::Table,
    time::timer::Grain,
};
use std::net::IpAddr;

fn limits_by_address(homed: &HomedPolicy) -> impl Iterator<Item = (&Limit, Meter<'_>, &Table)> {
    let limits = homed.policy.limits().iter().zip(&homed.limits);
    let limits = limits.filter(|(limit, _)| limit.keys() == [By::Address]);
    limits.filter_map(|(limit, home)| Some((limit, home.metering.meter(), home.table()?)))
}

impl Limiter {
    /// An address's window in the IP layer, and then in each limit that is by the address alone,
    /// charging nothing. An exempt address has none.
    pub fn address_windows(&self, address: IpAddr) -> Vec<AccountWindow> {
        let Some(usage) = self.address_usage(address) else {
            return Vec::new();
        };
        let (homed, timer) = (self.store.policy(), &self.store.timer);
        let (key, now) = (self.store.address_key(&address), timer.read(Grain::Tenth));
        let mut windows = vec![AccountWindow::new(Layer::Ip.as_str(), Layer::Ip, usage)];
        for (limit, meter, table) in limits_by_address(&homed) {
            let (column, ask) = (0, Ask::new(timer, limit.limit(), 1));
            let at = (InTable { table, key, column }, table.find(key));
            let mut item = AnyItem::in_table((), meter, at, ask, now);
            item.look();
            let usage = item.report(now, Precision::Second).usage;
            windows.push(AccountWindow::new(limit.name(), Layer::Limit, usage));
        }
        windows
    }

    /// Empties those [windows](Self::address_windows), but for places in flight. A request that is
    /// being decided meanwhile may still count.
    pub fn clear_address_windows(&self, address: IpAddr) {
        self.clear_address(address);
        for (.., table) in limits_by_address(&self.store.policy()) {
            table.clear(self.store.address_key(&address));
        }
    }
}
