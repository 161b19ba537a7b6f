//! Places in flight. Each has a lease in Redis, which its node renews for as long as it is held.
//!
//! A place has an id of its own, so freeing it twice frees no other. One that is never freed, as
//! when its node dies, lapses with its lease.

mod keeper;

pub(super) use keeper::{Keeper, Target};

use super::{
    RedisStore, Shared,
    clock::MILLISECOND,
    counting::{
        answer::StepAnswer,
        question::{Question, Subject},
        shape::Shape,
        wire::{Reader, Writer},
    },
};
use crate::{Places, decide::RemotePlaces};
use std::{sync::Arc, time::Duration};

/// The first byte of exported places.
const VERSION: u8 = 1;
/// For a limit with no `max_hold`, as long as a ticket lasts.
const LONGEST_HOLD: Duration = Duration::from_secs(3600);

/// What `in_flight.lua` is told.
pub(crate) struct Place {
    pub(crate) id: u64,
    /// In milliseconds.
    lease: u64,
    /// Places that this node has let go of, and that Redis may still have.
    freed: Vec<u64>,
}

impl Place {
    /// For a question that takes none.
    pub(crate) const NONE: &Place = &Place {
        id: 0,
        lease: 0,
        freed: Vec::new(),
    };

    pub(crate) fn write(&self, out: &mut Writer) {
        out.word(self.id).float(self.lease as f64);
        out.sized(|out| self.freed.iter().for_each(|&id| _ = out.word(id)));
    }
}

/// A place that Redis is being asked for. If this is dropped, as when the request is cancelled or
/// the reply is lost, the place is freed in case Redis has given it.
pub(crate) struct Claim {
    keeper: Arc<Keeper>,
    pub(crate) place: Place,
    targets: Vec<Target>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.targets.is_empty() {
            (self.keeper).free_in_doubt(self.place.id, std::mem::take(&mut self.targets));
        }
    }
}

impl Claim {
    /// Redis has answered, and has not given the place.
    pub(crate) fn dismiss(mut self) {
        self.targets.clear();
    }

    /// Redis has answered at `time`, and has given the place under these keys, each with its
    /// limit's `max_hold`. `None` if there are none.
    pub(crate) fn hold(
        mut self,
        keys: Vec<(String, Option<Duration>)>,
        time: u64,
        in_standby: Option<Places>,
    ) -> Option<Places> {
        self.targets.clear();
        (!keys.is_empty()).then(|| {
            let end = |hold: Option<Duration>| {
                time / MILLISECOND + hold.unwrap_or(LONGEST_HOLD).as_millis() as u64
            };
            let keys = keys.into_iter().map(|(key, hold)| (key, end(hold)));
            self.keeper.keep(self.place.id, keys.collect());
            Places::remote(Box::new(Held {
                keeper: self.keeper.clone(),
                id: self.place.id,
                _in_standby: in_standby,
            }))
        })
    }
}

struct Held {
    keeper: Arc<Keeper>,
    id: u64,
    _in_standby: Option<Places>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.keeper.free(self.id);
    }
}

impl RemotePlaces for Held {
    fn export(&self, out: &mut Vec<u8>) -> bool {
        out.push(VERSION);
        let mut writer = Writer(std::mem::take(out));
        writer.word(self.id);
        self.keeper.share(self.id, |name| _ = writer.text(name));
        *out = writer.0;
        true
    }

    fn hand_over(self: Box<Self>) {
        self.keeper.hand_over(self.id);
    }
}

impl Shared {
    /// `None` if the question meets no limit on requests in flight.
    pub(super) fn claim_place(&self, question: Question<'_>) -> Option<Claim> {
        let windows = (question.windows.iter()).filter(|it| it.rule.shape.is_in_flight());
        let targets = windows.map(|window| match question.subject {
            Some(Subject::Key(id)) if window.rule.is_of_account() => {
                Target::OfOwner(*id, window.name(&self.names))
            }
            subject => {
                let account = subject.and_then(Subject::name).unwrap_or_default();
                Target::Key(window.key(&self.names, account))
            }
        });
        let targets = Vec::from_iter(targets);
        (!targets.is_empty()).then(|| self.places.claim(targets))
    }

    /// The keys under which a step has taken its place, as [`Claim::hold`] takes them.
    pub(super) fn keys_of_place(
        &self,
        question: Question<'_>,
        step: &StepAnswer,
    ) -> Vec<(String, Option<Duration>)> {
        let windows = question.windows.iter().zip(&step.windows);
        let keys = windows.filter_map(|(window, state)| match *window.rule.shape {
            Shape::InFlight { max_hold } if state.mark.is_some() => {
                Some((window.key(&self.names, &step.account), max_hold))
            }
            _ => None,
        });
        keys.collect()
    }
}

impl RedisStore {
    /// Frees the places that any node has [exported](RemotePlaces::export), if they are still held.
    /// Tells whether Redis has confirmed that.
    #[cfg_attr(not(feature = "tower"), allow(dead_code))]
    pub(crate) async fn free_places(&self, bytes: &[u8]) -> bool {
        let read = || {
            let (mut bytes, mut keys) = (Reader(bytes.strip_prefix(&[VERSION])?), Vec::new());
            let id = bytes.word()?;
            while !bytes.is_empty() {
                keys.push(self.0.names.of_anybody(bytes.text()?));
            }
            Some((id, keys))
        };
        match read() {
            Some((id, keys)) => self.0.places.free_now(id, keys).await.is_ok(),
            None => false,
        }
    }
}
