//! The tower layers that the flags ask for: one for keys, and perhaps one for accounts that a
//! trusted proxy names.

use super::{
    Args,
    connection::Memory,
    given::{Givens, MAX_ACCOUNT_BYTES},
    key_service::KeyService,
    report::Observer,
    store::Store,
    tickets::Desk,
};
use anyhow::Result;
use http::HeaderName;
use ringlimit::{Caller, http::RateLimitLayer};

#[derive(Clone)]
pub(super) struct Layers {
    pub(super) by_key: RateLimitLayer,
    /// For requests with this header from a trusted proxy.
    pub(super) by_name: Option<(HeaderName, RateLimitLayer)>,
    pub(super) key_service: Option<&'static KeyService>,
    pub(super) givens: &'static Givens,
    pub(super) desk: Desk,
}

impl Layers {
    pub(super) fn new(
        args: &Args,
        store: &Store,
        memory: &'static Memory,
        observer: &'static Observer,
    ) -> Result<Layers> {
        let desk = Desk::new(args, store, observer)?;
        let layers = 1 + usize::from(args.account_header.is_some());
        // A stranger's large body gets room only in the first half.
        let max_buffered = (body_share(args) / layers).max(args.max_body.saturating_mul(2));
        let configure = |layer, key_header: Option<&HeaderName>| {
            let layer = (args.public.iter())
                .fold(layer, RateLimitLayer::public)
                .trusted_proxies(args.trusted_proxy.iter().copied())
                .client_header(args.client_header.clone())
                .shadow(args.shadow)
                .max_body(args.max_body)
                .max_buffered(max_buffered)
                .key_before_body(true)
                .decide_only(args.decide.is_some())
                .timeout(args.timeout);
            let layer = match args.parameters || args.headers_only {
                true => layer.parameters(args.parameters),
                false => layer.parameters_as_needed(),
            };
            let layer = match &observer.log {
                Some(log) => layer.on_settlement(|id, amounts| log.settlement(id, amounts)),
                None => layer,
            };
            let layer = match args.gives_tickets() {
                true => layer.tickets(desk.tickets.clone()),
                false => layer,
            };
            match key_header {
                Some(name) => layer.key_header(name.clone()).key_parameter(false),
                None => layer,
            }
        };
        let givens = Givens::start(store.clone(), observer.log.as_ref());
        let key_service =
            (args.auth_url.as_ref()).map(|url| KeyService::new(url, args, givens, memory));
        let key_service = key_service.transpose()?;
        let by_key = match key_service {
            Some(service) => RateLimitLayer::new_async(store.windows(), |call| {
                service.resolve(call.key(), call.address())
            }),
            None => store.layer(),
        };
        let by_key = by_key.on_decision(|event| observer.decided(event, event.key()));
        // The layer reads the account's name where it would read a key.
        let by_name = args.account_header.as_ref().map(|name| {
            let layer = RateLimitLayer::new(store.windows(), |call| {
                call.key()
                    .filter(|name| name.len() <= MAX_ACCOUNT_BYTES)
                    .map(Caller::named)
            });
            let layer = layer.on_decision(|event| observer.decided(event, None));
            (name.clone(), configure(layer, Some(name)))
        });
        Ok(Layers {
            by_key: configure(by_key, args.key_header.as_ref()),
            by_name,
            key_service,
            givens,
            desk,
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &RateLimitLayer> {
        std::iter::once(&self.by_key).chain(self.by_name.iter().map(|(_, layer)| layer))
    }
}

/// The part of `--max-memory` for bodies that are searched for parameters.
pub(super) fn body_share(args: &Args) -> usize {
    (args.max_memory << 20) / 6
}
