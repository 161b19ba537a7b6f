//! What `decide.lua` is asked about a request, and what it replies.

use super::{
    plans::Plans,
    rules::{AccountRecord, Owner, StorePolicy, WindowCharge},
    window::Reading,
    wire::{Reader, Writer},
};
use crate::{
    Money,
    decide::{Known, Payer},
    redis::{
        Shared,
        link::unreadable,
        names::{Names, RECORD},
    },
    store::{KeyId, StoreError, check_override},
};
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::sync::Arc;

/// What a host brings for no override, or no plan. It is no number, and no plan's name.
const NONE: &str = "?";

/// How the script learns whose request it is.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Named(&'a Known),
    /// The script checks that the account still has this key.
    KeyOf(KeyId, &'a str),
    /// The script looks the key up, which only a single server can do.
    Key(KeyId),
}

impl<'a> Subject<'a> {
    pub(crate) fn of(payer: &'a Payer) -> Self {
        match payer {
            Payer::Known(known) => Subject::Named(known),
            Payer::Key(id) => Subject::Key(*id),
        }
    }

    pub(crate) fn key(self) -> Option<KeyId> {
        match self {
            Subject::Named(_) => None,
            Subject::KeyOf(id, _) | Subject::Key(id) => Some(id),
        }
    }

    pub(crate) fn name(self) -> Option<&'a str> {
        match self {
            Subject::Named(known) => Some(known.name.as_str()),
            Subject::KeyOf(_, name) => Some(name),
            Subject::Key(_) => None,
        }
    }

    /// What is stored, under what the host has brought.
    pub(crate) fn record(self, stored: &AccountRecord) -> AccountRecord {
        let Subject::Named(brought) = self else {
            return stored.clone();
        };
        AccountRecord {
            spend: brought.spend.or(stored.spend),
            custom: brought.custom.unwrap_or(stored.custom),
            plan: brought.plan.as_ref().unwrap_or(&stored.plan).clone(),
        }
    }
}

/// The steps of a request that are left to take.
#[derive(Clone, Copy)]
pub(crate) struct Question<'a> {
    pub(crate) rules: &'a Arc<StorePolicy>,
    /// Without it, the windows are only read.
    pub(crate) charges: bool,
    /// Whether no reading may be brief.
    pub(crate) wants_counts: bool,
    pub(crate) address: Option<WindowCharge<'a>>,
    pub(crate) subject: Option<Subject<'a>>,
    pub(crate) plans: Plans<'a>,
    /// All or nothing.
    pub(crate) windows: &'a [WindowCharge<'a>],
}

pub(crate) struct Reply {
    /// Whether the request passed the address. One that only reads does not.
    pub(crate) passed: bool,
    pub(crate) address: Option<Reading>,
    /// `None` if the address refused, or the key is not valid.
    pub(crate) rest: Option<Rest>,
}

/// The reply on the steps after the address.
#[derive(Default)]
pub(crate) struct Rest {
    pub(crate) admitted: bool,
    /// Empty where there is no account.
    pub(crate) account: SmolStr,
    pub(crate) stored: AccountRecord,
    /// In the order of the question's windows.
    pub(crate) readings: SmallVec<[Reading; 3]>,
}

impl<'a> Question<'a> {
    /// One request, with no steps yet.
    pub(crate) fn new(rules: &'a Arc<StorePolicy>) -> Self {
        Question {
            rules,
            charges: true,
            wants_counts: false,
            address: None,
            subject: None,
            plans: Plans::All,
            windows: &[],
        }
    }

    pub(crate) fn has_last_step(&self) -> bool {
        self.subject.is_some() || !self.windows.is_empty()
    }

    /// The keys that the script will touch. Those of an account are not known until it has looked
    /// the account's key up.
    pub(super) fn known_keys(&self, names: &Names) -> Vec<String> {
        let account = self.subject.and_then(Subject::name);
        let of_subject = match account {
            Some(name) => Some(names.of_account(name, RECORD)),
            None => self
                .subject
                .and_then(Subject::key)
                .map(|id| names.entry(id)),
        };
        let windows = (self.address.iter().chain(self.windows))
            .filter(|window| account.is_some() || !window.rule.is_of_account())
            .map(|window| window.key(names, account.unwrap_or_default()));
        windows.chain(of_subject).collect()
    }

    pub(super) fn write(&self, names: &Names) -> Vec<u8> {
        self.write_with(names, |out, window| self.write_window(out, names, window))
    }

    /// As one window under a key and a limit that the caller has worked out.
    pub(super) fn write_alone(&self, names: &Names, key: &str, limit: u32) -> Vec<u8> {
        self.write_with(names, |out, window| {
            window.rule.shape.write(out);
            out.text(key).byte(0).number(limit).text("");
            write_charge(out, window);
        })
    }

