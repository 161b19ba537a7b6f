//! What support asks about an account or an address, whether or not anything was written for it.

use super::{
    RedisStore, Shared,
    counting::{
        answer::{StepAnswer, WindowState},
        question::Question,
        rules::{StorePolicy, digest},
        window::WindowCharge,
    },
    link::unreadable,
    names::GIVEN,
    script::Call,
};
use crate::{
    AccountWindow, By, Layer, Limit, Request,
    decide::{Known, Payer},
    store::{AccountTerms, Overview, StoreError},
};
use futures_util::future::try_join_all;
use sha2::Digest;
use std::{
    net::IpAddr,
    time::{Duration, SystemTime},
};

/// How long Redis keeps what no node has written again. It is above the longest period.
const KEPT_SECONDS: u64 = 400 * 86_400;

impl StorePolicy {
    /// For an answer about the [windows of an account](Self::windows_of_account).
    pub(super) fn named_windows(&self, step: &StepAnswer) -> Vec<AccountWindow> {
        let actions = (self.policy.actions()).map(|(name, _)| (name, Layer::Action));
        let limits = self.policy.limits().iter();
        let limits = limits.filter(|limit| limit.is_by_account_alone());
        let names = actions.chain(limits.map(|limit| (limit.name(), Layer::Limit)));
        names.zip(&step.windows).map(window).collect()
    }

    /// Each limit that is by the address alone, with this address's window.
    fn limits_of_address(&self, address: IpAddr) -> (Vec<&Limit>, Vec<WindowCharge<'_>>) {
        let request = Request::new().address(address);
        let request = self.policy.resolve(&request);
        let limits = self.policy.limits().iter().zip(&self.limits).enumerate();
        let limits = limits.filter(|(_, (limit, _))| limit.keys() == [By::Address]);
        let part = |at| digest(|hash| request.write_key(at, "", |bytes| hash.update(bytes)));
        (limits.map(|(at, (limit, rule))| (limit, rule.charge_part(part(at), 1)))).unzip()
    }
}

fn window(((name, layer), state): ((&str, Layer), &WindowState)) -> AccountWindow {
    AccountWindow::new(name, layer, state.answer.usage)
}

impl Shared {
    async fn call_all(&self, calls: &[Call<'_>]) -> Result<(), StoreError> {
        let calls = (calls.iter()).map(|call| self.link.call::<()>(call, self.deadline));
        try_join_all(calls.collect::<Vec<_>>()).await.map(drop)
    }
}

impl RedisStore {
    /// An account's limits and usage, for a request that brings the `given` terms.
    ///
    /// # Errors
    /// If the account was never written, is given nothing and has no usage, or Redis fails.
    pub async fn overview(
        &self,
        account: &str,
        given: &AccountTerms,
    ) -> Result<Overview, StoreError> {
        let Ok(Some(Payer::Known(known))) = given.caller(account).into_payer() else {
            return Err(StoreError::no_account(account));
        };
        let rules = self.rules();
        let step = (self.0.look_at(&rules, &known, &rules.windows_of_account())).await?;
        let now = SystemTime::UNIX_EPOCH + Duration::from_nanos(step.time);
        let overview = Overview {
            status: step.status().ok_or_else(unreadable)?,
            windows: rules.named_windows(&step),
            stored: step.stored.to_terms().at(now),
        };
        overview.if_known(account, given)
    }

    /// As [`windows`](Self::windows), for the account of a request.
    #[cfg_attr(not(feature = "tower"), allow(dead_code))]
    pub(crate) async fn windows_of(&self, known: Known) -> Result<Vec<AccountWindow>, StoreError> {
        let (rules, known) = (self.rules(), known.completed());
        let step = (self.0.look_at(&rules, &known, &rules.windows_of_account())).await?;
        Ok(rules.named_windows(&step))
    }

