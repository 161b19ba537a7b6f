//! What `keyed.lua` is told about one key, and what it answers.

use super::{RedisKeyedLimiter, RedisKeyedReservation, key::SharedKey, quotas::Counted};
use crate::{
    Refused, Usage,
    redis::{
        ceiling::Room,
        clock::MILLISECOND,
        counting::{
            calendar::Billing,
            reading::Reading,
            shape::{Asked, Shape},
            wire::{Reader, Writer},
        },
        link::unreadable,
        places::{Claim, Place, Target},
        script::{Call, KEYED},
    },
    store::StoreError,
    value::{
        choice::Choice,
        usage::{LayerAnswer, Wait, nanos},
    },
};
use redis::{FromRedisValue, ToRedisArgs};
use std::time::Duration;

/// How long the first waiter may be late before it loses its turn.
pub(super) const GRACE: Duration = Duration::from_secs(2);
/// The series of requests in flight, which is the last.
const FIXED_KEYS: [&str; 5] = ["queue", "lease", "pause", "own", "in-flight"];
/// The script's verdicts, but for 0.
const CHARGED: u8 = 1;
const MISTAKEN: u8 = 2;
/// One try learns the key's own limits and Redis's time. More are needed only if those change.
const MOST_TRIES: usize = 8;

/// What is to become of a cost that fits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Look,
    Check,
    Reserve,
}

pub(super) struct Question {
    pub(super) key: SharedKey,
    pub(super) cost: u64,
    pub(super) purpose: Purpose,
    /// The id under which it stands in the key's queue.
    pub(super) waiter: Option<u64>,
    /// The key's own limits, as Redis last told them.
    own: String,
}

impl Question {
    pub(super) fn new(key: SharedKey, cost: u64, purpose: Purpose) -> Question {
        Question {
            key,
            cost: cost.max(1),
            purpose,
            waiter: None,
            own: String::new(),
        }
    }
}

pub(super) struct Answer {
    /// Each quota, with its window and what that says.
    windows: Vec<(Counted, Reading, LayerAnswer)>,
    pause: Wait,
    #[cfg_attr(not(feature = "wait"), allow(dead_code))]
    pub(super) is_charged: bool,
    /// For a waiter that is not the first: when to ask again if it hears nothing.
    #[cfg_attr(not(feature = "wait"), allow(dead_code))]
    pub(super) behind_others: Option<Duration>,
    place: Option<Claim>,
}

impl Answer {
    pub(super) fn usages(&self) -> Vec<Usage> {
        self.windows.iter().map(|it| it.2.usage).collect()
    }

    pub(super) fn result(&self) -> Result<Usage, Refused> {
        let mut choice = Choice::new(&self.windows[0]);
        for window @ (_, _, answer) in &self.windows {
            choice.offer(answer.usage.remaining(), answer.wait, false, window);
        }
        let (counted, _, answer) = choice.chosen;
        Refused::unless_it_fits(*answer, nanos(counted.quota.period()), self.pause)
    }

    pub(super) fn into_reservation(
        self,
        limiter: &RedisKeyedLimiter,
        question: &Question,
    ) -> Result<RedisKeyedReservation, Refused> {
        let (usage, time) = (self.result()?, self.windows[0].1.time);
        let place = self.place.and_then(|claim| {
            let (id, keys) = (
                claim.place.id,
                vec![(limiter.places_of(question.key), None)],
            );
            Some((id, claim.hold(keys, time, None)?))
        });
        let marks = self
            .windows
            .into_iter()
            .map(|(counted, reading, _)| (counted, reading.mark));
        Ok(RedisKeyedReservation {
            limiter: limiter.clone(),
            key: question.key,
            amount: question.cost,
            usage,
            marks: marks.collect(),
            place,
        })
    }
}

impl RedisKeyedLimiter {
    pub(super) fn name_of(&self, key: SharedKey, suffix: &str) -> String {
        (self.0.store.names).keyed(&self.0.name, key.0, suffix)
    }

    fn places_of(&self, key: SharedKey) -> String {
        self.name_of(key, FIXED_KEYS[4])
    }

    /// Takes one of the script's steps, which may touch the windows of `quotas`.
    async fn call<T: FromRedisValue>(
        &self,
        (key, quotas): (SharedKey, &[Counted]),
        step: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        let store = &self.0.store;
        let windows = quotas.iter().filter(|it| !it.shape.is_in_flight());
        let suffixes = FIXED_KEYS
            .into_iter()
            .chain(windows.map(|it| it.suffix.as_str()));
        let names = Vec::from_iter(suffixes.map(|suffix| self.name_of(key, suffix)));
        let mut call = Call::script(&KEYED, &Vec::from_iter(names.iter().map(String::as_str)));
        let (time, grace) = (
            store.link.clock.script_argument()?,
            GRACE.as_millis() as u64,
        );
        call.command
            .arg((time, step, &self.0.channel, grace))
            .arg(arguments);
        store.link.call(&call, store.deadline).await
    }

