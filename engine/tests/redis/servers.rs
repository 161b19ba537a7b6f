//! Real Redis servers on loopback, stopped on drop. The harness's tests and the benchmark include
//! this file too. It needs `redis-server` and `redis-cli`, version 7 or later, on the path.
#![allow(dead_code, reason = "each includer uses a part")]

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    net::TcpListener,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

/// Polls until `done`, and fails the test after a minute.
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed().as_secs() < 60, "waited in vain: {what}");
        sleep(Duration::from_millis(20));
    }
}

/// Below the range of outgoing connections, so that it stays free while its server is stopped.
pub fn free_port() -> u16 {
    let ports =
        std::iter::repeat_with(|| 12_000 + (RandomState::new().hash_one(0) % 20_000) as u16);
    let mut ports = ports.take(1000);
    let free = ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok());
    free.expect("no free port")
}

/// One process, with a folder of its own.
pub struct Server {
    pub port: u16,
    settings: Vec<String>,
    process: Option<Child>,
    folder: tempfile::TempDir,
}

impl Server {
    fn new(settings: &[&str]) -> Server {
        let mut server = Server {
            port: free_port(),
            settings: settings.iter().map(|&word| word.into()).collect(),
            process: None,
            folder: tempfile::tempdir().unwrap(),
        };
        server.start();
        server
    }

    fn in_cluster() -> (Server, String) {
        let bus = free_port().to_string();
        let mut settings = vec!["--cluster-enabled", "yes", "--cluster-port", &bus];
        settings.extend(["--repl-diskless-sync-delay", "0"]);
        (Server::new(&settings), bus)
    }

    /// Starts it again after [`stop`](Self::stop), on the same port and folder.
    pub fn start(&mut self) {
        assert!(self.process.is_none(), "it is running");
        let log = self.folder.path().join("log");
        let process = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--save", "", "--port"])
            .arg(self.port.to_string())
            .args(&self.settings)
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(fs::File::create(&log).unwrap())
            .spawn();
        let process = self.process.insert(process.expect("needs redis-server"));
        // Its own log, because whatever answers on the port could be another's server.
        wait_until("redis-server starts", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "it ended:\n{log}");
            log.contains("Ready to accept connections")
        });
    }

    /// Kills it, as a crash would.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub fn signal(&self, name: &str) {
        let id = self.process.as_ref().expect("it is stopped").id();
        let kill = format!("kill -{name} {id}");
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success());
    }

    /// What `redis-cli` prints for a command.
    pub fn cli(&self, words: &[&str]) -> String {
        let output = Command::new("redis-cli")
            .args(["-h", "127.0.0.1", "-p", &self.port.to_string()])
            .args(words)
            .output();
        let printed =
            String::from_utf8_lossy(&output.expect("needs redis-cli").stdout).into_owned();
        printed.trim_end().to_owned()
    }

    /// Runs a file of commands, each on the node that holds its key.
    pub fn run_commands(&self, file: &std::path::Path) {
        let output = Command::new("redis-cli")
            .args(["-c", "-h", "127.0.0.1", "-p", &self.port.to_string()])
            .stdin(fs::File::open(file).unwrap())
            .output();
        assert!(output.expect("needs redis-cli").status.success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A single server or a cluster. Its methods act on every server.
pub struct Redis {
    pub servers: Vec<Server>,
}

impl Redis {
    pub fn single() -> Redis {
        Redis::with(&[])
    }

    /// A single server with further settings, such as `["--appendonly", "yes"]`.
    pub fn with(settings: &[&str]) -> Redis {
        let servers = vec![Server::new(settings)];
        Redis { servers }
    }

    /// Three masters.
    pub fn cluster() -> Redis {
        let mut redis = Redis { servers: vec![] };
        for [first, last] in [["0", "5460"], ["5461", "10922"], ["10923", "16383"]] {
            let (server, bus) = Server::in_cluster();
            server.cli(&["CLUSTER", "SET-CONFIG-EPOCH", last]);
            server.cli(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
            redis.meet(server, &bus);
        }
        redis.wait_for_cluster();
        redis
    }

    /// Gives one master of a cluster a replica, which becomes the last of `servers`.
    pub fn add_replica(&mut self, master: usize) {
        let (server, bus) = Server::in_cluster();
        self.meet(server, &bus);
        self.wait_for_cluster();
        let id = self.servers[master].cli(&["CLUSTER", "MYID"]);
        let replica = self.servers.last().unwrap();
        assert_eq!(replica.cli(&["CLUSTER", "REPLICATE", &id]), "OK");
        wait_until("the replica has caught up", || {
            replica.cli(&["INFO"]).contains("master_link_status:up")
        });
    }

    fn meet(&mut self, server: Server, bus: &str) {
        let port = server.port.to_string();
        self.cli(&["CLUSTER", "MEET", "127.0.0.1", &port, bus]);
        self.servers.push(server);
    }

    pub fn wait_for_cluster(&self) {
        wait_until("the cluster forms", || {
            let states = self.cli(&["CLUSTER", "INFO"]);
            states.matches("cluster_state:ok").count() == self.servers.len()
        });
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.servers[0].port)
    }

    /// The lines that the servers print for a command.
    pub fn cli(&self, words: &[&str]) -> String {
        let answers = self.servers.iter().map(|server| server.cli(words));
        let answers: Vec<_> = answers.filter(|answer| !answer.is_empty()).collect();
        answers.join("\n")
    }

    /// How often a command has run, also inside scripts.
    pub fn calls(&self, command: &str) -> u64 {
        let (stats, label) = (
            self.cli(&["INFO", "commandstats"]),
            format!("cmdstat_{command}:calls="),
        );
        let counts = stats
            .lines()
            .filter_map(|line| line.strip_prefix(&label)?.split(',').next());
        counts.map(|count| count.parse::<u64>().unwrap()).sum()
    }

    /// Connections are still accepted, and nothing is said on them.
    pub fn freeze(&self) {
        self.servers.iter().for_each(|server| server.signal("STOP"));
    }

    pub fn thaw(&self) {
        self.servers.iter().for_each(|server| server.signal("CONT"));
    }

    pub fn stop(&mut self) {
        self.servers.iter_mut().for_each(Server::stop);
    }

    pub fn start(&mut self) {
        self.servers.iter_mut().for_each(Server::start);
        if self.servers.len() > 1 {
            self.wait_for_cluster();
        }
    }
}
