//! `ringlimit serve` as a child process, on ports of the system's choosing.

use super::{Reply, Request, get, wait_until};
use serde_json::Value;
use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Arc,
};
use tempfile::TempDir;

pub const TOKEN: &str = "test-admin-token";

pub fn command(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringlimit"));
    command.arg(subcommand).env("RINGLIMIT_ADMIN_TOKEN", TOKEN);
    if subcommand == "serve" {
        command.args(["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]);
    }
    command
}

pub struct Server {
    pub at: SocketAddr,
    pub admin: SocketAddr,
    pub child: Child,
    pub home: Arc<TempDir>,
}

impl Server {
    pub fn start(flags: &[&str]) -> Server {
        Server::with_policy("strict = false", flags)
    }

    pub fn with_policy(policy: &str, flags: &[&str]) -> Server {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("policy.toml"), policy).unwrap();
        Server::at_home(home.into(), flags)
    }

    /// Another process in the same folder.
    #[cfg(unix)]
    pub fn successor(&self, flags: &[&str]) -> Server {
        Server::at_home(self.home.clone(), flags)
    }

    fn at_home(home: Arc<TempDir>, flags: &[&str]) -> Server {
        let mut serve = command("serve");
        Server::spawn(serve.args(["--policy", "policy.toml"]).args(flags), home)
    }

    pub fn spawn(serve: &mut Command, home: Arc<TempDir>) -> Server {
        serve.stderr(File::create(home.path().join("log")).unwrap());
        Server::spawn_with_its_stderr(serve, home)
    }

    pub fn spawn_with_its_stderr(serve: &mut Command, home: Arc<TempDir>) -> Server {
        let log = home.path().join("log");
        let serve = serve.current_dir(home.path()).stdout(Stdio::piped());
        let mut child = serve.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let address = |line: String| line.split_once("http://")?.1.parse().ok();
        let addresses = Vec::from_iter(lines.take(2).map_while(|line| address(line.ok()?)));
        let [at, admin] = addresses[..] else {
            let _ = (child.kill(), child.wait());
            panic!("serve did not start: {}", fs::read_to_string(log).unwrap());
        };
        Server {
            at,
            admin,
            child,
            home,
        }
    }

    /// Gives the account `acme` the key `k1`.
    pub fn with_key(self) -> Server {
        let added = self.manage("POST", "/accounts/acme/keys", r#"{"key": "k1"}"#);
        assert_eq!(added.status, 201, "{added:?}");
        self
    }

    /// Stores the account `acme`, on a server that reads no stored keys.
    pub fn with_account(self) -> Server {
        let added = self.manage("PUT", "/accounts/acme/plan", r#"{"plan": null}"#);
        assert_eq!(added.status, 200, "{added:?}");
        self
    }

    pub fn manage(&self, method: &str, path: &str, body: &str) -> Reply {
        (Request::new(method, path).key(TOKEN).body(body)).to(self.admin)
    }

    pub fn status_of(&self, account: &str) -> Value {
        (self.manage("GET", &format!("/accounts/{account}"), "")).json()
    }

    #[track_caller]
    pub fn metric(&self, series: &str) -> u64 {
        let text = get("/metrics").to(self.admin).text;
        let prefix = format!("ringlimit_{series} ");
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        value.expect(&text).parse().unwrap()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.file("log")).unwrap()
    }

    /// Warnings are written a moment after the request that caused them.
    #[track_caller]
    pub fn wait_for_warning(&self, text: &str) {
        wait_until(&format!("{text:?} is logged"), || self.log().contains(text));
    }

    /// The most memory that it has held, in MB.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib = line.unwrap().trim().trim_end_matches(" kB");
        kib.parse::<usize>().unwrap() * 1024 / 1_000_000
    }

    /// Writes the policy file, sends SIGHUP, and waits until it has been taken or refused.
    #[cfg(unix)]
    pub fn reload(&self, policy: &str) {
        let tries =
            || self.metric("policy_reloads_total") + self.metric("policy_reload_failures_total");
        let before = tries();
        fs::write(self.file("policy.toml"), policy).unwrap();
        self.signal("HUP");
        wait_until("the policy is read", || tries() > before);
    }

    /// SIGTERM, and a clean exit.
    #[cfg(unix)]
    pub fn stop(&mut self) {
        self.signal("TERM");
        wait_until("it has stopped", || {
            self.child.try_wait().unwrap().is_some()
        });
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
    }

    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
