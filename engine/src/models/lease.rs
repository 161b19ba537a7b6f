//! A value that is swapped while threads have it in their caches.

use super::{Race, Saw};
use crate::sync::{
    Acquire, AtomicU64, Release,
    live::{Cached, Live, thread_cache},
};
use Saw::{Count, Done};

struct Number {
    value: u64,
}

impl Cached for Number {
    thread_cache!(Number);

    fn is_large(&self) -> bool {
        false
    }
}

struct Subject {
    live: Live<Number>,
    /// What one thread has leased, for another to hear of.
    told: AtomicU64,
}

impl Subject {
    /// The first thread has the value 1 in its cache.
    fn new() -> Subject {
        let (live, told) = (Live::new(Number { value: 1 }), AtomicU64::new(0));
        assert_eq!(live.lease().value, 1);
        Subject { live, told }
    }

    fn read(&self) -> Saw {
        Count(self.live.lease().value)
    }

    fn store(&self, value: u64) -> Saw {
        self.live.store(Number { value });
        Done
    }
}

#[test]
fn a_thread_never_goes_back_to_an_earlier_version() {
    Race {
        setup: Subject::new,
        threads: vec![vec![Subject::read; 2], vec![|s| s.store(2), |s| s.store(3)]],
        then: vec![Subject::read],
    }
    .assert_atomic(|seen| seen[0] <= seen[1] && seen[4] == Count(3));
}

#[test]
fn a_lease_that_outlasts_a_swap_does_not_bring_its_version_back() {
    let nested = |subject: &Subject| {
        let outer = subject.live.lease();
        let inner = subject.read();
        drop(outer);
        inner
    };
    Race {
        setup: Subject::new,
        threads: vec![vec![nested, Subject::read], vec![|s| s.store(2)]],
        then: vec![Subject::read],
    }
    .assert_atomic(|seen| seen[0] <= seen[1] && seen[3] == Count(2));
}

#[test]
fn no_cache_gives_a_version_older_than_one_that_another_thread_has_seen() {
    let tell = |subject: &Subject| {
        subject.told.store(subject.live.lease().value, Release);
        Done
    };
    Race {
        setup: Subject::new,
        threads: vec![
            vec![|s| Count(s.told.load(Acquire)), Subject::read],
            vec![tell],
            vec![|s| s.store(2)],
        ],
        then: vec![],
    }
    .assert_atomic(|seen| seen[0] <= seen[1]);
}
