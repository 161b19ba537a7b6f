//! Decides on a cluster, where one script can reach only the keys of one slot.
//!
//! An account's record and windows share a slot, and are charged first. Each other window is
//! charged by itself, and what a later refusal undoes is given back.

use super::{
    adjust::{Adjustment, adjust},
    assume::Assumed,
    batch::decide_call,
    question::{Question, Subject},
    reading::{Outcome, Reading},
    reply::{Reply, Rest, Verdict},
    window::{WindowCharge, WindowCharges, met_by},
};
use crate::{
    redis::{Shared, link::unreadable},
    store::StoreError,
};
use futures_util::future::join_all;
use smallvec::smallvec;

/// One window, after the script of its slot. A mistaken question has no reading.
struct Taken {
    verdict: Verdict,
    reading: Option<Reading>,
    time: u64,
}

impl Shared {
    pub(super) async fn ask_cluster(
        &self,
        question: Question<'_>,
        assumed: &Assumed<'_>,
    ) -> Result<Reply, StoreError> {
        if let Some(address) = question.address {
            let (key, request) = (
                address.name(&self.names),
                question.write(&self.names, assumed),
            );
            let reply = self.ask_slot(question, assumed, &[&key], request).await?;
            return reply.ok_or_else(unreadable);
        }
        let rest = match question.subject {
            Some(Subject::Key(id)) => {
                let of_owner = async |name: &str| {
                    let subject = Some(Subject::KeyOf(id, name));
                    (self.charge_slots(
                        Question {
                            subject,
                            ..question
                        },
                        assumed,
                    ))
                    .await
                };
                // The script checks in the account's slot that what this node remembers still holds.
                let mut rest = None;
                if let Some(name) = self.keys.owner(*id) {
                    rest = of_owner(&name).await?;
                }
                if rest.is_none()
                    && let Some(name) = self.owner_of(*id).await?
                {
                    rest = of_owner(&name).await?;
                }
                rest
            }
            _ => self.charge_slots(question, assumed).await?,
        };
        Ok(Reply {
            passed: question.charges,
            address: None,
            rest,
        })
    }

    /// `None` if the slot is moving, and only some of the keys are on one node.
    async fn ask_slot(
        &self,
        question: Question<'_>,
        assumed: &Assumed<'_>,
        keys: &[&str],
        request: Vec<u8>,
    ) -> Result<Option<Reply>, StoreError> {
        let mut call = decide_call(&self.link, question.rules, keys)?;
        call.command.arg(request);
        let reply = self.link.call_unless_split(&call, self.deadline).await?;
        let read = |(seconds, nanos, replies): (u64, u64, Vec<Vec<u8>>)| {
            let time = self.link.clock.hear(seconds, nanos);
            question.read(&replies.concat(), time, assumed)
        };
        reply.map(read).transpose()
    }

    /// Checks the key, reads the record, and charges the account's windows. While their slot
    /// moves, it leaves those to be charged one by one.
    async fn charge_account(
        &self,
        question: Question<'_>,
        assumed: &Assumed<'_>,
    ) -> Result<Option<Rest>, StoreError> {
        let own = question
            .windows
            .iter()
            .filter(|window| window.rule.is_of_account());
        let own: WindowCharges<'_> = own.copied().collect();
        for windows in [&own[..], &[]] {
            let question = Question {
                windows,
                ..question
            };
            let keys = question.known_keys(&self.names);
            let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
            let request = question.write(&self.names, assumed);
            if let Some(reply) = self.ask_slot(question, assumed, &keys, request).await? {
                return Ok(reply.rest);
            }
        }
        Err(unreadable())
    }

    /// Masters' clocks differ, so one that is in another period is asked again for its own time.
    async fn charge_alone(
        &self,
        question: Question<'_>,
        whole: Question<'_>,
        first: &Rest,
    ) -> Result<Taken, StoreError> {
        let key = question.windows[0].key(&self.names, &first.account);
        let ask = async |time| {
            let assumed = Assumed::new(whole, &first.stored, time);
            let request = question.write_alone(&self.names, &assumed, &key);
            let reply = self.ask_slot(question, &assumed, &[&key], request).await?;
            let mut rest = reply.and_then(|reply| reply.rest).ok_or_else(unreadable)?;
            Ok::<_, StoreError>(Taken {
                verdict: rest.verdict,
                reading: rest.readings.pop(),
                time: rest.time,
            })
        };
        let taken = ask(first.time).await?;
        match taken.verdict {
            Verdict::Mistaken => ask(taken.time).await,
            _ => Ok(taken),
        }
    }

