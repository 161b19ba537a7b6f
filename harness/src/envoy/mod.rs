//! What a call to Envoy's rate limit service means: a request to decide, or a report.

pub mod messages;

use crate::{
    record::{Caller, MAX_COST, Request},
    text::quoted,
};
use anyhow::{Context, Result, bail, ensure};
use messages::{Descriptor, RateLimitRequest};
use std::{
    borrow::Cow,
    net::{IpAddr, SocketAddr},
};

/// The most entries in all of a call's descriptors.
const MAX_ENTRIES: usize = 256;

pub type Text<'a> = Cow<'a, str>;

/// The entries of all of a call's descriptors.
#[derive(Debug, Default)]
pub struct Call<'a> {
    pub request: Request<Text<'a>>,
    pub plan: Option<Text<'a>>,
    /// With a ticket, the call reports the true amounts of an earlier request.
    pub ticket: Option<Text<'a>>,
}

impl<'a> Call<'a> {
    /// `is_counted_by` tells whether a limit is by an attribute. Any other may have two values,
    /// as `generic_key` has in many configurations.
    pub fn read(
        message: &'a RateLimitRequest,
        is_counted_by: impl Fn(&str) -> bool,
    ) -> Result<Call<'a>> {
        let descriptors = &message.descriptors;
        ensure!(!descriptors.is_empty(), "descriptors is empty");
        let entries = descriptors.iter().map(|it| it.entries.len().max(1));
        ensure!(
            entries.sum::<usize>() <= MAX_ENTRIES,
            "descriptors has more than {MAX_ENTRIES} entries"
        );
        let (mut call, mut cost) = (Call::default(), None);
        let (mut address, mut account) = (None, None);
        for descriptor in descriptors {
            let hits = hits_of(descriptor, message)?;
            let mut is_amount = false;
            for entry in &descriptor.entries {
                let (key, value) = (text(&entry.key), text(&entry.value));
                let single = match &*key {
                    "" => bail!("an entry's key is empty"),
                    "remote_address" => &mut address,
                    "account" => &mut account,
                    "plan" => &mut call.plan,
                    "ticket" => &mut call.ticket,
                    "action" => &mut call.request.action,
                    "method" => &mut call.request.details.method,
                    "path" => &mut call.request.details.path,
                    "amount" => {
                        is_amount = true;
                        call.add_amount(value, hits)?;
                        continue;
                    }
                    _ => {
                        call.add_attribute(key, value, &is_counted_by)?;
                        continue;
                    }
                };
                match single {
                    _ if value.is_empty() => {}
                    Some(first) if *first != value => bail!(two_values(&key)),
                    _ => *single = Some(value),
                }
            }
            if !is_amount {
                cost = cost.max(Some(hits));
            }
        }
        call.request.cost = cost.unwrap_or(message.hits_addend.into()).max(1);
        call.request.ip = address.as_deref().map(parse_address).transpose()?;
        call.request.caller = account.map_or(Caller::Anonymous, Caller::Account);
        Ok(call)
    }

    /// Of two figures for one amount, as from a header and a trailer, the larger counts.
    fn add_amount(&mut self, name: Text<'a>, hits: u64) -> Result<()> {
        ensure!(!name.is_empty(), "the entry amount names no amount");
        let amounts = &mut self.request.details.amounts;
        match amounts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, amount)) => *amount = hits.max(*amount),
            None => amounts.push((name, hits)),
        }
        Ok(())
    }

    fn add_attribute(
        &mut self,
        name: Text<'a>,
        value: Text<'a>,
        is_counted_by: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let attributes = &mut self.request.details.attributes;
        match attributes.iter().find(|(known, _)| *known == name) {
            _ if value.trim_ascii().is_empty() => {}
            None => attributes.push((name, value)),
            Some((_, first)) => {
                ensure!(*first == value || !is_counted_by(&name), two_values(&name))
            }
        }
        Ok(())
    }
}

/// A descriptor's own figure comes before its request's, in which 0 means 1.
fn hits_of(descriptor: &Descriptor, message: &RateLimitRequest) -> Result<u64> {
    ensure!(
        !descriptor.entries.is_empty(),
        "a descriptor has no entries"
    );
    // Envoy sends such a refund for refused requests too, so each refusal would make room.
    ensure!(
        !descriptor.is_negative_hits,
        "is_negative_hits is not supported; report the true amount with the request's ticket"
    );
    let hits = (descriptor.hits_addend).unwrap_or(message.hits_addend.max(1).into());
    Ok(hits.min(MAX_COST))
}

fn text(bytes: &[u8]) -> Text<'_> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}

fn two_values(key: &str) -> String {
    format!("the entry {} has two different values", quoted(key))
}

fn parse_address(text: &str) -> Result<IpAddr> {
    let with_port = || text.parse().ok().map(|it: SocketAddr| it.ip());
    (text.parse().ok().or_else(with_port)).with_context(|| {
        format!(
            "remote_address is {}, which is not an address",
            quoted(text)
        )
    })
}
