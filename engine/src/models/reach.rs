//! Keys that find their home full. The table has one level of two lines, and all keys one home.

use super::{Race, Saw, ThreadClock, admitted, at};
use crate::{
    table::{Key, Keys, Memory, Table},
    time::timer::{TimeSource, Timer},
    value::period::Period,
    window::WindowRequest,
};
use Saw::{Admitted, Count, Full};

struct Crowded {
    table: Table,
    timer: std::sync::Arc<Timer>,
}

impl Crowded {
    /// Two keys fill the home until second 2.
    fn new() -> Crowded {
        let timer = Timer::unstarted(TimeSource::of(ThreadClock), None).started();
        let ticks = timer.ticks(Period::MINUTE, false);
        let table = Table::new(Keys::SecretHashes, ticks, 2, Memory::UpFront);
        let crowded = Crowded { table, timer };
        assert_eq!(admitted(&[1, 2].map(|key| crowded.charge(0, key))), 2);
        crowded
    }

    fn request(&self) -> WindowRequest {
        self.table.ticks().request(self.timer.now(), 1, 1)
    }

    fn charge(&self, second: u64, key: u64) -> Saw {
        at(second);
        let answer = (self.table).charge(Key::of_hash(key.into()), self.request(), &self.timer);
        match answer.fits() {
            true => Admitted { remaining: 0 },
            false => Full,
        }
    }

    fn tracked(&self) -> Saw {
        assert_eq!(self.table.overflowed(), 0);
        Count(self.table.tracked(self.request()) as u64)
    }
}

/// Two threads bring one new key: the first in second 1, while its home is full.
fn first_sights(other: fn(&Crowded) -> Saw) -> Race<Crowded, Saw> {
    Race {
        setup: Crowded::new,
        threads: vec![vec![|it| it.charge(1, 3)], vec![other]],
        then: vec![Crowded::tracked],
    }
}

#[test]
fn two_first_sights_past_a_full_home_share_a_window() {
    first_sights(|it| it.charge(1, 3))
        .assert_atomic(|seen| admitted(seen) == 1 && seen[2] == Count(3));
}

#[test]
fn a_key_goes_past_its_home_or_into_it_but_not_both() {
    first_sights(|it| it.charge(2, 3))
        .assert_atomic(|seen| admitted(seen) == 1 && seen[2] == Count(1));
}
