//! The rules of a decision, for one thread and with no thought for speed.

use super::{
    op::{Answer, Caller, Op, Request, Rules, Seen, Usage},
    window::{Wait, Window},
};
use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

const MAX_LIMIT: u32 = 10_000_000;
const MAX_SPEND: u64 = i64::MAX as u64;

#[derive(Clone, Debug, Default)]
struct Account {
    spend: u64,
    custom: Option<u32>,
    window: Window,
    actions: BTreeMap<String, Window>,
}

/// An address's width in bits, and as many of its leading bits as matter.
type Prefix = (u8, u128);

#[derive(Clone, Debug)]
pub struct Model {
    rules: Rules,
    /// The seconds for which a charge counts, outside strict mode.
    window: u64,
    reading: Duration,
    /// The latest reading so far: the limiter's time never goes back.
    now: Duration,
    addresses: BTreeMap<Prefix, Window>,
    /// One address of each prefix that has made a request.
    spellings: BTreeMap<Prefix, IpAddr>,
    accounts: BTreeMap<String, Account>,
}

fn unmapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) => match v6.segments() {
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] => {
                Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into()
            }
            _ => address,
        },
        IpAddr::V4(_) => address,
    }
}

fn prefix(address: IpAddr, length: u8) -> Prefix {
    let (width, bits): Prefix = match unmapped(address) {
        IpAddr::V4(v4) => (32, u32::from(v4).into()),
        IpAddr::V6(v6) => (128, v6.into()),
    };
    let dropped = width.saturating_sub(length);
    (width, bits.checked_shr(dropped.into()).unwrap_or(0))
}

fn action_name(spelling: &str) -> String {
    spelling.trim_ascii().to_ascii_lowercase()
}

impl Account {
    /// The earned tier, the limit and its source.
    fn terms(&self, rules: &Rules) -> (u64, u64, &'static str) {
        let reached = |&(minimum, _): &(u64, u32)| self.spend >= minimum;
        let tier = rules.tiers.iter().rposition(reached).unwrap();
        match self.custom {
            Some(limit) => (tier as u64, limit.into(), "custom"),
            None => (tier as u64, rules.tiers[tier].1.into(), "tier"),
        }
    }
}

impl Rules {
    fn action_limit(&self, name: &str) -> Option<u64> {
        let mut actions = self.actions.iter();
        let (_, limit) = actions.find(|(spelling, _)| action_name(spelling) == name)?;
        Some((*limit).into())
    }
}

fn report(layer: &str, usage: Usage, wait: Wait) -> Answer {
    let mut answer = Answer::bare(if wait == Wait::None { 200 } else { 429 });
    let mut send = |name, value: &dyn ToString| answer.headers.insert(name, value.to_string());
    send("X-RateLimit-Limit", &usage.limit);
    send("X-RateLimit-Remaining", &usage.remaining);
    send("X-RateLimit-Reset", &usage.reset);
    if wait != Wait::None {
        send("X-RateLimit-DeniedBy", &layer);
    }
    if let Wait::Seconds(seconds) = wait {
        send("Retry-After", &seconds);
    }
    answer
}

