//! Each account and host name of the input, stored once.

use crate::text::{as_seen, masked, oddity_in, quoted};
use anyhow::{Result, ensure};
use std::{
    collections::HashSet,
    net::{IpAddr, Ipv4Addr},
};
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

    /// Says so if two accounts' names look alike, or if one could be in no store.
    pub(super) fn oddities(&self) -> impl Iterator<Item = String> {
        let mut seen = HashSet::new();
        let twins = self.texts.iter().find_map(|(name, text)| {
            let plain = as_seen(text);
            let plain = plain.strip_suffix('.').unwrap_or(&plain);
            let has_a_twin =
                plain != text && (self.find(plain).is_some() || !seen.insert(plain.to_owned()));
            has_a_twin.then(|| {
                let shown = quoted(&as_seen(&self.account_label(name)));
                let oddity = oddity_in(text).unwrap_or("a point at its end".into());
                format!("two accounts look like {shown}, but one has {oddity}")
            })
        });
        let with_control = self
            .texts
            .iter()
            .find(|(_, text)| text.contains(char::is_control));
        let with_control = with_control.map(|(name, _)| {
            let shown = quoted(&self.account_label(name));
            format!("the account {shown} holds a control character, which no store takes")
        });
        twins.into_iter().chain(with_control)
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
