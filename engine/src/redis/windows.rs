//! Runs the two deciding scripts.

use super::{
    Charged, HostAccount, Shared,
    link::unreadable,
    names::{RECORD, WINDOW},
    reply::{Reply, verdict},
    rules::{ActionRule, Rules},
    script::{ACCOUNT, ADDRESS, Call},
};
use crate::{
    AccountStatus, Decision, Money,
    store::{KeyId, StoreError, check_override},
    window::WindowRequest,
};
use std::{
    net::IpAddr,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

/// How the account's script learns whose request it is.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Named(HostAccount<'a>),
    /// The script checks that the account still has this key.
    KeyOf(KeyId, &'a str),
    /// The script looks the key up, which only a single server can do.
    Key(KeyId),
}

/// What is to be charged, `times` times at one instant.
#[derive(Clone, Copy)]
pub(super) struct Charge<'a> {
    pub(super) action: Option<&'a str>,
    pub(super) cost: u32,
    pub(super) times: u32,
}

impl Charge<'_> {
    pub(super) const NOTHING: Charge<'static> = Charge {
        action: None,
        cost: 1,
        times: 0,
    };
}

pub(super) struct AddressAnswer {
    pub(super) admitted: u32,
    /// The decision on the last of the requests.
    pub(super) decision: Decision,
    /// The store's second lasts until this at least, and no charge leaves before.
    pub(super) second_ends: Instant,
}

pub(super) struct AccountAnswer {
    pub(super) admitted: u32,
    /// The decision on the last of the requests.
    pub(super) charged: Charged,
    /// Whether the account is stored, or the host brought its spend.
    pub(super) is_known: bool,
}

impl Shared {
    /// The first argument of both scripts, as `window.lua` reads it.
    fn request(&self, rules: &Rules, times: u32, cost: u32, limit: u32, stamp: u64) -> [u8; 28] {
        let now = self.simulated.as_ref().map_or(0, |now| now.load(Relaxed));
        let numbers = [rules.policy.span(), times, now, cost, limit];
        let mut packed = [0; 28];
        packed[..20].copy_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
        packed[20..].copy_from_slice(&(stamp as f64).to_le_bytes());
        packed
    }

    pub(super) async fn charge_address(
        &self,
        rules: &Rules,
        client: IpAddr,
        times: u32,
    ) -> Result<AddressAnswer, StoreError> {
        let (key, limit) = (self.names.address(client), rules.policy.ip_limit());
        let mut call = Call::script(&ADDRESS, &[&key]);
        call.command.arg(&self.request(rules, times, 1, limit, 0));
        let sent = Instant::now();
        let reply: Vec<u8> = self.link.call(&call, self.deadline).await?;
        let read = |mut reply: Reply<'_>| {
            let (admitted, now, micros) = (reply.number()?, reply.number()?, reply.number()?);
            let ask = WindowRequest {
                now,
                span: rules.policy.span(),
                limit,
                cost: 1,
            };
            let left = Duration::from_micros(1_000_000u32.checked_sub(micros)?.into());
            Some(AddressAnswer {
                admitted,
                decision: Decision::of_address(verdict(reply.0, ask, admitted == times)?),
                second_ends: sent + left,
            })
        };
        read(Reply(&reply)).ok_or_else(unreadable)
    }

    /// `None` if the subject is a key that is not valid.
    pub(super) async fn charge_account(
        &self,
        subject: Subject<'_>,
        charge: Charge<'_>,
    ) -> Result<Option<AccountAnswer>, StoreError> {
        let rules = self.rules.load_full();
        let action = charge.action.and_then(|name| rules.action(name));
        let suffix = action.map(|action| action.suffix.as_str());
        let keys_of = |name| -> Vec<String> {
            let suffixes = [RECORD, WINDOW].into_iter().chain(suffix);
            suffixes.map(|it| self.names.of_account(name, it)).collect()
        };
        let (keys, key_id, brought) = match subject {
            Subject::Named(account) => (keys_of(account.name), None, account),
            Subject::KeyOf(id, name) => (keys_of(name), Some(id), HostAccount::new(name)),
            Subject::Key(id) => (vec![self.names.entry(id)], Some(id), HostAccount::new("")),
        };
        let custom = brought.custom.map(check_override).transpose()?;
        let (limit, stamp) = action.map_or((0, 0), |action| {
            (action.limit, action.stamp(self.simulated.is_some()))
        });
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        let mut call = Call::script(&ACCOUNT, &keys);
        call.command
            .arg(&self.request(&rules, charge.times, charge.cost, limit, stamp))
            .arg(&rules.tiers)
            .arg(or_empty(key_id))
            .arg(or_empty(brought.spend.map(Money::units)))
            .arg(or_empty(custom.map(|custom| {
                custom.map_or_else(|| "none".to_owned(), |limit| limit.to_string())
            })));
        if let Subject::Key(_) = subject {
            call.command.arg(&self.names.before_account).arg(suffix);
        }
        let reply: Option<Vec<u8>> = self.link.call(&call, self.deadline).await?;
        let read = |reply: Vec<u8>| {
            read_account(Reply(&reply), &rules, action, charge, brought.name).ok_or_else(unreadable)
        };
        reply.map(read).transpose()
    }
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn read_account(
    mut reply: Reply<'_>,
    rules: &Rules,
    action: Option<&ActionRule>,
    charge: Charge<'_>,
    name: &str,
) -> Option<AccountAnswer> {
    let (admitted, now) = (reply.number()?, reply.number()?);
    let (window, action_window) = (reply.bytes()?, reply.bytes()?);
    let spend = match reply.text()? {
        "" => None,
        units => Some(Money::from_units(units.parse().ok()?)?),
    };
    let custom = match reply.text()? {
        "none" => None,
        limit => check_override(Some(limit.parse().ok()?)).ok()?,
    };
    let name = match reply.0 {
        [] => name,
        found => str::from_utf8(found).ok()?,
    };
    let terms = rules
        .policy
        .effective_limit(spend.unwrap_or_default(), custom, None);
    let ask = |limit| WindowRequest {
        now,
        span: rules.policy.span(),
        limit,
        cost: charge.cost,
    };
    let charged = admitted > 0 && admitted == charge.times;
    let account = verdict(window, ask(terms.limit), charged)?;
    let action = match action {
        Some(action) if !charged => Some(verdict(action_window, ask(action.limit), false)?),
        _ => None,
    };
    Some(AccountAnswer {
        admitted,
        is_known: spend.is_some(),
        charged: Charged {
            account: name.into(),
            decision: Decision::of_account(terms, account, action),
            status: AccountStatus {
                spend: spend.unwrap_or_default(),
                terms,
                usage: account.usage(),
            },
        },
    })
}
