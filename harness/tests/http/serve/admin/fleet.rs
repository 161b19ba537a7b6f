//! Servers in one mode of storing, counting and finding accounts, behind the calls that all modes have.

use crate::{
    redis::{node, servers::Redis},
    serve::identity::Keys,
    support::{Reply, Request, Server, get, post},
};
use serde_json::{Value, json};
use std::{
    thread,
    time::{Duration, Instant, SystemTime},
};

/// Limits of 100 and more are the ones that `local-first` decides by itself. No test outlasts an hour.
const POLICY: &str = r#"
tiers = [{ min_spend = 0, rpm = 1000 }, { min_spend = 10, rpm = 2000 }]
ip = { limit = 100000, blocked = ["198.51.100.0/24"], exempt = ["192.0.2.9"] }
routes = [{ path = "/login", action = "login", public = true }, { path = "/status", action = "account_status" }]
plans.pro = { rpm = 3000, limits = { daily = 300 } }
plans.max = { rpm = 4000, limits = { daily = 400 } }
limits = [
    { name = "daily", limit = 200, per = "1d", by = ["account"], headers = true },
    { name = "monthly", limit = 5000, resets = "billing", by = ["account"], headers = true },
    { name = "smooth", limit = 100, per = "365d", burst = 500, by = ["account"] },
    { name = "streams", limit = 100, in_flight = true, max_hold = "1m", by = ["account"], actions = ["stream"] },
    { name = "trial", limit = 100, per = "1h", by = ["account"], shadow = true },
    { name = "logins", limit = 2, per = "1h", by = ["address"], actions = ["login"] },
]
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeysIn {
    Store,
    Service,
    Gateway,
    /// A program that has checked the key, and asks by `POST /decide`.
    Asker,
}

/// Each job has an account of its own, named as its key is.
pub struct Fleet<'a> {
    pub keys_in: KeysIn,
    service: Keys,
    redis: Option<&'a Redis>,
    flags: Vec<String>,
    /// Clients use the first, and support the last.
    nodes: Vec<Server>,
}

