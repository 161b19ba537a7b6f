//! Who was refused most in the last minutes, in bounded memory.

use anyhow::Result;
use ringlimit::Policy;
use serde_json::{Value, json};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    hash::Hash,
    net::IpAddr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

const MINUTES: u64 = 5;
/// Pairs of a client and a limit that one minute keeps apart.
const ROOM: usize = 1000;
const SHOWN: usize = 20;

pub(in crate::serve) struct Refusals {
    minutes: Mutex<[Minute; MINUTES as usize]>,
    started: Instant,
    /// Groups addresses as the IP layer does, but exempts none.
    grouping: Policy,
}

#[derive(Clone, Default)]
struct Minute {
    number: u64,
    accounts: Frequent<String>,
    addresses: Frequent<IpAddr>,
}

impl Refusals {
    pub(super) fn new(ipv6_prefix: u8) -> Result<Refusals> {
        Ok(Refusals {
            minutes: Mutex::default(),
            started: Instant::now(),
            grouping: Policy::builder().ipv6_prefix(ipv6_prefix).build()?,
        })
    }

    pub(super) fn count(
        &self,
        account: Option<&str>,
        address: Option<IpAddr>,
        limit: &'static str,
    ) {
        let client = address.map(|it| self.grouping.client(it).unwrap_or(it));
        let (account, number) = (account.map(str::to_owned), self.this_minute());
        let minute = &mut self.minutes()[(number % MINUTES) as usize];
        if minute.number < number {
            *minute = Minute::default();
            minute.number = number;
        }
        if let Some(client) = client {
            minute.addresses.count(client, limit);
        }
        if let Some(account) = account {
            minute.accounts.count(account, limit);
        }
    }

    pub(in crate::serve) fn to_json(&self) -> Value {
        let (minutes, now) = (self.minutes().clone(), self.this_minute());
        let recent = || minutes.iter().filter(|it| it.number + MINUTES > now);
        let network = |address: &IpAddr| match self.grouping.ipv6_prefix() {
            prefix @ ..128 if address.is_ipv6() => format!("{address}/{prefix}"),
            _ => address.to_string(),
        };
        json!({
            "minutes": MINUTES,
            "accounts": most(recent().map(|it| &it.accounts), "account", String::clone),
            "addresses": most(recent().map(|it| &it.addresses), "address", network),
        })
    }

    fn this_minute(&self) -> u64 {
        self.started.elapsed().as_secs() / 60
    }

    fn minutes(&self) -> MutexGuard<'_, [Minute; MINUTES as usize]> {
        self.minutes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Misra and Gries's summary. Counts are exact while there is room, and after that too low by at
/// most one [`ROOM`]th of all refusals.
#[derive(Clone)]
struct Frequent<C>(HashMap<(C, &'static str), u64>);

impl<C> Default for Frequent<C> {
    fn default() -> Self {
        Frequent(HashMap::new())
    }
}

impl<C: Hash + Eq> Frequent<C> {
    fn count(&mut self, client: C, limit: &'static str) {
        *self.0.entry((client, limit)).or_default() += 1;
        if self.0.len() > ROOM {
            self.0.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
    }
}

fn most<'a, C: Ord + 'a>(
    minutes: impl Iterator<Item = &'a Frequent<C>>,
    field: &str,
    name: impl Fn(&C) -> String,
) -> Vec<Value> {
    let mut clients = BTreeMap::<&C, BTreeMap<&str, u64>>::new();
    for ((client, limit), count) in minutes.flat_map(|minute| &minute.0) {
        *clients.entry(client).or_default().entry(limit).or_default() += count;
    }
    let total = |limits: &BTreeMap<&str, u64>| limits.values().sum::<u64>();
    let mut clients = Vec::from_iter(clients);
    clients.sort_by_key(|(_, limits)| Reverse(total(limits)));
    let row = |(client, limits)| json!({field: name(client), "refused": total(&limits), "denied_by": limits});
    clients.into_iter().take(SHOWN).map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_flood_of_addresses_takes_no_more_room_and_hides_no_heavy_one() {
        let refusals = Refusals::new(64).unwrap();
        for number in 0..50_000_u32 {
            refusals.count(None, Some(number.to_be_bytes().into()), "ip");
            if number % 100 == 0 {
                let rotating = format!("2001:db8::{number:x}").parse().unwrap();
                refusals.count(None, Some(rotating), "login");
            }
        }
        assert!(refusals.minutes()[0].addresses.0.len() <= ROOM);
        let first = &refusals.to_json()["addresses"][0];
        assert_eq!(first["address"], "2001:db8::/64");
        assert!((449..=500).contains(&first["refused"].as_u64().unwrap()));
    }

    #[test]
    fn old_minutes_are_forgotten() {
        let mut refusals = Refusals::new(64).unwrap();
        let mut refuse_after = |minutes: u64| {
            refusals.started -= Duration::from_secs(60 * minutes);
            refusals.count(Some("acme"), Some([192, 0, 2, 1].into()), "daily");
            refusals.to_json()["accounts"][0]["refused"].clone()
        };
        assert_eq!([0, 4, 1, 7].map(&mut refuse_after), [1, 2, 2, 1]);
    }
}
