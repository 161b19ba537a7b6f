//! Seeing what happened: the log, the clients refused most, and warnings.

mod figures;
mod log;
mod log_file;
mod overflow;
mod refusals;
mod secrets;
mod settlements;
mod term;

pub(super) use log::Log;
pub(super) use overflow::warn_of_overflow;
pub(super) use settlements::warn_of_unreadable_settlements;

pub(super) use term::Term;

use super::{Args, stderr::Throttle};
use anyhow::Result;
use figures::SharedFigures;
use http::HeaderName;
use refusals::Refusals;
use ringlimit::{Policy, http::Event};

/// Hears of every decision.
pub(super) struct Observer {
    pub(super) log: Option<Log>,
    pub(super) refusals: Refusals,
    pub(super) figures: SharedFigures,
    client_header: HeaderName,
    shadow: bool,
    shadowed: Throttle,
    untrusted: Throttle,
}

impl Observer {
    /// It lasts until the process ends.
    pub(super) fn new(args: &Args, policy: &Policy) -> Result<&'static Observer> {
        let log = args.log.as_ref().map(|path| Log::open(path, args));
        Ok(Box::leak(Box::new(Observer {
            log: log.transpose()?,
            refusals: Refusals::new(policy.ipv6_prefix())?,
            figures: SharedFigures::default(),
            client_header: args.client_header.clone(),
            shadow: args.shadow,
            shadowed: Throttle::default(),
            untrusted: Throttle::once_a_minute(),
        })))
    }

    /// `key` is what the layer has read as a key, unless that is an account's name.
    pub(super) fn decided(&'static self, event: &Event<'_>, key: Option<&str>) {
        self.figures.count(event);
        if let Some(log) = &self.log {
            log.request(event, key);
        }
        if event.has_untrusted_forwarding() {
            self.untrusted.warn(|| {
                let (peer, header) = (event.address(), &self.client_header);
                format!(
                    "{peer} sent {header}, which was ignored; if it is your proxy, name it in \
                     --trusted-proxy, or all its clients share one window"
                )
            });
        }
        let Some(refusal) = event.refusal() else {
            return;
        };
        if let Some(limit) = refusal.denied_by_name() {
            self.refusals.count(event.account(), event.client(), limit);
        }
        if self.shadow {
            self.shadowed.warn(|| {
                let account = event.account().map(|name| format!(", account {name:?}"));
                format!(
                    "shadow: would answer {} to {}{}: {}",
                    refusal.status().as_u16(),
                    event.address(),
                    account.unwrap_or_default(),
                    refusal.message()
                )
            });
        }
    }
}
