//! What is known of a request before any of it has been read.

use super::{
    config::{Config, Parameters, Resolver},
    open, params, peer,
};
use crate::{Policy, wire::params::Params};
use http::request::Parts;
use std::{net::IpAddr, time::Instant};

pub(super) struct Outline<'a> {
    pub(super) address: IpAddr,
    pub(super) is_from_trusted_proxy: bool,
    /// The one that routes go by.
    pub(super) path: &'a str,
    pub(super) ends_at_address: bool,
    /// The layer's setting under this policy.
    pub(super) parameters: Parameters,
    /// Whether reading it may mean waiting for its body.
    pub(super) may_search_body: bool,
    /// Only if a hook may ask how long the decision took.
    pub(super) began: Option<Instant>,
}

impl<'a> Outline<'a> {
    /// `None` if there is no peer address.
    #[inline]
    pub(super) fn of(
        config: &Config,
        policy: &Policy,
        head: &'a Parts,
        has_body: bool,
    ) -> Option<Outline<'a>> {
        let peer = match &config.peer {
            Some(peer) => peer(&head.extensions),
            None => peer::find(&head.extensions),
        }?;
        let client = config.proxies.client(peer, &head.headers);
        let (address, has_limits) = (client.address(policy), !policy.limits().is_empty());
        let (path, is_public) = path(config, policy, head);
        let ends_at_address = matches!(config.resolver, Resolver::Nobody) && !has_limits
            || open::is_preflight(head, has_body)
            || is_public;
        let parameters = match config.parameters {
            Parameters::AsNeeded if policy.routes().is_empty() => Parameters::All,
            parameters => parameters,
        };
        let wants_parameters = || match parameters {
            Parameters::All => true,
            Parameters::AsNeeded => {
                policy.needs().bodies || policy.reads_action_parameter() || lacks_key(config, head)
            }
            Parameters::Attributes => policy.needs().bodies,
            Parameters::None => false,
        };
        Some(Outline {
            address,
            is_from_trusted_proxy: config.proxies.trusts(peer),
            path,
            ends_at_address,
            parameters,
            may_search_body: has_body
                && !(ends_at_address || config.decide_only)
                && wants_parameters()
                && params::may_search(&head.headers),
            began: config.on_decision.as_ref().map(|_| Instant::now()),
        })
    }
}

/// The path that routes go by, and whether the request is under a public prefix. Inside axum's
/// `nest`, the URI has lost its beginning.
#[inline]
#[cfg_attr(not(feature = "axum"), allow(unused_variables))]
fn path<'a>(config: &Config, policy: &Policy, head: &'a Parts) -> (&'a str, bool) {
    let (path, is_public) = (head.uri.path(), |path| {
        open::is_public(&config.public, path)
    });
    #[cfg(feature = "axum")]
    if !(policy.routes().is_empty() && config.public.is_empty())
        && let Some(sent) = head.extensions.get::<axum::extract::OriginalUri>()
        && sent.path() != path
    {
        let routed = policy.path_to_route(head.method.as_str(), sent.path(), path);
        return (routed, is_public(sent.path()) || is_public(path));
    }
    (path, is_public(path))
}

/// Whether only a parameter can still give it a key.
fn lacks_key(config: &Config, head: &Parts) -> bool {
    let mut found = Params::default();
    let read = params::read_key(&head.headers, config.key_header.as_ref(), &mut found);
    config.key_parameter && read.is_ok() && found.key().is_none()
}