    fn write_with(&self, names: &Names, write: impl Fn(&mut Writer, &WindowCharge<'_>)) -> Vec<u8> {
        let mut out = Writer(Vec::with_capacity(512));
        out.byte(self.charges.into())
            .byte(self.wants_counts.into())
            .byte(self.address.is_some().into());
        self.address
            .iter()
            .for_each(|window| write(&mut out, window));
        let key = self.subject.and_then(Subject::key);
        match (self.subject.and_then(Subject::name), key) {
            (Some(name), _) => out.text("").text(&names.of_account(name, RECORD)),
            (None, Some(id)) => out.text(&names.entry(id)).text(&names.before_account),
            (None, None) => out.text("").text(""),
        };
        out.text(&key.map(|id| id.to_string()).unwrap_or_default());
        match self.subject {
            Some(Subject::Named(Known {
                spend,
                custom,
                plan,
                ..
            })) => {
                let is_plan = |name: &&str| self.rules.policy.plan(name).is_some();
                let plan = plan.as_ref().map(|plan| plan.as_deref().filter(is_plan));
                out.digits(spend.map(Money::units), "")
                    .digits(custom.flatten().map(u64::from), custom.map_or("", |_| NONE))
                    .text(plan.map_or("", |plan| plan.unwrap_or(NONE)))
            }
            _ => out.text("").text("").text(""),
        };
        out.text(match self.plans {
            Plans::Assumed(plan) => plan.unwrap_or(NONE),
            Plans::All | Plans::Brought(_) => "",
        });
        out.number(self.windows.len() as u32);
        self.windows
            .iter()
            .for_each(|window| write(&mut out, window));
        out.0
    }

    fn write_window(&self, out: &mut Writer, names: &Names, window: &WindowCharge<'_>) {
        let owner = match window.rule.owner {
            Owner::Address | Owner::Anybody => 0,
            Owner::Account => 1,
            Owner::AccountItself => 2,
        };
        window.rule.shape.write(out);
        out.text(&window.name(names))
            .byte(owner)
            .number(window.rule.limit);
        match self.plans {
            Plans::All => out.text(&window.rule.plan_limits),
            Plans::Brought(plan) | Plans::Assumed(plan) => {
                let plan = plan.and_then(|name| self.rules.policy.plan(name));
                out.text(&window.rule.limits_under(&self.rules.policy, plan))
            }
        };
        write_charge(out, window);
    }

    pub(super) fn read(&self, reply: &[u8], time: u64) -> Result<Reply, StoreError> {
        let read = |reply: &mut Reader<'_>| {
            let passed = reply.flag()?;
            let address = match self.address {
                Some(window) => Some(window.rule.shape.read(reply, time)?),
                None => None,
            };
            let rest = match reply.is_empty() {
                true => None,
                false => Some(self.read_rest(reply, time)?),
            };
            Some(Reply {
                passed,
                address,
                rest,
            })
        };
        read(&mut Reader(reply)).ok_or_else(unreadable)
    }

    fn read_rest(&self, reply: &mut Reader<'_>, time: u64) -> Option<Rest> {
        let (admitted, found) = (reply.flag()?, reply.text()?);
        let spend = match reply.text()? {
            "" => None,
            units => Some(Money::from_units(units.parse().ok()?)?),
        };
        let custom = match reply.text()? {
            "" => None,
            limit => check_override(Some(limit.parse().ok()?)).ok()?,
        };
        let plan = Some(reply.text()?)
            .filter(|plan| !plan.is_empty())
            .map(SmolStr::new);
        let readings = self
            .windows
            .iter()
            .map(|window| window.rule.shape.read(reply, time));
        Some(Rest {
            admitted,
            account: self.subject.and_then(Subject::name).unwrap_or(found).into(),
            stored: AccountRecord {
                spend,
                custom,
                plan,
            },
            readings: readings.collect::<Option<_>>()?,
        })
    }
}

fn write_charge(out: &mut Writer, window: &WindowCharge<'_>) {
    out.number(window.cost)
        .number(window.in_node)
        .byte(window.room as u8);
}

impl Shared {
    /// On a cluster, a question is about the address or about the rest, and not both.
    pub(super) async fn ask_once(&self, question: Question<'_>) -> Result<Reply, StoreError> {
        if self.link.is_cluster() {
            return Box::pin(self.ask_cluster(question)).await;
        }
        let request = question.write(&self.names);
        let keys = question.known_keys(&self.names);
        let (time, reply) = self.batches.decide(question.rules, keys, request).await?;
        question.read(&reply, time)
    }
}
