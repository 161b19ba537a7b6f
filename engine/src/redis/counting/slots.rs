//! Decides on a cluster, where one script can reach only the keys of one slot.
//!
//! An account's record and windows share a slot, and are charged first. Each other window is
//! charged by itself, and what a later refusal undoes is given back.

use super::{
    adjust::{Adjustment, adjust},
    batch::decide_call,
    question::{Question, Reply, Rest, Subject},
    rules::{WindowCharge, WindowCharges, met_by},
    window::Reading,
};
use crate::{
    redis::{Shared, link::unreadable},
    store::StoreError,
};
use futures_util::future::{join_all, try_join_all};
use smallvec::smallvec;

/// One window, after the script of its slot.
struct Taken {
    admitted: bool,
    reading: Reading,
}

impl Shared {
    pub(super) async fn ask_cluster(&self, question: Question<'_>) -> Result<Reply, StoreError> {
        if let Some(address) = question.address {
            let (key, request) = (address.name(&self.names), question.write(&self.names));
            return self
                .ask_slot(question, &[&key], request)
                .await?
                .ok_or_else(unreadable);
        }
        let rest = match question.subject {
            Some(Subject::Key(id)) => {
                // The script checks in the account's slot that what this node remembers still holds.
                let remembered = self.keys.owner(id);
                let mut rest = None;
                if let Some(name) = &remembered {
                    let subject = Some(Subject::KeyOf(id, name));
                    rest = self
                        .charge_slots(Question {
                            subject,
                            ..question
                        })
                        .await?;
                }
                if rest.is_none()
                    && let Some(name) = self.owner_of(id).await?
                {
                    let subject = Some(Subject::KeyOf(id, &name));
                    rest = self
                        .charge_slots(Question {
                            subject,
                            ..question
                        })
                        .await?;
                }
                rest
            }
            _ => self.charge_slots(question).await?,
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
        keys: &[&str],
        request: Vec<u8>,
    ) -> Result<Option<Reply>, StoreError> {
        let mut call = decide_call(&self.link, question.rules, keys)?;
        call.command.arg(request);
        let reply = self.link.call_unless_split(&call, self.deadline).await?;
        let read = |(time, replies): (u64, Vec<Vec<u8>>)| question.read(&replies.concat(), time);
        reply.map(read).transpose()
    }

    /// Checks the key, reads the record, and charges the account's windows. While their slot
    /// moves, it leaves those to be charged one by one.
    async fn charge_account(&self, question: Question<'_>) -> Result<Option<Rest>, StoreError> {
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
            if let Some(reply) = self
                .ask_slot(question, &keys, question.write(&self.names))
                .await?
            {
                return Ok(reply.rest);
            }
        }
        Err(unreadable())
    }

    async fn charge_alone(
        &self,
        question: Question<'_>,
        key: &str,
        limit: u32,
    ) -> Result<Taken, StoreError> {
        let request = question.write_alone(&self.names, key, limit);
        let reply = self.ask_slot(question, &[key], request).await?;
        let mut rest = reply.and_then(|reply| reply.rest).ok_or_else(unreadable)?;
        let reading = rest.readings.pop().ok_or_else(unreadable)?;
        Ok(Taken {
            admitted: rest.admitted,
            reading,
        })
    }

    async fn charge_slots(&self, question: Question<'_>) -> Result<Option<Rest>, StoreError> {
        let rules = question.rules;
        let first = match question.subject.and_then(Subject::name) {
            Some(_) => self.charge_account(question).await?,
            None => Some(Rest {
                admitted: question.charges,
                ..Rest::default()
            }),
        };
        let Some(mut rest) = first else {
            return Ok(None);
        };
        if rest.readings.len() == question.windows.len() {
            return Ok(Some(rest));
        }
        let grant = question
            .subject
            .map(|subject| rules.grant(&subject.record(&rest.stored)));
        let mut own = std::mem::take(&mut rest.readings).into_iter();
        let (admitted, account) = (rest.admitted, &rest.account);
        let met = met_by(question.windows, grant).len();
        let charges = question.windows.iter().enumerate().map(|(at, window)| {
            let reading = window.rule.is_of_account().then(|| own.next()).flatten();
            // A window that is not met is only read.
            let admitted = admitted && at < met;
            async move {
                if let Some(reading) = reading {
                    return Ok(Taken { admitted, reading });
                }
                let windows = std::slice::from_ref(window);
                let alone = Question {
                    charges: admitted,
                    wants_counts: question.wants_counts,
                    windows,
                    ..Question::new(rules)
                };
                let (key, limit) = (
                    window.key(&self.names, account),
                    rules.limit_of(window.rule, grant),
                );
                self.charge_alone(alone, &key, limit).await
            }
        });
        let taken = join_all(charges.collect::<Vec<_>>()).await;
        let admitted = admitted
            && taken[..met]
                .iter()
                .all(|taken| taken.as_ref().is_ok_and(|it| it.admitted));
        let settled = std::iter::zip(question.windows, taken).map(|(window, taken)| async move {
            match taken {
                Ok(taken) if taken.admitted && !admitted && window.is_stored(&taken.reading) => {
                    self.give_back(window, account, taken.reading.tick)
                        .await
                        .map(Ok)
                }
                // A failure is held back until the other windows have been given back.
                taken => Ok(taken.map(|taken| taken.reading)),
            }
        });
        let readings = try_join_all(settled.collect::<Vec<_>>()).await?;
        let readings = readings.into_iter().collect::<Result<_, _>>()?;
        Ok(Some(Rest {
            admitted,
            readings,
            ..rest
        }))
    }

    /// Undoes the charge that was made in `tick`, and reads the window in full.
    async fn give_back(
        &self,
        window: &WindowCharge<'_>,
        account: &str,
        tick: u64,
    ) -> Result<Reading, StoreError> {
        let adjustment = Adjustment {
            key: window.key(&self.names, account).into(),
            shape: window.rule.shape,
            changes: smallvec![(tick, -i64::from(window.cost))],
        };
        let readings = adjust(&self.link, &[adjustment], None, self.deadline).await;
        readings?.pop().ok_or_else(unreadable)
    }
}