impl<'a> Fleet<'a> {
    pub fn start(keys_in: KeysIn, redis: Option<(&'a Redis, &str)>) -> Fleet<'a> {
        let service = Keys::start(&[]);
        let mut flags = match keys_in {
            KeysIn::Store => String::new(),
            KeysIn::Service => format!("--auth-cache 0 --auth-url {}", service.url()),
            KeysIn::Gateway => "--account-header X-User".into(),
            KeysIn::Asker => "--decide api".into(),
        };
        flags += " --trusted-proxy 127.0.0.1";
        if let Some((_, counting)) = redis {
            flags += &format!(" --counting {counting} --redis-prefix {keys_in:?}-{counting}");
        }
        let mut fleet = Fleet {
            keys_in,
            service,
            redis: redis.map(|(redis, _)| redis),
            flags: flags.split_whitespace().map(String::from).collect(),
            nodes: Vec::new(),
        };
        fleet.restart();
        fleet
    }

    pub fn restart(&mut self) {
        let flags = Vec::from_iter(self.flags.iter().map(String::as_str));
        self.nodes.iter_mut().for_each(Server::stop);
        self.nodes = match (self.redis, self.nodes.first()) {
            (Some(redis), _) => [(); 2].map(|()| node(redis, POLICY, &flags)).into(),
            (None, Some(old)) => vec![old.successor(&flags)],
            (None, None) => vec![Server::with_policy(POLICY, &flags)],
        };
    }

    pub fn manage(&self, route: &str, body: impl ToString) -> Reply {
        let (method, path) = route.split_once(' ').unwrap();
        (self.nodes.last().unwrap()).manage(method, path, &body.to_string())
    }

    #[track_caller]
    pub fn write(&self, route: &str, body: Value) {
        let reply = self.manage(route, body);
        assert!(matches!(reply.status, 200 | 201 | 204), "{reply:?}");
    }

    pub fn sign_up(&self, account: &str) {
        match self.keys_in {
            KeysIn::Store => self.write(
                &format!("POST /accounts/{account}/keys"),
                json!({"key": account}),
            ),
            _ => self.give(account, json!({})),
        }
    }

    pub fn give(&self, account: &str, mut terms: Value) {
        terms["account"] = account.into();
        self.service.set(account, 200, &terms.to_string());
    }

    pub fn gives_terms(&self) -> bool {
        matches!(self.keys_in, KeysIn::Service | KeysIn::Asker)
    }

    pub fn ask(&self, account: &str) -> Reply {
        self.ask_at("/", account)
    }

    pub fn ask_at(&self, path: &str, account: &str) -> Reply {
        match self.keys_in {
            KeysIn::Store | KeysIn::Service => self.send(get(path).key(account)),
            KeysIn::Gateway => self.send(get(path).header("X-User", account)),
            KeysIn::Asker => self.decide(
                get("/key")
                    .header("X-API-Key", account)
                    .to(self.service.host.at)
                    .json(),
            ),
        }
    }

    fn send(&self, request: Request) -> Reply {
        request.to(self.nodes[0].at)
    }

    /// What the asker would answer its own client.
    fn decide(&self, question: Value) -> Reply {
        let answer = self
            .send(post("/decide", "application/json", question.to_string()))
            .json();
        let headers = answer["headers"]
            .as_object()
            .unwrap_or_else(|| panic!("{answer}"))
            .iter();
        Reply {
            status: answer["status"].as_u64().unwrap() as u16,
            headers: headers
                .map(|(name, it)| (name.clone(), it.as_str().unwrap().into()))
                .collect(),
            text: String::new(),
        }
    }

    pub fn shown(&self, account: &str) -> Value {
        self.manage(&format!("GET /accounts/{account}"), "").json()
    }

    /// One node is right at once. A fleet is given far more than its second, for a busy machine.
    #[track_caller]
    pub fn expect(&self, right: Value, look: impl Fn() -> Value) {
        let patience = Duration::from_secs(if self.redis.is_some() { 10 } else { 0 });
        let (start, mut seen) = (Instant::now(), look());
        while seen != right && start.elapsed() < patience {
            thread::sleep(Duration::from_millis(200));
            seen = look();
        }
        assert_eq!(seen, right, "{:?} {:?}", self.keys_in, self.flags);
    }

    /// The requests a minute and the daily limit are these, both for a request and for support.
    #[track_caller]
    pub fn expect_limits(&self, account: &str, rpm: u64, daily: u64) {
        self.expect(json!([rpm, daily]), || {
            let reply = self.ask(account);
            let names = ["X-RateLimit-Limit", "X-RateLimit-Limit-daily"];
            json!(names.map(|name| reply.header(name).map(|it| it.parse::<u64>().unwrap())))
        });
        self.expect(json!([rpm, daily]), || {
            let shown = self.shown(account);
            json!([
                shown["requests_per_minute"],
                window(&shown, "daily")["limit"]
            ])
        });
    }

    /// The day of the month on which the monthly quota resets, for a request and for support.
    #[track_caller]
    pub fn expect_billing_day(&self, account: &str, day: i8) {
        let day_after = |seconds: Option<u64>| {
            let time = SystemTime::now() + Duration::from_secs(seconds? + 3600);
            let time = jiff::Timestamp::try_from(time).ok()?;
            Some(jiff::tz::Offset::UTC.to_datetime(time).day())
        };
        self.expect(json!(day), || {
            let reply = self.ask(account);
            json!(day_after(
                reply
                    .header("X-RateLimit-Reset-monthly")
                    .map(|it| it.parse().unwrap())
            ))
        });
        self.expect(json!(day), || {
            json!(day_after(
                window(&self.shown(account), "monthly")["reset"].as_u64()
            ))
        });
    }

    #[track_caller]
    pub fn expect_used(&self, account: &str, used: u64) {
        self.expect(json!([used, used, used, 0]), || {
            let shown = self.shown(account);
            json!(
                ["daily", "monthly", "smooth", "streams"]
                    .map(|name| window(&shown, name)["used"].clone())
            )
        });
    }

    pub fn log_in_from(&self, address: &str) -> u16 {
        match self.keys_in {
            KeysIn::Asker => self.decide(json!({"ip": address, "path": "/login"})).status,
            _ => {
                self.send(get("/login").header("X-Forwarded-For", address))
                    .status
            }
        }
    }
}

pub fn window<'a>(shown: &'a Value, name: &str) -> &'a Value {
    let mut windows = shown["windows"].as_array().into_iter().flatten();
    windows
        .find(|it| it["name"] == name)
        .unwrap_or(&Value::Null)
}
