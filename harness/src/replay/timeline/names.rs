//! Each account and host name of the input, stored once.

use crate::text::{as_seen, is_unseen, masked, quoted, unseen_in};
use anyhow::{Result, ensure};
use std::net::{IpAddr, Ipv4Addr};
use string_interner::{DefaultStringInterner, DefaultSymbol, Symbol};

/// Stands for an account.
pub type Name = DefaultSymbol;

/// Host names get addresses in the multicast range, from which no request can come.
const FIRST_HOST: u32 = Ipv4Addr::new(224, 0, 0, 0).to_bits();
const MAX_HOSTS: usize = 1 << 28;

#[derive(Default)]
pub struct Names {
    texts: DefaultStringInterner,
    hosts: DefaultStringInterner,
    /// The accounts' names are really keys.
    pub(super) mask_accounts: bool,
}

impl Names {
    pub fn add(&mut self, text: &str) -> Name {
        self.texts.get_or_intern(text)
    }

    pub fn find(&self, text: &str) -> Option<Name> {
        self.texts.get(text)
    }

    pub fn text(&self, name: Name) -> &str {
        self.texts.resolve(name).unwrap_or_default()
    }

    pub(super) fn address_of_host(&mut self, host: &str) -> Result<IpAddr> {
        ensure!(
            self.hosts.len() < MAX_HOSTS,
            "there are more than {MAX_HOSTS} host names"
        );
        let index = self
            .hosts
            .get_or_intern(host.to_ascii_lowercase())
            .to_usize();
        Ok(Ipv4Addr::from_bits(FIRST_HOST + index as u32).into())
    }

    /// Says so if two accounts' names differ only in what nobody sees.
    pub(super) fn look_alikes(&self) -> Option<String> {
        let mut seen = std::collections::HashSet::new();
        let (name, text) = self.texts.iter().find(|(_, text)| {
            let is_odd = !text.is_ascii() && text.contains(is_unseen);
            is_odd && (self.find(&as_seen(text)).is_some() || !seen.insert(as_seen(text)))
        })?;
        Some(format!(
            "two accounts look like {}, but one has {} in its name",
            quoted(&as_seen(&self.account_label(name))),
            unseen_in(text)?
        ))
    }

    /// What to call an account in front of the user.
    pub fn account_label(&self, account: Name) -> String {
        match self.mask_accounts {
            true => masked(self.text(account)),
            false => self.text(account).into(),
        }
    }

    /// What to call a client: its host name, its address or its IPv6 prefix.
    pub fn client_label(&self, client: IpAddr, ipv6_prefix: u8) -> String {
        match client {
            IpAddr::V4(v4) => {
                let index = v4
                    .is_multicast()
                    .then(|| (v4.to_bits() - FIRST_HOST) as usize);
                let host = index.and_then(|index| self.hosts.resolve(Name::try_from_usize(index)?));
                host.map_or_else(|| v4.to_string(), String::from)
            }
            IpAddr::V6(v6) if v6.is_unspecified() && (32..128).contains(&ipv6_prefix) => {
                format!("::/{ipv6_prefix} (localhost)")
            }
            IpAddr::V6(v6) if ipv6_prefix < 128 => format!("{v6}/{ipv6_prefix}"),
            IpAddr::V6(v6) => v6.to_string(),
        }
    }
}
