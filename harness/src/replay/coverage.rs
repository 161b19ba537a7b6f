//! Which parts of a policy met no request. A gate passes whatever such a part says.

use super::{
    player::Played,
    timeline::{Name, Sorted},
};
use crate::text::{counted, quoted, shortened};
use ringlimit::{Kind, Policy};
use string_interner::Symbol;

/// The sections that have built-in values, and whether the policy's file sets each. Nobody is
/// warned of a limit that they did not write.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    ip: bool,
    tiers: bool,
    actions: bool,
}

impl Written {
    pub fn in_file(text: &str) -> Written {
        let file: toml::Table = text.parse().unwrap_or_default();
        Written {
            ip: file.get("ip").is_some_and(|ip| ip.get("limit").is_some()),
            tiers: file.contains_key("tiers"),
            actions: file.contains_key("actions"),
        }
    }
}

/// What is wrong with a file that `serve --log` wrote without `--log-all`.
pub fn only_refusals(file: &str) -> String {
    format!(
        "{file}: it holds only refusals, and says nothing of the requests that were admitted; \
         run serve with --log-all to record those too"
    )
}

/// Follows the policy that the run started with.
pub(super) struct Coverage<'a> {
    policy: &'a Policy,
    written: Written,
    met_ip_layer: bool,
    unmet_limits: Vec<&'static str>,
    unmet_actions: Vec<&'a str>,
    met_routes: Vec<bool>,
    /// By name: the accounts that made a request.
    met_accounts: Vec<bool>,
}

impl<'a> Coverage<'a> {
    pub(super) fn new(policy: &'a Policy, written: Written) -> Coverage<'a> {
        Coverage {
            policy,
            written,
            met_ip_layer: false,
            unmet_limits: policy.limits().iter().map(|limit| limit.name()).collect(),
            unmet_actions: policy
                .actions()
                .map(|(name, _)| name)
                .filter(|_| written.actions)
                .collect(),
            met_routes: vec![false; policy.routes().len()],
            met_accounts: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, played: &Played<'_>) {
        self.met_ip_layer |= played.client.is_some();
        if let Some(index) = played.request.route() {
            let own = match played.swaps {
                0 => Some(index),
                _ => (self.policy.routes().iter())
                    .position(|route| *route == played.policy.routes()[index]),
            };
            own.into_iter()
                .for_each(|index| self.met_routes[index] = true);
        }
        if played.outcomes.with_good_key() == 0 {
            return;
        }
        if !self.unmet_limits.is_empty() {
            for applying in played.request.limits(played.account.is_some()) {
                (self.unmet_limits).retain(|&name| name != applying.limit().name());
            }
        }
        if let Some(account) = played.account.map(Name::to_usize) {
            if account >= self.met_accounts.len() {
                self.met_accounts.resize(account + 1, false);
            }
            self.met_accounts[account] = true;
            if let Some(action) = played
                .request
                .action()
                .filter(|_| !self.unmet_actions.is_empty())
            {
                (self.unmet_actions).retain(|it| !it.eq_ignore_ascii_case(action.trim_ascii()));
            }
        }
    }

    /// How many accounts made a request that got past the IP layer.
    pub(super) fn accounts(&self) -> u64 {
        self.met_accounts.iter().filter(|&&met| met).count() as u64
    }

    pub(super) fn warnings(&self, timeline: &Sorted) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.written.ip && !self.met_ip_layer {
            warnings.push(
                "the IP limit met no request, since none has an address that is not exempt".into(),
            );
        }
        if self.written.tiers && self.accounts() == 0 {
            warnings.push("the tiers met no request, since none has an account".into());
        }
        let routes = self.policy.routes().iter().zip(&self.met_routes);
        let unmet = [
            (
                "limit",
                Vec::from_iter(self.unmet_limits.iter().map(|name| format!("\"{name}\""))),
            ),
            (
                "action",
                self.unmet_actions.iter().map(|name| quoted(name)).collect(),
            ),
            (
                "route",
                routes
                    .filter(|(_, met)| !**met)
                    .map(|(route, _)| format!("\"{}\"", shortened(&route.to_string(), 200)))
                    .collect(),
            ),
        ];
        for (noun, names) in unmet.into_iter().filter(|(_, names)| !names.is_empty()) {
            let plural = if names.len() == 1 { "" } else { "s" };
            warnings.push(format!(
                "the {noun}{plural} {} met no request",
                names.join(", ")
            ));
        }

        let has = |is: fn(Kind) -> bool| self.policy.limits().iter().find(|it| is(it.kind()));
        if let Some(limit) = has(|kind| matches!(kind, Kind::InFlight { .. }))
            && !timeline.has_durations()
        {
            warnings.push(format!(
                "no request has a duration, so none holds a place of the limit \"{}\"; a log gives \
                 it with $request_time in --log-format, or with --field duration=NAME",
                limit.name()
            ));
        }
        if let Some(file) = timeline.log_of_refusals() {
            warnings.push(only_refusals(file));
        }

        let (rows, names) = (timeline.accounts(), timeline.names());
        let met = |account: Name| self.met_accounts.get(account.to_usize()) == Some(&true);
        if !rows.is_empty()
            && !rows
                .iter()
                .any(|row| names.find(&row.account).is_some_and(met))
        {
            warnings.push(
                "the accounts file met no request; --key-from, --account-from or --field says where \
                 a request's key or account is"
                    .into(),
            );
        }
        let lacking = |plan: &&str| self.policy.plan(plan).is_none();
        let plans: Vec<&str> = rows
            .iter()
            .filter_map(|row| row.plan.as_deref())
            .filter(lacking)
            .collect();
        if let Some(first) = plans.first() {
            let accounts = counted(plans.len() as u64, "account");
            warnings.push(format!(
                "the accounts file puts {accounts} on a plan that the policy lacks, such as \
                 \"{first}\", which counts as no plan"
            ));
        }
        warnings
    }
}
