//! The policy file, at start-up and in a reload, and whether it suits the flags.

use super::{Args, gateway::Family, metrics::Metrics, stderr, store::Store};
use crate::files;
use anyhow::{Context, Result, ensure};
use ringlimit::{Kind, Policy};
use sha2::{Digest, Sha256};
use std::{collections::BTreeSet, path::Path};

/// With the hash of its text.
pub(super) fn load(args: &Args) -> Result<(Policy, String)> {
    let (policy, hash) = match &args.policy {
        Some(path) => read(path, args)?,
        None => (Policy::default(), hash(&Policy::default().to_toml())),
    };
    warn_of_misfits(args, &policy);
    Ok((policy, hash))
}

pub(super) fn reload(args: &Args, store: &Store, metrics: &Metrics) {
    let Some(path) = args.policy.as_deref() else {
        if args.log.is_none() {
            stderr::warn("there is no --policy to read again");
        }
        return;
    };
    match swap(path, args, store) {
        Ok(hash) => {
            stderr::note(&format!("the policy in {} is in force", path.display()));
            warn_of_misfits(args, &store.policy());
            metrics.count_reload(Some(hash));
        }
        Err(error) => {
            stderr::warn(&format!("the old policy stays: {error:#}"));
            metrics.count_reload(None);
        }
    }
}

fn swap(path: &Path, args: &Args, store: &Store) -> Result<String> {
    let ((policy, hash), previous) = (read(path, args)?, store.policy());
    (store.set_policy(policy.clone())).with_context(|| files::source_name(path))?;
    warn_of_dormant(&Vec::from_iter(identities(&previous)), &policy);
    store.record_limits();
    Ok(hash)
}

fn identities(policy: &Policy) -> impl Iterator<Item = &str> {
    (0..policy.limits().len()).map(|at| policy.identity(at))
}

/// Names the limits, among those with these identities, whose usage `policy` does not count.
pub(super) fn warn_of_dormant(earlier: &[impl AsRef<str>], policy: &Policy) {
    for identity in earlier.iter().map(AsRef::as_ref) {
        if identities(policy).any(|in_force| in_force == identity) {
            continue;
        }
        let name = identity.split('/').next().unwrap_or_default();
        let change = match policy.limits().iter().any(|limit| limit.name() == name) {
            true => {
                "has another kind, period, time zone, `by`, `counts` or `ignore_case` than \
                 before, so its usage from before no longer counts"
            }
            false => "is no longer in the policy, so its usage no longer counts",
        };
        stderr::warn(&format!(
            "the limit {name:?} {change}; undo that, and what has not expired comes back"
        ));
    }
}

fn read(path: &Path, args: &Args) -> Result<(Policy, String)> {
    let (policy, text) = files::load_policy_and_text(Some(path))?;
    let name = || files::source_name(path);
    // A file that is being written is often empty, which would mean the built-in limits.
    let is_setting = |line: &str| !line.is_empty() && !line.starts_with('#');
    ensure!(
        text.lines().map(str::trim).any(is_setting),
        "{}: it is empty; for the built-in policy, write `strict = false`",
        name()
    );
    let supplied = match args.decide {
        Some(family) if family.describes_requests() => Ok(()),
        Some(_) if !args.headers_only => policy.check_supplied_without_bodies(),
        _ => policy.check_supplied(!args.headers_only),
    };
    supplied.with_context(name)?;
    if args.decide.is_some() {
        check_holds(&policy).with_context(name)?;
    }
    Ok((policy, hash(&text)))
}

fn check_holds(policy: &Policy) -> Result<()> {
    for limit in policy.limits() {
        ensure!(
            !matches!(limit.kind(), Kind::InFlight { max_hold: None }),
            "the limit {:?} needs a max_hold, such as max_hold = \"10m\": --decide cannot see a \
             request end, so a place whose ticket is never settled would be held for ever",
            limit.name()
        );
    }
    Ok(())
}

/// As `sha256sum` prints it.
fn hash(text: &str) -> String {
    String::from_iter(
        Sha256::digest(text)
            .iter()
            .map(|byte| format!("{byte:02x}")),
    )
}

fn reads_action(args: &Args, policy: &Policy) -> bool {
    args.parameters || policy.reads_action_parameter()
}

/// Under a policy with routes, that depends on the policy.
fn tell_parameters(args: &Args, policy: &Policy) {
    if args.headers_only || policy.routes().is_empty() {
        return;
    }
    let key = match (args.key_header.is_some(), args.parameters) {
        (true, _) => "not read",
        (false, true) => "read",
        (false, false) => "read only if no header holds a key",
    };
    let action = match (reads_action(args, policy), args.parameters) {
        (false, _) => "not read",
        (true, true) => "read",
        (true, false) => "read unless a route gives the action",
    };
    stderr::note(&format!(
        "the parameter key is {key}, and the parameter action is {action}"
    ));
}

/// Names what the policy limits, but this server cannot see.
fn warn_of_misfits(args: &Args, policy: &Policy) {
    if args.decide.is_some_and(Family::describes_requests) {
        return;
    }
    tell_parameters(args, policy);
    let warn = |names: &BTreeSet<&str>, message: &str| {
        if !names.is_empty() {
            let names = Vec::from_iter(names.iter().map(|name| format!("{name:?}")));
            stderr::warn(&message.replace("{}", &names.join(", ")));
        }
    };
    let of_limits = policy.limits().iter().flat_map(|it| it.action_names());
    let of_actions = policy.actions().map(|(name, _)| name);
    let mut unrouted = BTreeSet::from_iter(of_actions.chain(of_limits.map(String::as_str)));
    for action in policy.routes().iter().filter_map(|it| it.action_name()) {
        unrouted.remove(action);
    }
    if args.headers_only {
        let message = "--headers-only reads no action parameter, and no route sets the action {}, \
                       so its limits never apply";
        warn(&unrouted, message);
    } else if !reads_action(args, policy) {
        let message = "no route sets the action {}, so its built-in limit never applies; if your \
                       API has no such action, an empty [actions] table in the policy says so; \
                       otherwise give it a route, or pass --parameters";
        warn(&unrouted, message);
    } else if args.decide.is_some() {
        let message = "--decide sees no bodies, so the action {} is counted only where the query \
                       names it; give it a route";
        warn(&unrouted, message);
    }
    if args.decide.is_some() {
        let amounts = policy.limits().iter().filter_map(|limit| limit.amount());
        let message = "--decide sees no answers, so the amount {} stays as reserved unless your API \
                       settles its X-RateLimit-Ticket";
        warn(&amounts.collect(), message);
    }
    if args.decide.is_some() || args.headers_only {
        let metered = policy.routes().iter().filter(|route| route.is_metered());
        let message = "no request's body is read, so on the route {} amounts_from finds nothing \
                       there, and a stream's usage cannot be asked for";
        warn(&metered.map(|route| route.pattern()).collect(), message);
    }
}