    /// Takes a step that has no answer.
    pub(super) async fn tell(
        &self,
        key: SharedKey,
        step: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<(), StoreError> {
        self.call((key, &self.0.quotas.load_full()), step, arguments)
            .await
    }

    /// The same from a destructor. If it fails, waiters only hear later.
    pub(super) fn tell_later(&self, key: SharedKey, step: &'static str, argument: Vec<u8>) {
        let (limiter, under_way) = (self.clone(), self.0.store.settling.subscribe());
        self.0.store.runtime.spawn(async move {
            let _ = limiter.tell(key, step, argument).await;
            drop(under_way);
        });
    }

    pub(super) async fn ask(&self, question: &mut Question) -> Result<Answer, StoreError> {
        for _ in 0..MOST_TRIES {
            if let Some(answer) = self.ask_once(question).await? {
                return Ok(answer);
            }
        }
        Err(StoreError::unavailable(
            "the key's own limits or Redis's clock keep changing",
        ))
    }

    /// `None`, with nothing charged, if the question has assumed what no longer holds.
    async fn ask_once(&self, question: &mut Question) -> Result<Option<Answer>, StoreError> {
        let (
            store,
            Question {
                key, cost, purpose, ..
            },
        ) = (&self.0.store, &*question);
        let quotas = self.0.quotas.load_full();
        let quotas: Option<Vec<_>> = quotas.iter().map(|it| it.under(&question.own)).collect();
        let quotas = quotas.ok_or_else(unreadable)?;
        let charges = *purpose != Purpose::Look;
        let claim = (charges && quotas.iter().any(|it| it.shape.is_in_flight()))
            .then(|| store.places.claim(vec![Target::Key(self.places_of(*key))]));
        let place = claim.as_ref().map_or(Place::NONE, |it| &it.place);

        let (time, billing) = (store.link.clock.estimate(), &Billing::default());
        let (mut list, mut from, mut to) = (Writer::default(), 0, u64::MAX);
        for Counted {
            shape,
            limit,
            suffix,
            ..
        } in &quotas
        {
            let (limit, cost, in_node) = (*limit, *cost, 0);
            // It has no owner, no plans, and is no shadow.
            list.byte(shape.number())
                .text(&self.name_of(*key, suffix))
                .byte(0);
            list.float(limit as f64)
                .text("")
                .byte(0)
                .byte(Room::Plenty as u8);
            shape.write_charge(
                &mut list,
                &Asked {
                    limit,
                    cost,
                    in_node,
                    time,
                    billing,
                    place,
                    charges,
                },
            );
            if let Shape::Calendar(periods) = &**shape {
                let span = periods.span_at(time, billing.day);
                (from, to) = (from.max(span.start), to.min(span.end));
            }
        }
        let waiter = question.waiter.map(|id| id.to_string()).unwrap_or_default();
        let brief_place = match (&claim, purpose) {
            (Some(_), Purpose::Check) => place.id.to_le_bytes().to_vec(),
            _ => Vec::new(),
        };
        let arguments = (
            charges,
            waiter,
            &question.own,
            from,
            to,
            brief_place,
            quotas.len(),
            list.0,
        );
        let (seconds, nanos, verdict, bytes, paused, behind): (u64, u64, u8, Vec<u8>, u64, u64) =
            self.call((*key, &quotas), "ask", arguments).await?;

        let (time, is_charged) = (store.link.clock.hear(seconds, nanos), verdict == CHARGED);
        let place = match claim {
            Some(claim) if is_charged && *purpose == Purpose::Reserve => Some(claim),
            unused => {
                unused.into_iter().for_each(Claim::dismiss);
                None
            }
        };
        if verdict == MISTAKEN {
            question.own = String::from_utf8(bytes).map_err(|_| unreadable())?;
            return Ok(None);
        }
        let mut readings = Reader(&bytes);
        let windows = quotas.into_iter().map(|counted| {
            let reading = counted.shape.read(&mut readings, time)?;
            let answer = (counted.shape).answer(&reading, time, (counted.limit, *cost), is_charged);
            Some((counted, reading, answer))
        });
        Ok(Some(Answer {
            windows: windows.collect::<Option<_>>().ok_or_else(unreadable)?,
            pause: Wait(paused.saturating_mul(MILLISECOND)),
            is_charged,
            behind_others: (behind > 0).then(|| Duration::from_millis(behind)),
            place,
        }))
    }
}