    /// Remembers what a key service has given for each of these accounts, so that any node's
    /// [overview](Self::overview) can show it. It changes no decision, and creates no account.
    ///
    /// # Errors
    /// If Redis fails. A part may then be written.
    pub async fn set_given(&self, all: &[(String, AccountTerms)]) -> Result<(), StoreError> {
        let keys = Vec::from_iter(all.iter().map(|it| self.0.names.of_account(&it.0, GIVEN)));
        let mut calls = Vec::with_capacity(all.len());
        for (key, text) in keys.iter().zip(all.iter().map(|it| it.1.to_text())) {
            let mut call = Call::plain(if text.is_empty() { "DEL" } else { "SET" }, key);
            if !text.is_empty() {
                call.command.arg((text, "EX", KEPT_SECONDS));
            }
            calls.push(call);
        }
        self.0.call_all(&calls).await
    }

    /// What was last [given](Self::set_given) for an account, if anything.
    ///
    /// # Errors
    /// If Redis fails.
    pub async fn given(&self, account: &str) -> Result<AccountTerms, StoreError> {
        let key = self.0.names.of_account(account, GIVEN);
        let read = Call::plain("GET", &key);
        let text: Option<String> = self.0.link.call(&read, self.0.deadline).await?;
        Ok(AccountTerms::from_text(&text.unwrap_or_default()))
    }

    /// An address's window in the IP layer, and then in each limit that is by the address alone,
    /// charging nothing. An exempt address has none.
    ///
    /// # Errors
    /// If Redis fails.
    pub async fn address_windows(&self, address: IpAddr) -> Result<Vec<AccountWindow>, StoreError> {
        let rules = self.rules();
        let Some(own) = rules.of_address(address) else {
            return Ok(Vec::new());
        };
        let look = Question {
            charges: false,
            ..Question::new(&rules)
        };
        // A cluster takes the address and the rest apart.
        let answer = self.0.ask_within_ceiling(Question {
            address: Some(&own),
            ..look
        });
        let (answer, _) = answer.await?.address.ok_or_else(unreadable)?;
        let mut all = vec![AccountWindow::new(
            Layer::Ip.as_str(),
            Layer::Ip,
            answer.usage,
        )];
        let (limits, windows) = rules.limits_of_address(address);
        if !windows.is_empty() {
            let answer = self.0.ask_within_ceiling(Question {
                windows: &windows,
                ..look
            });
            let step = answer.await?.last_step.ok_or_else(unreadable)?;
            let names = limits.iter().map(|limit| (limit.name(), Layer::Limit));
            all.extend(names.zip(&step.windows).map(window));
        }
        Ok(all)
    }

    /// Empties those [windows](Self::address_windows), but for places in flight. A node may repeat
    /// a refusal for another second.
    ///
    /// # Errors
    /// If Redis fails. A part may then be emptied.
    pub async fn clear_address_windows(&self, address: IpAddr) -> Result<(), StoreError> {
        let rules = self.rules();
        let (limits, windows) = rules.limits_of_address(address);
        let windows = limits.iter().zip(windows);
        let windows =
            windows.filter_map(|(limit, it)| (!limit.kind().is_in_flight()).then_some(it));
        let windows = windows.chain(rules.of_address(address));
        let keys = Vec::from_iter(windows.map(|window| window.key(&self.0.names, "")));
        let deletions = Vec::from_iter(keys.iter().map(|key| Call::plain("DEL", key)));
        self.0.call_all(&deletions).await?;
        if let Some(standby) = &self.0.standby {
            standby.limiter.clear_address_windows(address);
        }
        Ok(())
    }

    /// Records the [identities](crate::Policy::identity) of this node's limits, and gives those that
    /// any node recorded last. So a node that starts can tell whose usage its policy leaves behind.
    ///
    /// # Errors
    /// If Redis fails.
    pub async fn record_limits(&self) -> Result<Vec<String>, StoreError> {
        let (key, policy) = (self.0.names.limits(), self.policy());
        let own = Vec::from_iter((0..policy.limits().len()).map(|at| policy.identity(at)));
        let mut swap = Call::plain("SET", &key);
        (swap.command).arg((own.join("\n"), "EX", KEPT_SECONDS, "GET"));
        let earlier: Option<String> = self.0.link.call(&swap, self.0.deadline).await?;
        Ok(earlier
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect())
    }
}
