//! How high each limit has to be to refuse nobody. That is exact only for a replay in which the
//! limit refuses nothing, since each refusal changes what the other limits see.

use super::rolling::Rolling;
use crate::{
    record::Op,
    replay::{
        counts::{ACCOUNT, ACTION},
        player::{HashMap, Played},
        refusals::Refused,
        timeline::{Name, Names},
    },
    text::{is_secret, masked},
};
use ringlimit::{By, Limit, Policy};
use serde::Serialize;
use std::{mem, rc::Rc, time::Duration};

const LISTED: usize = 10;

/// One named limit, over a whole replay.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LimitProfile {
    pub name: &'static str,
    /// These two are as the first policy that has the limit gives them.
    pub limit: u32,
    pub period_seconds: u32,
    /// The requests that it applied to.
    pub requests: u64,
    pub refused: u64,
    /// The lowest limit that, held by all throughout, refuses nothing while the other limits stay
    /// as they are.
    pub lowest_limit: u128,
    pub most_refused: Vec<Refused>,
    /// The windows that held most, highest first.
    #[serde(skip)]
    pub busiest: Vec<Peak>,
}

#[derive(Clone, Debug)]
pub struct Peak {
    key: Vec<u8>,
    /// The values that make the window's key.
    pub label: String,
    pub used: u128,
    pub limit: u32,
}

/// Follows some limits, which may include the account's.
pub struct Demand {
    studies: Vec<Study>,
    positions: HashMap<&'static str, usize>,
    /// By a request's id.
    reserved: HashMap<Name, Vec<Reserved>>,
    key: Vec<u8>,
}

#[derive(Default)]
struct Study {
    profile: LimitProfile,
    /// Of the limit whose windows these are. `None` before its first request, and after a swap
    /// that has changed or dropped it.
    identity: Option<Rc<str>>,
    /// The windows of earlier identities, which come back with them.
    dormant: HashMap<Rc<str>, Dormant>,
    tick: Duration,
    empty: Option<Rolling>,
    windows: HashMap<Vec<u8>, Rolling>,
    /// Idle windows are dropped when there are this many.
    sweep_at: usize,
}

struct Dormant {
    tick: Duration,
    empty: Option<Rolling>,
    windows: HashMap<Vec<u8>, Rolling>,
}

struct Reserved {
    study: usize,
    identity: Option<Rc<str>>,
    key: Vec<u8>,
    tick: u64,
    name: String,
    amount: u64,
}

impl Demand {
    pub(in crate::replay) fn new(limits: &[&'static str]) -> Demand {
        let study = |&name| Study {
            profile: LimitProfile {
                name,
                ..LimitProfile::default()
            },
            ..Study::default()
        };
        Demand {
            studies: limits.iter().map(study).collect(),
            positions: limits.iter().copied().zip(0..).collect(),
            reserved: HashMap::default(),
            key: Vec::new(),
        }
    }

    #[inline]
    pub(in crate::replay) fn add(&mut self, played: &Played<'_>, names: &Names) {
        if self.studies.is_empty() || played.outcomes.with_good_key() == 0 {
            return;
        }
        let (policy, account) = (
            played.player.policy(),
            played.account.map(|account| names.text(account)),
        );
        let id = played.id.filter(|_| played.outcomes.admitted > 0);
        let mut reserved = Vec::new();
        for applying in played.request.limits(account.is_some()) {
            let (limit, amount) = (applying.limit(), applying.amount());
            let Some(&position) = self.positions.get(limit.name()) else {
                continue;
            };
            self.key.clear();
            applying.write_key(account.unwrap_or_default(), |bytes| self.key.extend(bytes));
            let study = &mut self.studies[position];
            if study.identity.is_none() {
                study.start(
                    applying.identity().into(),
                    limit.tick(),
                    limit.period(),
                    policy,
                );
            }
            let used = study.charge(&self.key, amount, played);
            study.rank(&self.key, used, || {
                (label(limit, played, names), limit_for(limit, played, names))
            });
            reserved.extend(id.and(limit.amount()).map(|name| Reserved {
                study: position,
                identity: study.identity.clone(),
                key: self.key.clone(),
                tick: study.tick_at(played.t),
                name: name.into(),
                amount,
            }));
        }
        if let Some((account, &position)) = account.zip(self.positions.get(ACCOUNT)) {
            let study = &mut self.studies[position];
            if study.identity.is_none() {
                study.start(
                    ACCOUNT.into(),
                    Duration::from_secs(1),
                    Duration::from_secs(60),
                    policy,
                );
            }
            study.charge(account.as_bytes(), played.request.cost(), played);
        }
        self.reserved.extend(id.map(|id| (id, reserved)));
    }

    /// Notes an operation that has been carried out.
    pub(in crate::replay) fn applied(&mut self, t: Duration, op: &Op, names: &Names) {
        match op {
            Op::Settle { id, amounts } => {
                for reserved in names
                    .find(id)
                    .and_then(|id| self.reserved.remove(&id))
                    .into_iter()
                    .flatten()
                {
                    if let Some(&(_, amount)) =
                        amounts.iter().find(|(name, _)| *name == reserved.name)
                    {
                        self.studies[reserved.study].settle(reserved, amount, t);
                    }
                }
            }
            Op::Policy(policy) => {
                for study in self
                    .studies
                    .iter_mut()
                    .filter(|study| study.profile.name != ACCOUNT)
                {
                    let at =
                        (policy.limits().iter()).position(|it| it.name() == study.profile.name);
                    study.swap_to(at.map(|at| policy.identity(at)));
                }
            }
            _ => {}
        }
    }

    pub(in crate::replay) fn finish(self) -> Vec<LimitProfile> {
        self.studies
            .into_iter()
            .map(|study| study.profile)
            .collect()
    }
}

impl Study {
    fn start(&mut self, identity: Rc<str>, tick: Duration, period: Duration, policy: &Policy) {
        let ticks = (period.as_nanos() / tick.as_nanos()) as u64;
        (self.identity, self.tick) = (Some(identity), tick);
        self.empty = Some(Rolling::new(ticks, policy.is_strict()));
        self.windows.clear();
    }

