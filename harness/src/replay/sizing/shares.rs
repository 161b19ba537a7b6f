//! From each client's peak to what a limit would have to be for a share of its clients.

use super::{ACCOUNT_STUDY, Sizer, Subject, study::Terms};
use crate::replay::{counts::ACTION, refusals::Labels};
use ringlimit::{Kind, Limit};
use serde::{Serialize, Serializer};
use std::{cmp::Reverse, collections::BTreeMap};

/// In percent, each with how many of a thousand clients it leaves out.
pub const SHARES: [(&str, usize); 4] = [("90", 100), ("99", 10), ("99.9", 1), ("100", 0)];
const LISTED: usize = 10;
/// A chart shows every client at first, and then one in this part of their rank.
const SAMPLED: usize = 12;

/// One limit over a whole replay. It serializes as a member of the summary's `sizing`.
#[derive(Clone, Debug, Serialize)]
pub struct Sizing {
    /// As in a refusal.
    pub name: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// The policy's field that the figures are for: a bucket's `burst`, or else the `limit`.
    pub field: &'static str,
    /// As the first policy that has it gives it.
    #[serde(skip)]
    pub limit: Limit,
    #[serde(skip)]
    pub requests: u64,
    #[serde(flatten)]
    pub all: Group,
    /// Empty unless some client was on a plan. Those with none come first.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "by_plan")]
    pub plans: Vec<(Option<&'static str>, Group)>,
}

/// Some of a limit's clients, and at least one.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub clients: u64,
    /// For each of the [`SHARES`], the lowest value that leaves it unrefused.
    #[serde(serialize_with = "by_share")]
    pub needed: [u64; 4],
    /// How many needed more than they had.
    pub above_limit: u64,
    /// The highest of those that lie above the lowest share's value, or above their own limit.
    pub above: Vec<Peak>,
    /// The lowest and the highest limit that they had at their peaks.
    #[serde(skip)]
    pub limits: (u64, u64),
    /// The highest first: some ranks from 0, each with that client's peak and limit.
    #[serde(skip)]
    pub curve: Vec<(u64, u64, u64)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Peak {
    /// The values that make the window's key.
    pub client: String,
    pub needed: u64,
    /// `None` for an account that does not meet the account layer.
    pub limit: Option<u64>,
}

fn by_share<S: Serializer>(needed: &[u64; 4], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(SHARES.iter().map(|(share, _)| share).zip(needed))
}

fn by_plan<S: Serializer>(
    plans: &[(Option<&str>, Group)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Plan<'a> {
        plan: Option<&'a str>,
        #[serde(flatten)]
        group: &'a Group,
    }
    serializer.collect_seq(plans.iter().map(|&(plan, ref group)| Plan { plan, group }))
}

impl Sizing {
    /// The lowest value that refuses nobody.
    pub fn highest(&self) -> u64 {
        self.all.needed[SHARES.len() - 1]
    }
}

/// A peak, its study and its slot.
type Client = (Reverse<u64>, u32, u32);

impl Sizer {
    /// For each limit that met a request: the three layers, and then the named limits.
    pub(in crate::replay) fn sizing(&self, labels: Labels<'_>) -> Vec<Sizing> {
        let mut subjects = Vec::from_iter((0..).zip(&self.subjects));
        subjects.sort_by_key(|&(at, it)| at as usize > ACCOUNT_STUDY && it.name != ACTION);
        let sizing = |(trial, subject)| self.of_subject(trial, subject, labels);
        subjects.into_iter().filter_map(sizing).collect()
    }

    fn of_subject(&self, trial: u32, subject: &Subject, labels: Labels<'_>) -> Option<Sizing> {
        let studies = || (0..).zip(&self.studies).filter(|(_, it)| it.trial == trial);
        let count = studies().map(|(_, it)| it.windows.peaks().count()).sum();
        let mut clients: Vec<Client> = Vec::with_capacity(count);
        for (at, study) in studies() {
            clients.extend(
                study
                    .windows
                    .peaks()
                    .map(|(slot, it)| (Reverse(it), at, slot)),
            );
        }
        clients.sort_unstable();
        let all = self.group(&clients, labels)?;

        let mut by_plan = BTreeMap::<_, Vec<_>>::new();
        if clients.iter().any(|it| self.terms_of(it).plan.is_some()) {
            for client in clients {
                (by_plan.entry(self.terms_of(&client).plan).or_default()).push(client);
            }
        }
        let group = |(plan, clients): (_, Vec<_>)| Some((plan, self.group(&clients, labels)?));
        Some(Sizing {
            name: subject.name,
            action: subject.action.clone(),
            field: match subject.first.kind() {
                Kind::Bucket { .. } => "burst",
                _ => "limit",
            },
            limit: subject.first.clone(),
            requests: studies().map(|(_, study)| study.requests).sum(),
            all,
            plans: by_plan.into_iter().filter_map(group).collect(),
        })
    }

    fn terms_of(&self, &(_, study, slot): &Client) -> Terms {
        self.studies[study as usize].terms_of(slot)
    }

    /// The clients are sorted.
    fn group(&self, clients: &[Client], labels: Labels<'_>) -> Option<Group> {
        let (peak, size) = (|it: &Client| it.0.0, |it: &Client| self.terms_of(it).size);
        let first = size(clients.first()?);
        let needed = SHARES.map(|(_, left_out)| peak(&clients[clients.len() * left_out / 1000]));
        let (mut limits, mut above_limit) = ((first, first), 0);
        for client in clients {
            let size = size(client);
            limits = (limits.0.min(size), limits.1.max(size));
            above_limit += u64::from(peak(client) > size);
        }
        let above = (clients.iter()).filter(|it| peak(it) > needed[0] || peak(it) > size(it));
        let named = |client @ &(_, study, slot): &Client| Peak {
            client: self.studies[study as usize].label(slot, &self.clients, labels),
            needed: peak(client),
            limit: Some(size(client)).filter(|&size| size < u64::MAX),
        };
        let ranks = std::iter::successors(Some(0), |rank| Some(rank + 1 + rank / SAMPLED));
        let point = |rank| (clients.get(rank)).map(|it| (rank as u64, peak(it), size(it)));
        Some(Group {
            clients: clients.len() as u64,
            needed,
            above_limit,
            above: above.take(LISTED).map(named).collect(),
            limits,
            curve: ranks.map_while(point).collect(),
        })
    }
}
