//! Audits one window from what racing threads saw of it.
//!
//! A thread cannot tell in which second its request was decided, but it knows the clock before
//! and after. So each second has a least and a most that the window can have held. They are
//! equal unless the clock ticked during a call.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub enum Fact {
    Charged(u32),
    /// Settled beyond what was reserved, whether or not it fitted.
    Excess(u32),
    /// A cost that the window may have held for as long as the call took.
    GivenBack(u32),
    Refused(u32),
    /// The usage that the call reported.
    Used(u32),
}

/// A fact about a call that took from second `first` to second `last`.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub first: u64,
    pub last: u64,
    pub fact: Fact,
}

/// A sum for each second from `start` on.
struct Sums {
    start: u64,
    sums: Vec<i64>,
}

impl Sums {
    fn of(seconds: Range<u64>, parts: impl Iterator<Item = (Range<u64>, u32)>) -> Sums {
        let Range { start, end } = seconds;
        let mut sums = vec![0; (end - start) as usize + 1];
        for (during, cost) in parts.filter(|(during, _)| !during.is_empty()) {
            sums[(during.start.clamp(start, end) - start) as usize] += i64::from(cost);
            sums[(during.end.clamp(start, end) - start) as usize] -= i64::from(cost);
        }
        for second in 1..sums.len() {
            sums[second] += sums[second - 1];
        }
        Sums { start, sums }
    }

    fn during(&self, entry: &Entry) -> impl Iterator<Item = i64> {
        (entry.first..=entry.last).map(|second| self.sums[(second - self.start) as usize])
    }
}

pub struct Ledger {
    pub name: String,
    pub limit: u32,
    /// The seconds for which a charge counts.
    pub span: u64,
    pub entries: Vec<Entry>,
}

impl Ledger {
    /// Panics if more than the limit was admitted, if a refusal had no cause, or if a charge was
    /// lost or counted twice. All calls since the last audit lie within `seconds`.
    pub fn audit(&mut self, seconds: Range<u64>) {
        let (span, limit) = (self.span, i64::from(self.limit));
        let charges = |with_excess: bool| {
            self.entries
                .iter()
                .filter_map(move |entry| match entry.fact {
                    Fact::Charged(cost) => Some((entry.first, entry.last, cost)),
                    Fact::Excess(cost) if with_excess => Some((entry.first, entry.last, cost)),
                    _ => None,
                })
        };
        let given_back = self.entries.iter().filter_map(|entry| match entry.fact {
            Fact::GivenBack(cost) => Some((entry.first..entry.last + 1, cost)),
            _ => None,
        });
        let surely_from = |delay: u64, with_excess| {
            let surely = |(first, last, cost)| (last + delay..first + span, cost);
            Sums::of(seconds.clone(), charges(with_excess).map(surely))
        };
        // By the end of a second the window has admitted `least`; from its start it holds `settled`.
        let (least, settled) = (surely_from(0, false), surely_from(1, true));
        let perhaps = charges(true).map(|(first, last, cost)| (first..last + span, cost));
        let most = Sums::of(seconds.clone(), perhaps.chain(given_back));

        for entry in (self.entries.iter()).filter(|entry| entry.first >= seconds.start) {
            let most = || most.during(entry).max().unwrap();
            let fault = match entry.fact {
                Fact::Charged(_) if least.during(entry).max().unwrap() > limit => {
                    "more than the limit was admitted"
                }
                Fact::Refused(cost) if most() + i64::from(cost) <= limit => {
                    "a request that fitted was refused"
                }
                Fact::Used(used) if i64::from(used) > most() => {
                    "a charge was counted twice, kept too long or not given back"
                }
                Fact::Used(used) if i64::from(used) < settled.during(entry).min().unwrap() => {
                    "a charge was lost"
                }
                _ => continue,
            };
            panic!("{}: {fault}: {entry:?}", self.name);
        }
        (self.entries).retain(|entry| {
            matches!(entry.fact, Fact::Charged(_) | Fact::Excess(_))
                && entry.last + span > seconds.end
        });
    }
}

#[test]
fn an_audit_notices_each_kind_of_fault() {
    let audit = |second, fact| {
        let entries = [(10, Fact::Charged(2)), (second, fact)];
        let entry = |(first, fact)| Entry {
            first,
            last: first,
            fact,
        };
        let mut ledger = Ledger {
            name: "a window with planted faults".into(),
            limit: 3,
            span: 60,
            entries: entries.map(entry).into(),
        };
        std::panic::catch_unwind(move || ledger.audit(0..100)).is_ok()
    };
    assert!(!audit(69, Fact::Charged(2)) && audit(70, Fact::Charged(2)));
    assert!(audit(69, Fact::Excess(2)));
    assert!(!audit(69, Fact::Refused(1)) && audit(69, Fact::Refused(2)));
    assert!(!audit(69, Fact::Used(1)) && audit(69, Fact::Used(2)));
    assert!(!audit(70, Fact::Used(2)) && audit(70, Fact::Used(0)));
}