impl Model {
    pub fn new(rules: Rules, window: u64) -> Model {
        Model {
            rules,
            window,
            reading: Duration::ZERO,
            now: Duration::ZERO,
            addresses: BTreeMap::new(),
            spellings: BTreeMap::new(),
            accounts: BTreeMap::new(),
        }
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn apply(&mut self, op: &Op) -> Seen {
        match op {
            Op::Request(request) => {
                let ip = self.ip_step(request);
                return Seen::Answer(self.after_ip(request, ip));
            }
            Op::Advance(by) => self.set_clock(self.reading + *by),
            Op::StepBack(by) => self.set_clock(self.reading.saturating_sub(*by)),
            Op::Deliver(name, amount) => return self.spend(name, |sum| sum.checked_add(*amount)),
            Op::Refund(name, amount) => return self.spend(name, |sum| sum.checked_sub(*amount)),
            Op::SetSpend(name, total) => self.account(name).spend = *total,
            Op::Override(name, limit) => {
                let account = self.account(name);
                if *limit > Some(MAX_LIMIT) {
                    return Seen::Refused;
                }
                account.custom = *limit;
            }
            Op::ClearAccount(name) => {
                let account = self.account(name);
                account.window = Window::default();
                account.actions.clear();
            }
            Op::RemoveAccount(name) => {
                if self.accounts.remove(name).is_none() {
                    return Seen::Refused;
                }
            }
            Op::ClearAddress(address) => {
                self.addresses.remove(&self.client(*address));
            }
            Op::SwapPolicy(rules) => return self.swap(rules),
            Op::LookAtAddress(address) => return Seen::Usage(self.address_usage(*address)),
            Op::LookAtAccount(name) => return self.status(name),
            Op::LookAtAction(name, action) => {
                return Seen::Usage(self.action_usage(name, &action_name(action)));
            }
            Op::CountAddresses => return Seen::Total(self.counting_addresses() as u64),
        }
        Seen::Done
    }

    /// Step 1, which is one indivisible act.
    pub fn ip_step(&mut self, request: &Request) -> Answer {
        let Some(address) = request.address.filter(|&address| !self.exempts(address)) else {
            return Answer::bare(200);
        };
        let (now, span, limit) = (self.now, self.span(), self.rules.ip_limit.into());
        self.spellings.insert(self.client(address), address);
        let window = self.addresses.entry(self.client(address)).or_default();
        let wait = window.wait(now, limit, 1);
        if wait == Wait::None {
            window.charge(now, span, 1);
        }
        report("ip", window.usage(now, limit, self.window), wait)
    }

    /// Steps 2 and 3, given the answer of step 1.
    pub fn after_ip(&mut self, request: &Request, ip: Answer) -> Answer {
        match &request.caller {
            _ if ip.status != 200 => ip,
            Caller::Anonymous => ip,
            Caller::UnknownKey | Caller::Removed(_) => Answer::bare(401),
            Caller::Account(name) => self.account_step(name, request),
        }
    }

    /// Only an address with no window that counts may evict another, and only at the ceiling.
    pub fn may_evict(&self, request: &Request, ceiling: usize) -> bool {
        let usage = request.address.and_then(|at| self.address_usage(at));
        usage.is_some_and(|usage| usage.used == 0) && self.counting_addresses() >= ceiling
    }

    /// One address for each window that counts.
    pub fn counting_clients(&self) -> Vec<IpAddr> {
        let counting = (self.addresses.iter()).filter(|(_, window)| window.used(self.now) > 0);
        counting.map(|(prefix, _)| self.spellings[prefix]).collect()
    }

    fn account_step(&mut self, name: &str, request: &Request) -> Answer {
        let (now, span, cost) = (self.now, self.span(), request.cost.max(1));
        let account = self.accounts.entry(name.into()).or_default();
        let (tier, limit, source) = account.terms(&self.rules);

        let mut layers = vec![("api_requests_per_minute", limit, &mut account.window)];
        if let Some(action) = request.action.as_deref().map(action_name)
            && let Some(limit) = self.rules.action_limit(&action)
        {
            layers.push(("action", limit, account.actions.entry(action).or_default()));
        }
        // Of equal waits the last is the greatest, and that is the action's.
        let waits = (layers.iter()).map(|(_, limit, window)| window.wait(now, *limit, cost));
        let (wait, mut reported) = waits.zip(0..).max().unwrap();
        if wait == Wait::None {
            reported = 0;
            for (_, _, window) in &mut layers {
                window.charge(now, span, cost);
            }
        }

        let (layer, limit, window) = &layers[reported];
        let mut answer = report(layer, window.usage(now, *limit, self.window), wait);
        answer.headers.extend([
            ("X-RateLimit-Tier", tier.to_string()),
            ("X-RateLimit-Source", source.to_string()),
        ]);
        answer
    }

    fn set_clock(&mut self, reading: Duration) {
        self.reading = reading;
        self.now = self.now.max(reading);
    }

    fn swap(&mut self, rules: &Rules) -> Seen {
        if (rules.strict, rules.ipv6_prefix) != (self.rules.strict, self.rules.ipv6_prefix) {
            return Seen::Refused;
        }
        self.rules = rules.clone();
        for account in self.accounts.values_mut() {
            (account.actions).retain(|name, _| rules.action_limit(name).is_some());
        }
        Seen::Done
    }

    fn spend(&mut self, name: &str, change: impl Fn(u64) -> Option<u64>) -> Seen {
        let account = self.account(name);
        match change(account.spend).filter(|&total| total <= MAX_SPEND) {
            Some(total) => {
                account.spend = total;
                Seen::Total(total)
            }
            None => Seen::Refused,
        }
    }

    fn status(&mut self, name: &str) -> Seen {
        let limited = self.rules.actions.clone().into_iter();
        let actions = limited
            .map(|(spelling, _)| action_name(&spelling))
            .filter_map(|action| Some((action.clone(), self.action_usage(name, &action)?)))
            .collect();
        let account = self.accounts.entry(name.into()).or_default();
        let (tier, limit, source) = account.terms(&self.rules);
        Seen::Account {
            spend: account.spend,
            tier,
            source,
            usage: account.window.usage(self.now, limit, self.window),
            actions,
        }
    }

    fn action_usage(&mut self, name: &str, action: &str) -> Option<Usage> {
        let account = self.accounts.entry(name.into()).or_default();
        let limit = self.rules.action_limit(action)?;
        let window = account.actions.entry(action.into()).or_default();
        Some(window.usage(self.now, limit, self.window))
    }

    fn address_usage(&self, address: IpAddr) -> Option<Usage> {
        let empty = Window::default();
        let window = self.addresses.get(&self.client(address)).unwrap_or(&empty);
        (!self.exempts(address))
            .then(|| window.usage(self.now, self.rules.ip_limit.into(), self.window))
    }

    fn counting_addresses(&self) -> usize {
        let windows = self.addresses.values();
        windows.filter(|window| window.used(self.now) > 0).count()
    }

    fn account(&mut self, name: &str) -> &mut Account {
        self.accounts.entry(name.into()).or_default()
    }

    fn span(&self) -> u64 {
        self.window + u64::from(self.rules.strict)
    }

    fn client(&self, address: IpAddr) -> Prefix {
        match unmapped(address) {
            IpAddr::V4(_) => prefix(address, 32),
            IpAddr::V6(_) => prefix(address, self.rules.ipv6_prefix),
        }
    }

    fn exempts(&self, address: IpAddr) -> bool {
        let mut ranges = self.rules.exempt.iter();
        ranges.any(|&(range, length)| prefix(range, length) == prefix(address, length))
    }
}