    async fn charge_slots(
        &self,
        question: Question<'_>,
        assumed: &Assumed<'_>,
    ) -> Result<Option<Rest>, StoreError> {
        let first = match question.subject {
            Some(_) => self.charge_account(question, assumed).await?,
            None => Some(Rest {
                verdict: if question.charges {
                    Verdict::Admitted
                } else {
                    Verdict::Refused
                },
                time: assumed.sources.time,
                ..Rest::default()
            }),
        };
        let Some(mut rest) = first else {
            return Ok(None);
        };
        if rest.verdict == Verdict::Mistaken || rest.readings.len() == question.windows.len() {
            return Ok(Some(rest));
        }
        let mut own = std::mem::take(&mut rest.readings).into_iter();
        let (first, met) = (&rest, met_by(question.windows, rest.granted.as_ref()).len());
        let charges = question.windows.iter().enumerate().map(|(at, window)| {
            let reading = window.rule.is_of_account().then(|| own.next()).flatten();
            let alone = Question {
                // A window that is not met is only read.
                charges: first.verdict == Verdict::Admitted && at < met,
                subject: None,
                windows: std::slice::from_ref(window),
                ..question
            };
            async move {
                match reading {
                    Some(_) => Ok(Taken {
                        verdict: first.verdict,
                        reading,
                        time: first.time,
                    }),
                    None => self.charge_alone(alone, question, first).await,
                }
            }
        });
        let taken = join_all(charges.collect::<Vec<_>>()).await;
        let is_admitted =
            |it: &Result<Taken, _>| it.as_ref().is_ok_and(|it| it.verdict == Verdict::Admitted);
        let admitted = rest.verdict == Verdict::Admitted
            && taken[..met].iter().all(is_admitted)
            && taken.iter().all(Result::is_ok);
        let settled = std::iter::zip(question.windows, taken).map(|(window, taken)| async move {
            match taken?.reading {
                Some(reading) if !admitted && reading.is_charged() => self
                    .give_back(question, window, first, reading)
                    .await
                    .map(Some),
                reading => Ok(reading),
            }
        });
        // A failure is held back until the other windows have been given back.
        let readings = join_all(settled.collect::<Vec<_>>()).await;
        let readings = readings.into_iter().collect::<Result<Option<_>, _>>()?;
        let verdict = match readings {
            None => Verdict::Mistaken,
            Some(_) if admitted => Verdict::Admitted,
            Some(_) => Verdict::Refused,
        };
        Ok(Some(Rest {
            verdict,
            readings: readings.unwrap_or_default(),
            ..rest
        }))
    }

    /// Undoes the charge that gave this reading, and reads the window in full.
    async fn give_back(
        &self,
        question: Question<'_>,
        window: &WindowCharge<'_>,
        first: &Rest,
        mut reading: Reading,
    ) -> Result<Reading, StoreError> {
        let (shape, key) = (&window.rule.shape, window.key(&self.names, &first.account));
        if std::mem::replace(&mut reading.outcome, Outcome::NotMade) != Outcome::Stored {
            return Ok(reading);
        }
        if shape.is_in_flight() {
            self.places.free_now(question.place.id, vec![key]).await?;
            reading.used = reading.used.saturating_sub(1);
            return Ok(reading);
        }
        let limit = question.rules.limit_of(window.rule, first.granted.as_ref());
        let adjustment = Adjustment {
            key: key.into(),
            shape: shape.clone(),
            changes: smallvec![(reading.mark, -(shape.weight(limit, window.cost) as i64))],
        };
        let readings = adjust(&self.link, &[adjustment], None, self.deadline).await;
        readings?.pop().ok_or_else(unreadable)
    }
}
