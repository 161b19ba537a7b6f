//! What `decide.lua` is asked about a request.

use super::{
    assume::Assumed,
    record::AccountRecord,
    rules::StorePolicy,
    shape::Asked,
    terms::Sources,
    window::{Owner, WindowCharge},
    wire::Writer,
};
use crate::{
    Money,
    decide::{Known, Payer},
    redis::{
        names::{Names, RECORD},
        places::Place,
    },
    store::KeyId,
};
use std::sync::Arc;

/// Stands for no override, or no plan. It is no number, and no plan's name.
const NONE: &str = "?";

/// How the script learns whose request it is.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Named(&'a Known),
    /// The script checks that the account still has this key.
    KeyOf(&'a KeyId, &'a str),
    /// The script looks the key up, which only a single server can do.
    Key(&'a KeyId),
}

impl<'a> Subject<'a> {
    #[inline]
    pub(crate) fn of(payer: &'a Payer) -> Self {
        match payer {
            Payer::Known(known) => Subject::Named(known),
            Payer::Key(id) => Subject::Key(id),
        }
    }

    #[inline]
    pub(crate) fn key(self) -> Option<KeyId> {
        match self {
            Subject::Named(_) => None,
            Subject::KeyOf(id, _) | Subject::Key(id) => Some(*id),
        }
    }

    #[inline]
    pub(crate) fn name(self) -> Option<&'a str> {
        match self {
            Subject::Named(known) => Some(known.name.as_str()),
            Subject::KeyOf(_, name) => Some(name),
            Subject::Key(_) => None,
        }
    }

    #[inline]
    pub(crate) fn brought(self) -> Option<&'a Known> {
        match self {
            Subject::Named(known) => Some(known),
            Subject::KeyOf(..) | Subject::Key(_) => None,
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
    pub(crate) address: Option<&'a WindowCharge<'a>>,
    pub(crate) subject: Option<Subject<'a>>,
    /// All or nothing, but for shadows.
    pub(crate) windows: &'a [WindowCharge<'a>],
    /// What it takes under each limit on requests in flight.
    pub(crate) place: &'a Place,
}

impl<'a> Question<'a> {
    /// One request, with no steps yet.
    #[inline]
    pub(crate) fn new(rules: &'a Arc<StorePolicy>) -> Self {
        Question {
            rules,
            charges: true,
            wants_counts: false,
            address: None,
            subject: None,
            windows: &[],
            place: Place::NONE,
        }
    }

    #[inline]
    pub(crate) fn has_last_step(&self) -> bool {
        self.subject.is_some() || !self.windows.is_empty()
    }

    /// The address's, and then the others.
    #[inline]
    pub(crate) fn all_windows(&self) -> impl Iterator<Item = &'a WindowCharge<'a>> + use<'a> {
        self.address.into_iter().chain(self.windows)
    }

    #[inline]
    pub(crate) fn sources(&self, stored: &'a AccountRecord, time: u64) -> Sources<'a> {
        Sources {
            rules: self.rules,
            stored,
            brought: self.subject.and_then(Subject::brought),
            time,
        }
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
        let windows = (self.all_windows())
            .filter(|window| account.is_some() || !window.rule.is_of_account())
            .map(|window| window.key(names, account.unwrap_or_default()));
        windows.chain(of_subject).collect()
    }

    pub(super) fn write(&self, names: &Names, assumed: &Assumed<'_>) -> Vec<u8> {
        self.write_with(names, assumed, |window| {
            (window.name(names), window.rule.owner)
        })
    }

    /// As a question with no subject, about one window with this whole key.
    pub(super) fn write_alone(&self, names: &Names, assumed: &Assumed<'_>, key: &str) -> Vec<u8> {
        self.write_with(names, assumed, |_| (key.to_owned(), Owner::Anybody))
    }

    fn write_with(
        &self,
        names: &Names,
        assumed: &Assumed<'_>,
        locate: impl Fn(&WindowCharge<'_>) -> (String, Owner),
    ) -> Vec<u8> {
        let mut out = Writer(Vec::with_capacity(512));
        out.byte(self.charges.into())
            .byte(self.wants_counts.into())
            .byte(self.address.is_some().into());
        if let Some(window) = self.address {
            self.write_window(&mut out, assumed, window, locate(window));
        }
        self.write_subject(&mut out, names, assumed);
        let span = assumed.span(*self);
        out.float(span.start as f64).float(span.end as f64);
        out.number(self.windows.len() as u32);
        for window in self.windows {
            self.write_window(&mut out, assumed, window, locate(window));
        }
        out.0
    }

    fn write_subject(&self, out: &mut Writer, names: &Names, assumed: &Assumed<'_>) {
        let Some(subject) = self.subject else {
            return (0..9).for_each(|_| _ = out.text(""));
        };
        let (key, sources) = (subject.key(), &assumed.sources);
        match (subject.name(), key) {
            (None, Some(id)) => out.text(&names.entry(id)).text(&names.before_account),
            (name, _) => (out.text("")).text(&names.of_account(name.unwrap_or_default(), RECORD)),
        };
        let (first, last) = sources.customs();
        out.text(&key.map(|id| id.to_string()).unwrap_or_default())
            .digits(
                sources.brought.and_then(|it| it.spend).map(Money::units),
                "",
            )
            .digits(first.flatten().map(u64::from), first.map_or("", |_| NONE))
            .digits(last.map(u64::from), "");
        if assumed.carries_all_plans {
            out.text("").text("");
        } else {
            out.text(sources.plan().map_or(NONE, |plan| plan.name()));
            let stored = sources.stored.plan.as_deref().unwrap_or(NONE);
            out.text(if sources.heeds_stored_plan() {
                stored
            } else {
                ""
            });
        }
        out.text(sources.stored.own_text());
    }

    fn write_window(
        &self,
        out: &mut Writer,
        assumed: &Assumed<'_>,
        window: &WindowCharge<'_>,
        (key, owner): (String, Owner),
    ) {
        let (rule, granted) = (window.rule, assumed.granted.as_ref());
        let limit = self.rules.limit_of(rule, granted);
        out.byte(rule.shape.number()).text(&key);
        out.byte(match owner {
            Owner::Address | Owner::Anybody => 0,
            Owner::Account => 1,
            Owner::AccountItself => 2,
        });
        out.float(limit as f64);
        if assumed.carries_all_plans && rule.own_value(granted).is_none() {
            out.text(&rule.plan_limits);
        } else if owner == Owner::AccountItself {
            out.text(&rule.limits_under(&self.rules.policy, assumed.sources.plan()));
        } else {
            out.text("");
        }
        out.byte(rule.is_shadow().into()).byte(window.room as u8);
        let asked = Asked {
            limit,
            cost: window.cost,
            in_node: window.in_node.saturating_add(window.pending_weight(limit)),
            time: assumed.sources.time,
            billing: &assumed.billing,
            place: self.place,
            charges: self.charges,
        };
        rule.shape.write_charge(out, &asked);
    }
}
