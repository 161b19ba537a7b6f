//! Saves every window of a limiter, and brings them back in the next.

use super::Limiter;
use crate::{
    By, SavedWindows,
    account::OWN_WINDOW,
    policy::{limit_windows::Home, rules::Rules},
    saved::{Counts, Header, Record, Writer},
    table::{Key, Table},
    time::{ticks::Ticks, timer::Timer},
    value::address::Address,
    window::WindowRequest,
};
use std::collections::HashMap;

/// The windows of one layer, action or named limit. The label finds them under the next policy.
struct Series {
    label: String,
    ticks: Ticks,
    /// What is added to the time of its windows.
    skew: u32,
}

impl Series {
    fn new(label: impl Into<String>, ticks: Ticks, skew: u32) -> Series {
        let label = label.into();
        Series { label, ticks, skew }
    }

    /// What to ask a window for its counts.
    fn present(&self, timer: &Timer, account_skew: u32) -> WindowRequest {
        let request = self.ticks.request(timer.latest(), 0, 1);
        let now = request.now + self.skew + account_skew;
        WindowRequest { now, ..request }
    }

    /// The same counts, in ticks from the origin of the clock.
    fn portable(
        &self,
        counts: &[(u32, u32)],
        timer: &Timer,
        account_skew: u32,
    ) -> impl Iterator<Item = (u64, u32)> + Clone {
        let (before, skew) = (timer.ticks_before(self.ticks), self.skew + account_skew);
        (counts.iter()).map(move |&(tick, count)| {
            let tick = before.saturating_add(tick.saturating_sub(skew).into());
            (tick, count)
        })
    }

    /// The charges that bring back what still counts, for a limiter that has no skew yet.
    fn charges(&self, counts: Counts<'_>, timer: &Timer) -> impl Iterator<Item = WindowRequest> {
        let (before, present) = (
            timer.ticks_before(self.ticks),
            self.ticks.request(timer.at_start(), 0, 1),
        );
        counts.iter().filter_map(move |(tick, count)| {
            let tick = tick.checked_sub(before)?.min(present.now.into()) as u32;
            (tick > 0 && count > 0 && present.counts(tick)).then(|| present.replay(tick, count))
        })
    }
}

struct SavedTable<'a> {
    table: &'a Table,
    series: Series,
    /// Its keys are addresses, and not hashes.
    is_by_address: bool,
}

impl Limiter {
    /// Every window as bytes, for the next process to [`restore`](crate::LimiterBuilder::restore).
    ///
    /// It reads all tables and holds up no decision. A request that is decided meanwhile may be
    /// left out, and so are the windows that keys share for want of room. The bytes hold
    /// addresses, accounts' names and the secret that other keys are hashed with: keep them private.
    ///
    /// ```
    /// use ringlimit::{Limiter, SavedWindows};
    ///
    /// let old = Limiter::default();
    /// assert!(old.check(None, None, || Some(old.account("acme"))).is_admitted());
    /// let bytes = old.save_windows();
    ///
    /// let new = Limiter::builder().restore(SavedWindows::from_bytes(bytes)?).build()?;
    /// assert_eq!(new.account("acme").status().usage().used(), 1);
    /// # Ok::<(), ringlimit::Error>(())
    /// ```
    pub fn save_windows(&self) -> Vec<u8> {
        let (timer, rules) = (&self.context.timer, self.context.rules.load());
        let ipv6_prefix = rules.policy.ipv6_prefix();
        let mut writer = Writer::new(Header {
            moment: timer.moment(),
            secret: self.context.hasher.secret,
            ipv6_prefix,
        });
        for it in self.saved_tables(&rules) {
            writer.table(&it.series.label);
            for (key, counts) in it.table.contents(it.series.present(timer, 0)) {
                let key = match it.is_by_address {
                    true => key.to_address().prefix(128),
                    false => key.to_hash(),
                };
                writer.key(key, it.series.portable(&counts, timer, 0));
            }
        }
        let all_series = self.account_series(&rules);
        for account in self.tables.accounts.all() {
            let (mut name, skew) = (Some(account.name()), account.0.skew());
            account.0.for_each_window(&mut |id, window| {
                if let Some(series) = all_series.get(&id)
                    && let counts = window.counts(series.present(timer, skew))
                    && !counts.is_empty()
                {
                    name.take().inspect(|name| writer.account(name));
                    writer.window(&series.label, series.portable(&counts, timer, skew));
                }
            });
        }
        writer.finish()
    }

    /// For a limiter that has not read its clock yet, since a new key's window starts no earlier.
    pub(super) fn restore(&self, saved: &SavedWindows) {
        let (timer, rules) = (&self.context.timer, self.context.rules.load());
        let (tables, all_series) = (self.saved_tables(&rules), self.account_series(&rules));
        let ids: HashMap<&str, u32> = (all_series.iter())
            .map(|(id, series)| (&*series.label, *id))
            .collect();
        let ipv6_prefix = rules.policy.ipv6_prefix();
        let key_of = |it: &SavedTable<'_>, bits| match Address::from_bits(bits) {
            _ if !it.is_by_address => Some(Key::of_hash(bits)),
            address => (address.v4().is_some() || saved.header().ipv6_prefix == ipv6_prefix)
                .then(|| Key::of_address(address, ipv6_prefix)),
        };
        let (mut table, mut account) = (None, None);
        for record in saved.records() {
            match record {
                Record::Table(label) => table = tables.iter().find(|it| it.series.label == label),
                Record::Key(bits, counts) => {
                    if let Some(it) = table
                        && let Some(key) = key_of(it, bits)
                    {
                        for charge in it.series.charges(counts, timer) {
                            it.table.charge(key, charge, timer);
                        }
                    }
                }
                Record::Account(name) => {
                    account = Some(self.tables.accounts.set_aside(name, &self.context));
                }
                Record::Window(label, counts) => {
                    if let Some((account, id)) = account.as_ref().zip(ids.get(label)) {
                        for charge in all_series[id].charges(counts, timer) {
                            account.0.window(*id).charge(charge);
                        }
                    }
                }
            }
        }
    }

    fn saved_tables<'a>(&'a self, rules: &'a Rules) -> Vec<SavedTable<'a>> {
        let saved = |label: String, table: &'a Table, is_by_address| SavedTable {
            table,
            series: Series::new(label, table.ticks(), 0),
            is_by_address,
        };
        let named = rules.named().filter_map(|(limit, windows)| {
            let (label, by) = (format!("limit {}", limit.identity()), limit.keys());
            Some(saved(label, windows.table()?, matches!(by, [By::Address])))
        });
        let addresses = saved("ip".into(), &self.tables.addresses.table, true);
        named.chain([addresses]).collect()
    }

    /// By the id under which accounts keep their windows.
    fn account_series(&self, rules: &Rules) -> HashMap<u32, Series> {
        let seconds = self.tables.addresses.table.ticks();
        let actions = rules.policy.actions().filter_map(|(name, _)| {
            let (label, rule) = (format!("action {name}"), rules.action(name)?);
            Some((rule.id, Series::new(label, seconds, rule.skew)))
        });
        let limits = rules.named().filter_map(|(limit, windows)| {
            let Home::Accounts(id) = windows.home else {
                return None;
            };
            let label = format!("limit {}", limit.identity());
            Some((id, Series::new(label, windows.ticks, 0)))
        });
        let own = (OWN_WINDOW, Series::new("account", seconds, 0));
        actions.chain(limits).chain([own]).collect()
    }
}
