//! Saves every window of a store, and brings them back in the next.

use super::{
    HomedPolicy, MemoryStore, OwnId, OwnWindows, Windows,
    homes::{History, LimitHome},
};
use crate::{
    SavedWindows,
    meter::rolling::WindowRequest,
    policy::DEFAULT_CEILING,
    saved::{Counts, Header, Record, Writer},
    table::{Key, Table},
    time::ticks::Ticks,
    value::{address::Address, period::Period},
};
use std::{collections::HashMap, time::Duration};

const LIMIT: &str = "limit ";
/// Follows the label of a table by address, for the keys whose prefix was too long to keep whole.
const HASHED: &str = " hashed";

/// The windows of one layer, action or named limit. The label finds them under the next policy.
struct Series<'a> {
    label: String,
    ticks: Ticks,
    place: Place<'a>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    InAccounts(OwnId),
    /// With whether its keys are addresses.
    InTable(&'a Table, bool),
}

/// The period and the `by` in a limit's identity.
fn period_and_key(identity: &str) -> Option<(Period, &str)> {
    let mut parts = identity.split('/').skip(1);
    let period = Period::new(Duration::from_secs(parts.next()?.parse().ok()?)).ok()?;
    Some((period, parts.next()?))
}

impl<'a> Series<'a> {
    fn of_limit(identity: &str, home: &'a LimitHome) -> Series<'a> {
        let is_by_address = period_and_key(identity).is_some_and(|(_, by)| by == "address");
        Series {
            label: format!("{LIMIT}{identity}"),
            ticks: home.ticks,
            place: match &home.windows {
                Windows::InAccounts(id) => Place::InAccounts(*id),
                Windows::InTable(table) => Place::InTable(table, is_by_address),
            },
        }
    }
}

impl MemoryStore {
    /// Those in force, and those of dormant limits.
    fn all_series<'a>(&'a self, homed: &'a HomedPolicy, history: &'a History) -> Vec<Series<'a>> {
        let ticks = self.addresses.column(0).ticks;
        let layer = |label: &str, place| Series {
            label: label.into(),
            ticks,
            place,
        };
        let actions = homed.policy.actions().zip(&homed.actions);
        let limits = homed.limits.iter().enumerate();
        (limits.map(|(at, home)| Series::of_limit(homed.policy.identity(at), home)))
            .chain(
                (history.dormant.iter()).map(|(identity, it)| Series::of_limit(identity, &it.home)),
            )
            .chain(
                actions.map(|((name, _), &id)| {
                    layer(&format!("action {name}"), Place::InAccounts(id))
                }),
            )
            .chain([
                layer("account", Place::InAccounts(OwnId::ACCOUNT)),
                layer("ip", Place::InTable(&self.addresses, true)),
            ])
            .collect()
    }

    /// Counts in ticks from the origin of the clock. `skew` had been added to their time.
    fn portable(
        &self,
        ticks: Ticks,
        skew: u32,
        counts: &[(u32, u32)],
    ) -> impl Iterator<Item = (u64, u32)> + Clone {
        let before = self.timer.ticks_before(ticks);
        (counts.iter()).map(move |&(tick, count)| {
            (
                before.saturating_add(tick.saturating_sub(skew).into()),
                count,
            )
        })
    }

    /// `each_account` visits every account's name and windows.
    pub(crate) fn save(
        &self,
        each_account: impl FnOnce(&mut dyn FnMut(&str, &OwnWindows)),
    ) -> Vec<u8> {
        let (moment, now) = (self.timer.moment(), self.timer.latest());
        // Under the lock, so that no limit is missed while a swap moves it.
        self.with_history(|history| {
            history.forget_expired(now);
            let homed = self.policy();
            let mut writer = Writer::new(Header {
                moment,
                secret: self.hasher.secret,
                ipv6_prefix: homed.policy.ipv6_prefix(),
            });
            let (all_series, mut by_id) = (self.all_series(&homed, history), HashMap::new());
            for series in &all_series {
                match series.place {
                    Place::InAccounts(id) => _ = by_id.insert(id.number, (id, series)),
                    Place::InTable(table, false) => {
                        self.save_table(&mut writer, &series.label, table, |key| {
                            Some(key.to_hash())
                        });
                    }
                    Place::InTable(table, true) => {
                        let whole = |key: Key| Some(key.to_address()?.prefix(128));
                        self.save_table(&mut writer, &series.label, table, whole);
                        if homed.policy.ipv6_prefix() > 64 {
                            let hashed = |key: Key| whole(key).is_none().then(|| key.to_hash());
                            self.save_table(
                                &mut writer,
                                &(series.label.clone() + HASHED),
                                table,
                                hashed,
                            );
                        }
                    }
                }
            }
            each_account(&mut |name, own| {
                let mut name = Some(name);
                own.for_each(&mut |number, window| {
                    let Some(&(id, series)) = by_id.get(&number) else {
                        return;
                    };
                    let unskewed = series.ticks.present(self.timer.latest());
                    let present = own.in_own_time(id, unskewed);
                    let counts = window.counts(present);
                    if !counts.is_empty() {
                        name.take().inspect(|name| writer.account(name));
                        let skew = present.now - unskewed.now;
                        writer.window(&series.label, self.portable(series.ticks, skew, &counts));
                    }
                });
            });
            writer.finish()
        })
    }

    fn save_table(
        &self,
        writer: &mut Writer,
        label: &str,
        table: &Table,
        bits: impl Fn(Key) -> Option<u128>,
    ) {
        writer.table(label);
        for (key, counts) in table.contents(0, self.timer.latest()) {
            if let Some(bits) = bits(key) {
                writer.key(bits, self.portable(table.column(0).ticks, 0, &counts));
            }
        }
    }

    /// The charges that bring back what still counts, for a store that has no skew yet.
    fn charges(&self, ticks: Ticks, counts: Counts<'_>) -> impl Iterator<Item = WindowRequest> {
        let (before, present) = (
            self.timer.ticks_before(ticks),
            ticks.present(self.timer.at_start()),
        );
        counts.iter().filter_map(move |(tick, count)| {
            let tick = tick.checked_sub(before)?.min(present.now.into()) as u32;
            (tick > 0 && count > 0 && present.counts(tick)).then(|| present.replay(tick, count))
        })
    }

    /// Makes a dormant limit of each saved one that the policy lacks, so that undoing a mistake in
    /// the policy brings its usage back.
    fn make_dormant_homes(&self, saved: &SavedWindows, homed: &HomedPolicy, history: &mut History) {
        let in_force = Vec::from_iter((0..homed.limits.len()).map(|at| homed.policy.identity(at)));
        let mut table = "";
        for record in saved.records() {
            let (label, counts) = match record {
                Record::Table(label) => {
                    table = label.strip_suffix(HASHED).unwrap_or(label);
                    continue;
                }
                Record::Key(_, counts) => (table, counts),
                Record::Window(label, counts) => (label, counts),
                Record::Account(_) => continue,
            };
            if let Some(identity) = label.strip_prefix(LIMIT)
                && !in_force.contains(&identity)
                && !history.dormant.contains_key(identity)
                && let Some((period, by)) = period_and_key(identity)
                && let ticks = self.timer.ticks(period, homed.policy.is_strict())
                && self.charges(ticks, counts).next().is_some()
            {
                let home = history.new_home(ticks, (by != "account").then_some(DEFAULT_CEILING));
                history.put_to_sleep(identity, home, self.timer.at_start());
            }
        }
    }

    /// For a store that has not read its clock yet, since a new key's window starts no earlier.
    /// `account` makes the account of a name.
    pub(crate) fn restore<A>(
        &self,
        saved: &SavedWindows,
        account: impl Fn(&str) -> A,
        windows_of: fn(&A) -> &OwnWindows,
    ) {
        self.with_history(|history| {
            let homed = self.policy();
            self.make_dormant_homes(saved, &homed, history);
            let all_series = self.all_series(&homed, history);
            let by_label: HashMap<&str, &Series<'_>> =
                all_series.iter().map(|it| (&*it.label, it)).collect();
            let has_same_prefix = saved.header().ipv6_prefix == homed.policy.ipv6_prefix();
            let (mut table, mut own) = (None, None);
            for record in saved.records() {
                match record {
                    Record::Table(label) => {
                        let whole = label.strip_suffix(HASHED);
                        table = by_label
                            .get(whole.unwrap_or(label))
                            .map(|it| (it, whole.is_some()));
                    }
                    Record::Key(bits, counts) => {
                        let Some((series, is_hashed)) = table else {
                            continue;
                        };
                        let Place::InTable(table, is_by_address) = series.place else {
                            continue;
                        };
                        let address = Address::from_bits(bits);
                        let key = match (is_by_address, is_hashed) {
                            (true, _)
                                if !has_same_prefix && (is_hashed || address.v4().is_none()) =>
                            {
                                continue;
                            }
                            (true, false) => self.address_key(&address.whole()),
                            _ => Key::of_hash(bits),
                        };
                        for charge in self.charges(series.ticks, counts) {
                            table.charge(key, 0, charge, &self.timer);
                        }
                    }
                    Record::Account(name) => own = Some(account(name)),
                    Record::Window(label, counts) => {
                        if let Some((own, series)) = own.as_ref().zip(by_label.get(label))
                            && let Place::InAccounts(id) = series.place
                        {
                            for charge in self.charges(series.ticks, counts) {
                                windows_of(own).get_or_insert(id).charge(charge);
                            }
                        }
                    }
                }
            }
        });
    }
}
