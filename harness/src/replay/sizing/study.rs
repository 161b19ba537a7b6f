//! One limit's windows, with the most that each client needed.

use super::{
    keys::{Keys, address_in},
    meter::{Decay, Rate},
    windows::{Trial, Windows},
};
use crate::{
    replay::{grants::Grant, refusals::Labels, timeline::Name},
    text::{is_secret, masked},
};
use indexmap::IndexSet;
use ringlimit::{By, Kind, Limit, Policy, Resets};
use std::time::Duration;
use string_interner::{DefaultHashBuilder, Symbol};

pub(super) const SECOND: u64 = 1_000_000_000;
/// Ends each text in a key, as the engine writes it.
pub(super) const END_OF_TEXT: u8 = 0xff;

#[inline]
pub(in crate::replay) fn nanos(time: Duration) -> u64 {
    (time.as_secs().saturating_mul(SECOND)).saturating_add(time.subsec_nanos().into())
}

/// What a client was granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Terms {
    pub(super) plan: Option<&'static str>,
    /// What stands for the limit's `limit`.
    pub(super) value: u64,
    /// The most that may count: the value, or a bucket's size.
    pub(super) size: u64,
    pub(super) billing_day: u8,
}

impl Terms {
    /// For a limit that is the same for all.
    pub(super) fn plain(value: u64) -> Terms {
        let (plan, size, billing_day) = (None, value, 1);
        Terms {
            plan,
            value,
            size,
            billing_day,
        }
    }
}

/// What every request needs of a limit, worked out once.
pub(super) struct Usual {
    terms: Terms,
    /// Of a bucket.
    rate: Option<Rate>,
    pub(super) is_place: bool,
    pub(super) is_billing: bool,
    pub(super) is_shadow: bool,
    pub(super) is_by_account: bool,
}

impl Usual {
    fn of(limit: &Limit) -> Usual {
        let (kind, value) = (limit.kind(), limit.limit());
        let is_bucket = matches!(kind, Kind::Bucket { .. });
        Usual {
            terms: Terms {
                size: limit.size_at(value),
                ..Terms::plain(value)
            },
            rate: is_bucket.then(|| Rate::new(nanos(limit.period()), value)),
            is_place: matches!(kind, Kind::InFlight { .. }),
            is_billing: matches!(
                kind,
                Kind::Calendar {
                    resets: Resets::Billing,
                    ..
                }
            ),
            is_shadow: limit.is_shadow(),
            is_by_account: limit.is_by_account(),
        }
    }
}

/// A limit that a swap changes, so that it has other windows, has a study for each form.
pub(super) struct Study {
    /// The same for all forms of a limit.
    pub(super) trial: Trial,
    /// As the latest policy has it. A layer is written as the named limit that it is like.
    pub(super) limit: Limit,
    pub(super) usual: Usual,
    pub(super) is_in_force: bool,
    /// `None` where a slot's number is that of the client or of the account.
    pub(super) keys: Option<Keys>,
    pub(super) windows: Windows,
    pub(super) requests: u64,
    pub(super) amounts: u128,
    terms: IndexSet<Terms, DefaultHashBuilder>,
    /// The attributes that may hold keys.
    secrets: Vec<String>,
    is_strict: bool,
    /// For each billing day: until when charges get one end, and that end.
    ends: [(u64, u64); 32],
}

impl Study {
    pub(super) fn new(trial: Trial, limit: Limit, policy: &Policy) -> Study {
        let is_for_all = limit.action_names().is_empty();
        let is_numbered = is_for_all && matches!(limit.keys(), [By::Address | By::Account]);
        let sources = policy.attributes();
        let secrets = sources.filter(|(_, source)| is_secret(&source.to_string()));
        Study {
            trial,
            usual: Usual::of(&limit),
            limit,
            is_in_force: true,
            keys: (!is_numbered).then(Keys::default),
            windows: Windows::default(),
            requests: 0,
            amounts: 0,
            terms: IndexSet::default(),
            secrets: secrets.map(|(name, _)| name.into()).collect(),
            is_strict: policy.is_strict(),
            ends: Default::default(),
        }
    }

    /// Takes over a limit that has this study's identity.
    pub(super) fn resume(&mut self, limit: Limit) {
        self.usual = Usual::of(&limit);
        (self.limit, self.is_in_force) = (limit, true);
    }