    fn swap_to(&mut self, identity: Option<&str>) {
        if let Some(old) = self.identity.take() {
            let dormant = Dormant {
                tick: self.tick,
                empty: self.empty.take(),
                windows: mem::take(&mut self.windows),
            };
            self.dormant.insert(old, dormant);
        }
        if let Some((identity, back)) = identity.and_then(|it| self.dormant.remove_entry(it)) {
            (self.identity, self.tick) = (Some(identity), back.tick);
            (self.empty, self.windows) = (back.empty, back.windows);
        }
    }

    fn tick_at(&self, t: Duration) -> u64 {
        (t.as_millis() / self.tick.as_millis()) as u64
    }

    fn window(&mut self, key: &[u8], now: u64) -> &mut Rolling {
        if !self.windows.contains_key(key) {
            if self.windows.len() >= self.sweep_at {
                self.windows.retain(|_, window| window.add(now, 0) > 0);
                self.sweep_at = 2 * self.windows.len() + 1024;
            }
            self.windows
                .extend(self.empty.clone().map(|empty| (key.into(), empty)));
        }
        self.windows
            .get_mut(key)
            .expect("a study is started before it is charged")
    }

    /// Charges what was admitted, and gives what the window holds then.
    fn charge(&mut self, key: &[u8], amount: u64, played: &Played<'_>) -> u128 {
        let (outcomes, amount, name) = (&played.outcomes, u128::from(amount), self.profile.name);
        // A request that another limit refused would count as this one's refusal, if it had to wait
        // longer here, or as long and this limit comes first.
        let rank = |name| rank_on_a_tie(name, played.player.policy());
        let wins_ties = outcomes.denied > 0 && rank(name) < rank(outcomes.denied_by);
        let retry = (outcomes.retry_after).map(|wait| wait - u64::from(wins_ties));
        let retry = retry.map(|wait| self.tick_at(played.t + Duration::from_secs(wait)));

        let now = self.tick_at(played.t);
        let window = self.window(key, now);
        let used = window.add(now, u128::from(outcomes.admitted) * amount);
        let for_admitted = if outcomes.admitted > 0 { used } else { 0 };
        let for_denied = match retry {
            _ if outcomes.denied == 0 => 0,
            _ if outcomes.denied_by == name => used + amount,
            Some(retry) => window.left_at(retry) + amount,
            None if wins_ties => amount,
            None => 0,
        };
        self.profile.requests += u64::from(outcomes.with_good_key());
        self.profile.lowest_limit = self.profile.lowest_limit.max(for_admitted).max(for_denied);
        used
    }

    fn settle(&mut self, reserved: Reserved, amount: u64, t: Duration) {
        if reserved.identity == self.identity {
            let now = self.tick_at(t);
            let window = self.window(&reserved.key, now);
            window.add(now, amount.saturating_sub(reserved.amount).into());
            window.give_back(reserved.tick, reserved.amount.saturating_sub(amount).into());
        }
    }

    /// Keeps the fullest windows. `describe` gives a window's label and limit.
    fn rank(&mut self, key: &[u8], used: u128, describe: impl FnOnce() -> (String, u32)) {
        let busiest = &mut self.profile.busiest;
        if used <= busiest.get(LISTED - 1).map_or(0, |least| least.used) {
            return;
        }
        match busiest.iter().position(|peak| peak.key == key) {
            Some(at) if busiest[at].used >= used => return,
            Some(at) => drop(busiest.remove(at)),
            None => busiest.truncate(LISTED - 1),
        }
        let (label, limit) = describe();
        let peak = Peak {
            key: key.into(),
            label,
            used,
            limit,
        };
        busiest.insert(busiest.partition_point(|peak| peak.used >= used), peak);
    }
}

/// Of refusals with the same wait, the one with the lowest is reported.
fn rank_on_a_tie(name: &str, policy: &Policy) -> usize {
    let names = policy.limits().iter().map(Limit::name);
    names
        .chain([ACTION])
        .take_while(|&earlier| earlier != name)
        .count()
}

fn limit_for(limit: &Limit, played: &Played<'_>, names: &Names) -> u32 {
    let plan = played
        .account
        .and_then(|account| played.player.granted(account, names).plan);
    let own = plan.and_then(|plan| played.player.policy().plan(plan)?.limit_of(limit.name()));
    own.unwrap_or(limit.limit()) as u32
}

fn label(limit: &Limit, played: &Played<'_>, names: &Names) -> String {
    let policy = played.player.policy();
    let part = |by: &By| match by {
        By::Address => played
            .client
            .map(|client| names.client_label(client, policy.ipv6_prefix())),
        By::Attribute(name) => {
            let source = policy.attributes().find(|(attribute, _)| attribute == name);
            let is_key =
                is_secret(name) || source.is_some_and(|(_, source)| is_secret(&source.to_string()));
            let (_, value) = played
                .request
                .attributes()
                .into_iter()
                .find(|(known, _)| known == name)?;
            Some(if is_key { masked(&value) } else { value })
        }
        _ => played.account.map(|account| names.account_label(account)),
    };
    let parts: Vec<String> = limit
        .keys()
        .iter()
        .map(|by| part(by).unwrap_or("(none)".into()))
        .collect();
    if parts.is_empty() {
        "everybody".into()
    } else {
        parts.join(", ")
    }
}
