//! Reads an HTTP request for the pipeline, and decides nothing.

use super::{
    Body, Call, Refusal,
    budget::Buffer,
    config::{Config, Parameters, Resolver},
    outline::Outline,
    params::{self, Format},
    usage,
};
use crate::{
    Caller, Policy, Request, Route,
    decide::{Identified, Incoming, Payer},
    policy::{Metering, Resolved, Routed},
    value::request::Attributes,
    wire::params::Params,
};
use bytes::Bytes;
use http::request::Parts;
use smol_str::SmolStr;
use std::net::IpAddr;

/// What has been found in a request so far.
pub(super) struct Found<'a> {
    pub(super) config: &'a Config,
    pub(super) policy: &'a Policy,
    pub(super) head: &'a Parts,
    pub(super) outline: Outline<'a>,
    pub(super) routed: Routed,
    params: Params<'a>,
    /// What the host's hook said, if there is one.
    action: Option<SmolStr>,
    cost: u64,
}

impl<'a> Found<'a> {
    #[inline]
    pub(super) fn call(&self) -> Call<'_> {
        Call {
            head: self.head,
            address: self.outline.address,
            is_from_trusted_proxy: self.outline.is_from_trusted_proxy,
            key: self.params.key(),
            action: match self.config.action {
                Some(_) => self.action.as_deref(),
                None => self.params.action(),
            },
        }
    }

    #[inline]
    pub(super) fn request(&self) -> Request<'_> {
        Request {
            address: Some(self.outline.address),
            action: self.call().action,
            cost: self.cost,
            method: self.head.method.as_str(),
            path: Some(self.outline.path),
            attributes: Attributes::Read(&self.params.attributes),
            amounts: &self.params.amounts,
        }
    }

    /// Whether its action is `account_status`, by its route or else by a parameter.
    #[inline]
    pub(super) fn asks_for_status(&self) -> bool {
        let is_status = |action: &str| action.eq_ignore_ascii_case("account_status");
        let by_route = self.route().and_then(Route::action_name).map(is_status);
        by_route.unwrap_or_else(|| {
            self.params.reads_action && self.call().action.is_some_and(is_status)
        })
    }

    #[inline]
    pub(super) fn route(&self) -> Option<&'a Route> {
        self.policy.routes().get(self.routed.index()?)
    }

    #[inline]
    fn metering(&self) -> Option<&'a Metering> {
        Some(self.route()?.metering()?)
    }

    /// Runs `read` on the request after the policy's routes.
    pub(super) fn with_resolved<T>(&self, read: impl FnOnce(Resolved<'_>) -> T) -> T {
        let request = self.request();
        read(self.policy.match_routed(&request, self.routed).of(&request))
    }

    #[inline]
    fn read_head(&mut self, needs_key: bool) -> Result<(), Refusal> {
        let Found { config, head, .. } = *self;
        let (route, metering, params) = (self.route(), self.metering(), &mut self.params);
        if needs_key {
            params::read_key(&head.headers, config.key_header.as_ref(), params)?;
        }
        let may_read_key = needs_key && config.key_parameter;
        (params.reads_key, params.reads_action) = match self.outline.parameters {
            Parameters::All => (may_read_key, true),
            Parameters::AsNeeded => (
                may_read_key && params.key().is_none(),
                self.policy.needs().action[usize::from(needs_key)]
                    && route.and_then(Route::action_name).is_none(),
            ),
            Parameters::Attributes | Parameters::None => (false, false),
        };
        params.attribute_sources = self.policy.attribute_sources();
        params.amount_sources = metering.map_or(&[], |it| &it.from);
        if params.has_sources() {
            params::read_attributes(&head.headers, params)?;
        }
        let reads_query = config.parameters != Parameters::None
            && (params.reads_action || params.reads_key || params.has_sources());
        if let Some(query) = head.uri.query().filter(|_| reads_query) {
            params.offer_query(query)?;
        }
        Ok(())
    }

    #[inline]
    fn ask_for_action(&mut self) {
        if let Some(hook) = &self.config.action {
            let mut call = self.call();
            call.action = self.params.action();
            self.action = hook(call).map(|action| action.trim_ascii().into());
        }
    }

    /// What the host's code gives replaces what the request brought.
    #[inline]
    fn ask_for_the_rest(&mut self) {
        let config = self.config;
        if let Some(cost) = &config.cost {
            self.cost = cost(self.call());
        }
        for (name, hook) in &config.attributes {
            let value = hook(self.call());
            self.params.attributes.retain(|(known, _)| known != name);
            (self.params.attributes).extend(value.map(|value| (name.clone(), value)));
        }
        for (name, hook) in &config.amounts {
            let amount = hook(self.call());
            self.params.amounts.retain(|(known, _)| known != name);
            (self.params.amounts).extend(amount.map(|amount| (&**name, amount)));
        }
    }

    /// Whether something that is in force for this request can be in its body.
    fn needs_body(&self, needs_key: bool) -> bool {
        let is_param = |name: &str| {
            (self.policy.attribute_source(name)).is_some_and(|source| source.is_param())
                && !self.route().is_some_and(|route| route.sets_attribute(name))
        };
        let is_metered = |it: &Metering| it.has_param() || usage::may_change_body(it, self.head);
        self.params.reads_action
            || self.params.reads_key
            || self.metering().is_some_and(is_metered)
            || self.with_resolved(|it| {
                (it.limits_for_action(needs_key)).any(|limit| limit.attributes().any(is_param))
            })
    }

    #[inline]
    fn resolve(&self) -> impl Future<Output = Caller> {
        self.config.resolve(self.call())
    }

    /// Whether the caller is sure to have an account.
    ///
    /// # Errors
    /// If it is sure to be refused.
    async fn vouch_for(&self, caller: &Caller) -> Result<bool, Refusal> {
        #[cfg(feature = "redis")]
        if let (Resolver::Store(store), Some(id)) = (&self.config.resolver, caller.key_id()) {
            // An outage is left to step 3, which knows the store's outage mode.
            return match store.is_known_key(id).await {
                Ok(false) => Err(Refusal::UNAUTHORIZED),
                known => Ok(known.is_ok()),
            };
        }
        caller.has_account().map_err(Refusal::of)
    }
}

