//! Saves every window of a store, and brings them back in the next.

use super::{
    HomedPolicy, MemoryStore, OwnId, OwnWindows, Windows,
    homes::{History, LimitHome},
    portable,
};
use crate::{
    Kind, SavedWindows,
    meter::{Meter, Metering, calendar::Change},
    policy::DEFAULT_CEILING,
    saved::{Content, Header, Record, Writer},
    table::{Key, Table},
    time::ticks::{LAST_TICK, Now},
    value::address::Address,
};
use std::collections::HashMap;

const LIMIT: &str = "limit ";
/// Follows the label of a table by address, for the keys whose prefix was too long to keep whole.
const HASHED: &str = " hashed";

/// The windows of one layer, action or named limit. The label finds them under the next policy.
struct Series<'a> {
    label: String,
    meter: Meter<'a>,
    place: Place<'a>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    InAccounts(OwnId),
    /// With whether its keys are addresses.
    InTable(&'a Table, bool),
}

/// The kind's series and the `by` in a limit's identity.
fn series_and_key(identity: &str) -> Option<(&str, &str)> {
    let mut parts = identity.split('/').skip(1);
    parts.next().zip(parts.next())
}

/// Giving a record to a key whose meter is one word reads the clock. A rolling window that got its
/// record after that would count all its old charges as new.
fn words_last(saved: &SavedWindows) -> impl Iterator<Item = Record<'_>> {
    let is_late = |it: &Record<'_>| matches!(it, Record::Key(_, Content::Word(_)));
    let late = (saved.records()).filter(move |it| is_late(it) || matches!(it, Record::Table(_)));
    saved.records().filter(move |it| !is_late(it)).chain(late)
}

impl<'a> Series<'a> {
    fn of_limit(identity: &str, home: &'a LimitHome) -> Series<'a> {
        let is_by_address = series_and_key(identity).is_some_and(|(_, by)| by == "address");
        Series {
            label: format!("{LIMIT}{identity}"),
            meter: home.metering.meter(),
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
        let layer = |label: &str, place| Series {
            label: label.into(),
            meter: Meter::Rolling(&homed.minute),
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
                        self.save_table(&mut writer, (&series.label, series.meter), table, |key| {
                            Some(key.to_hash())
                        });
                    }
                    Place::InTable(table, true) => {
                        let whole = |key: Key| Some(key.to_address()?.prefix(128));
                        self.save_table(&mut writer, (&series.label, series.meter), table, whole);
                        if homed.policy.ipv6_prefix() > 64 {
                            let hashed = |key: Key| whole(key).is_none().then(|| key.to_hash());
                            self.save_table(
                                &mut writer,
                                (&(series.label.clone() + HASHED), series.meter),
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
                    let counted = window.retry(|window, seen| {
                        portable::try_read(series.meter, own.skew(id), &self.timer, window, seen)
                    });
                    if let Some(counted) = counted {
                        name.take().inspect(|name| writer.account(name));
                        writer.window(&series.label, &counted);
                    }
                });
                for change in own.billing.changes() {
                    name.take().inspect(|name| writer.account(name));
                    writer.billing(change.0);
                }
            });
            writer.finish()
        })
    }

    fn save_table(
        &self,
        writer: &mut Writer,
        (label, meter): (&str, Meter<'_>),
        table: &Table,
        bits: impl Fn(Key) -> Option<u128>,
    ) {
        writer.table(label);
        let contents = table.contents(0, |window, seen| {
            portable::try_read(meter, 0, &self.timer, window, seen)
        });
        for (key, counted) in contents {
            if let Some((bits, counted)) = bits(key).zip(counted) {
                writer.key(bits, &counted);
            }
        }
    }

    /// Makes a dormant limit of each saved one that the policy lacks, so that undoing a mistake in
    /// the policy brings its usage back.
    fn make_dormant_homes(&self, saved: &SavedWindows, homed: &HomedPolicy, history: &mut History) {
        let in_force = Vec::from_iter((0..homed.limits.len()).map(|at| homed.policy.identity(at)));
        let mut table = "";
        for record in saved.records() {
            let (label, content) = match record {
                Record::Table(label) => {
                    table = label.strip_suffix(HASHED).unwrap_or(label);
                    continue;
                }
                Record::Key(_, content) => (table, content),
                Record::Window(label, content) => (label, content),
                Record::Account(_) | Record::Billing(_) => continue,
            };
            if let Some(identity) = label.strip_prefix(LIMIT)
                && !in_force.contains(&identity)
                && !history.dormant.contains_key(identity)
                && let Some((series, by)) = series_and_key(identity)
                && let Some(kind) = Kind::of_series(series)
                && let metering = Metering::new(kind, 1, homed.policy.is_strict(), &self.timer)
                && portable::still_counts(metering.meter(), content, &self.timer)
            {
                // A bucket's size is not saved, so nothing tells when it is full again.
                let since = match kind {
                    Kind::Bucket { .. } => Now(u64::from(LAST_TICK) << 32),
                    _ => self.timer.at_start(),
                };
                let home =
                    history.new_home(kind, metering, (by != "account").then_some(DEFAULT_CEILING));
                history.put_to_sleep(identity, home, since);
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
            for record in words_last(saved) {
                match record {
                    Record::Table(label) => {
                        let whole = label.strip_suffix(HASHED);
                        table = by_label
                            .get(whole.unwrap_or(label))
                            .map(|it| (it, whole.is_some()));
                    }
                    Record::Key(bits, content) => {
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
                        portable::restore_in_table(series.meter, content, &self.timer, table, key);
                    }
                    Record::Account(name) => own = Some(account(name)),
                    Record::Window(label, content) => {
                        if let Some((own, series)) = own.as_ref().zip(by_label.get(label))
                            && let Place::InAccounts(id) = series.place
                        {
                            let window = windows_of(own).get_or_insert(id);
                            portable::restore_own(series.meter, content, &self.timer, window);
                        }
                    }
                    Record::Billing(change) => {
                        own.iter()
                            .for_each(|it| windows_of(it).billing.restore(Change(change)));
                    }
                }
            }
        });
    }
}