    /// What a client with this value and this grant has. `None` is the limit's own, for anybody.
    #[inline]
    pub(super) fn terms(&self, value: Option<u64>, grant: &Grant) -> Terms {
        let Some(value) = value else {
            return self.usual.terms;
        };
        let size = match value == self.usual.terms.value {
            true => self.usual.terms.size,
            false => self.limit.size_at(value),
        };
        Terms {
            plan: grant.plan,
            value,
            size,
            billing_day: grant.billing_day,
        }
    }

    /// For a charge that is made now, by a request that lasts this long.
    #[inline]
    pub(super) fn decay(&mut self, now: u64, terms: &Terms, duration: u64) -> Decay {
        if self.usual.is_place {
            return Decay::At(now.saturating_add(duration));
        }
        match self.usual.rate {
            // Where a value of 0 shuts the bucket, the question is what the limit's own rate needs.
            Some(rate) if [0, self.usual.terms.value].contains(&terms.value) => Decay::Refill(rate),
            Some(_) => Decay::Refill(Rate::new(nanos(self.limit.period()), terms.value)),
            None => {
                let day = usize::from(terms.billing_day) % self.ends.len();
                if now >= self.ends[day].0 {
                    self.ends[day] = self.next_end(now, terms.billing_day);
                }
                Decay::At(self.ends[day].1)
            }
        }
    }

    fn next_end(&self, now: u64, billing_day: u8) -> (u64, u64) {
        if let Some(end) = self
            .limit
            .period_end(Duration::from_nanos(now), billing_day)
        {
            return (nanos(end), nanos(end));
        }
        let tick = nanos(self.limit.tick());
        let (start, extra) = (now - now % tick, if self.is_strict { tick } else { 0 });
        (start + tick, start + nanos(self.limit.period()) + extra)
    }

    /// After a change of the billing day, a period that has been charged runs on to the first new
    /// billing day at or after its end. Gives the end of a charge that is made now.
    pub(super) fn rebill(
        &mut self,
        slot: u32,
        changed_at: u64,
        billing_day: u8,
        usual: Decay,
    ) -> Decay {
        let Decay::At(mut latest) = usual else {
            return usual;
        };
        for meter in self.windows.meters_mut(slot) {
            let last_moment = Duration::from_nanos(meter.end().saturating_sub(1));
            if meter.level(changed_at, usual) > 0
                && let Some(end) = self.limit.period_end(last_moment, billing_day)
            {
                meter.prolong(changed_at, nanos(end));
                latest = latest.max(nanos(end));
            }
        }
        Decay::At(latest)
    }

    #[inline]
    pub(super) fn raise_peak(&mut self, slot: u32, peak: u64, terms: Terms) {
        let note = || match self.terms.last() {
            Some(last) if *last == terms => self.terms.len() as u32,
            _ => self.terms.insert_full(terms).0 as u32 + 1,
        };
        self.windows.raise_peak(slot, peak, note);
    }

    /// What the client was granted at its peak.
    pub(super) fn terms_of(&self, slot: u32) -> Terms {
        self.terms[self.windows.note(slot) as usize - 1]
    }

    /// The values that make a window's key, for a person.
    pub(super) fn label(&self, slot: u32, clients: &Keys, labels: Labels<'_>) -> String {
        let Labels { names, ipv6_prefix } = labels;
        let account = |name: Option<Name>| name.map(|it| names.account_label(it));
        let mut rest = match (&self.keys, self.limit.keys()) {
            (_, []) => return "everybody".into(),
            (None, [By::Address]) => return names.client_label(clients.address(slot), ipv6_prefix),
            (None, _) => return account(Name::try_from_usize(slot as usize)).unwrap_or_default(),
            (Some(keys), _) => keys.key(slot),
        };
        let mut part = |by: &By| {
            if *by == By::Address {
                let address = address_in(rest.split_off(..16)?);
                return Some(names.client_label(address, ipv6_prefix));
            }
            let length = memchr::memchr(END_OF_TEXT, rest)?;
            let text = String::from_utf8_lossy(&rest.split_off(..=length)?[..length]);
            match by {
                By::Attribute(_) if text.is_empty() => None,
                By::Attribute(name) if is_secret(name) || self.secrets.contains(name) => {
                    Some(masked(&text))
                }
                By::Attribute(_) => Some(text.into()),
                _ => account(names.find(&text)),
            }
        };
        let parts = (self.limit.keys().iter()).map(|by| part(by).unwrap_or("(none)".into()));
        Vec::from_iter(parts).join(", ")
    }
}