pub(super) struct HttpRequest<'a, B> {
    pub(super) found: Found<'a>,
    body: &'a mut Body<B>,
    /// The resolver's answer, if it was asked before the body.
    early_caller: Option<Caller>,
    /// What the resolver said of an account that asks Redis for its status.
    #[cfg(feature = "redis")]
    pub(super) brought: Option<Box<crate::decide::Known>>,
    pub(super) was_read: bool,
    /// Whether it is settled if there is an account, and which.
    pub(super) was_identified: bool,
}

impl<'a, B: http_body::Body<Data = Bytes> + Unpin> HttpRequest<'a, B> {
    #[inline]
    pub(super) fn new(
        (config, policy): (&'a Config, &'a Policy),
        head: &'a Parts,
        body: &'a mut Body<B>,
        outline: Outline<'a>,
    ) -> Self {
        HttpRequest {
            was_identified: outline.ends_at_address,
            found: Found {
                config,
                policy,
                head,
                outline,
                routed: Routed::default(),
                params: Params::default(),
                action: None,
                cost: 1,
            },
            body,
            early_caller: None,
            #[cfg(feature = "redis")]
            brought: None,
            was_read: false,
        }
    }

    async fn search_body(&mut self, needs_key: bool) -> Result<(), Refusal> {
        let config = self.found.config;
        let mut has_good_key = false;
        let key_is_final = self.found.params.key().is_some() || !self.found.params.reads_key;
        if needs_key && config.key_before_body && key_is_final {
            let caller = self.early_caller.insert(self.found.resolve().await);
            has_good_key = self.found.vouch_for(caller).await?;
        }
        let Some(format) = Format::of(&self.found.head.headers)? else {
            return Ok(());
        };
        let buffer = Buffer::new(config.budget.clone(), config.max_buffered(), has_good_key);
        let body = self.body.buffer(buffer, config.max_body, config.timeout);
        let body = body.await.map_err(|refusal| config.with_size(refusal))?;
        params::read_body(&format, body, &mut self.found.params)?;
        if self.found.params.reads_action {
            self.found.ask_for_action();
        }
        Ok(())
    }
}

impl<B: http_body::Body<Data = Bytes> + Unpin> Incoming for HttpRequest<'_, B> {
    type Payer = Payer;
    type Error = Refusal;

    #[inline]
    fn address(&self) -> Option<&IpAddr> {
        Some(&self.found.outline.address)
    }

    #[inline]
    fn target(&self) -> (&str, Option<&str>) {
        (
            self.found.head.method.as_str(),
            Some(self.found.outline.path),
        )
    }

    #[inline]
    fn ends_at_address(&self) -> bool {
        self.found.outline.ends_at_address
    }

    fn is_at_hand(&self) -> bool {
        let config = self.found.config;
        !config.resolver.is_hosts()
            && !config.has_hooks()
            // Shadow mode names the account of a refused address, which merged steps do not.
            && !config.shadow
            && !self.found.outline.may_search_body
    }

    #[inline]
    async fn read(&mut self, routed: Routed) -> Result<(), Refusal> {
        let found = &mut self.found;
        found.routed = routed;
        let needs_key = !routed.is_public && !matches!(found.config.resolver, Resolver::Nobody);
        self.was_read = true;
        self.was_identified = !needs_key;
        if !needs_key && found.policy.limits().is_empty() {
            return Ok(());
        }
        found.read_head(needs_key)?;
        found.ask_for_action();
        if found.outline.may_search_body && !routed.is_ambiguous && found.needs_body(needs_key) {
            self.search_body(needs_key).await?;
        }
        Ok(())
    }

    #[inline]
    async fn identify(&mut self) -> Identified<Payer> {
        self.was_identified = true;
        let identified = match self.early_caller.take() {
            Some(caller) => caller.into_payer(),
            None => self.found.resolve().await.into_payer(),
        };
        #[cfg(feature = "redis")]
        if !self.found.config.windows.are_local()
            && let Ok(Some(Payer::Known(known))) = &identified
            && self.found.asks_for_status()
        {
            self.brought = Some(Box::new(known.clone()));
        }
        identified
    }

    #[inline]
    fn request(&mut self) -> Request<'_> {
        self.found.ask_for_the_rest();
        self.found.request()
    }
}
