//! `ringlimit serve` and nginx as processes on loopback, for the benchmarks of the proxy.

use anyhow::{Context, Result, ensure};
use std::{
    env, fs,
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};
use tempfile::TempDir;

pub const KEY: &str = "rl_0123456789abcdef0123456789abcdef0123456789abcdef";

pub struct Server {
    process: Child,
    pub address: String,
    home: TempDir,
}

impl Server {
    pub fn start(mut command: Command, address: String, home: TempDir) -> Result<Server> {
        let process = command.current_dir(&home).stdout(Stdio::null()).spawn();
        let server = Server {
            process: process.with_context(|| format!("cannot run {command:?}"))?,
            address,
            home,
        };
        let is_up = |_| {
            sleep(Duration::from_millis(500));
            TcpStream::connect(&server.address).is_ok()
        };
        ensure!((0..120).any(is_up), "a server did not start");
        Ok(server)
    }

    /// `http` is what that block holds, with a server on port 80.
    pub fn nginx(http: &str) -> Result<Server> {
        let (home, address) = (TempDir::new()?, free_address()?);
        let http = http.replace("listen 80;", &format!("listen {address};"));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path .;")).concat();
        let configuration = format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{ access_log off; keepalive_requests 100000000; {folders} {http} }}"
        );
        fs::write(home.path().join("nginx.conf"), configuration)?;
        let mut nginx = Command::new("nginx");
        nginx.args(["-p", ".", "-e", "stderr", "-c", "nginx.conf"]);
        Server::start(nginx, address, home)
    }

    /// The program beside this one.
    pub fn built_program() -> Result<PathBuf> {
        Ok(env::current_exe()?.with_file_name("ringlimit"))
    }

    pub fn ringlimit(policy: &str, flags: &str) -> Result<Server> {
        let program = Server::built_program()?;
        Server::serve(Command::new(&program), &program, policy, flags)
    }

    /// Under valgrind, for [`instructions`](Self::instructions).
    pub fn counted(program: &Path, policy: &str, flags: &str) -> Result<Server> {
        let mut valgrind = Command::new("valgrind");
        valgrind.args(["-q", "--tool=callgrind", "--callgrind-out-file=counts"]);
        valgrind.arg(program);
        Server::serve(valgrind, program, policy, flags)
    }

    fn serve(mut serve: Command, program: &Path, policy: &str, flags: &str) -> Result<Server> {
        let (home, address) = (TempDir::new()?, free_address()?);
        let accounts = format!("account,key\nacme,{KEY}\n");
        fs::write(home.path().join("accounts.csv"), accounts)?;
        fs::write(home.path().join("policy.toml"), policy)?;
        let mut import = Command::new(program);
        import.args(["import", "accounts.csv", "--db", "ringlimit.db"]);
        let imported = import.current_dir(&home).output();
        ensure!(imported.context("build ringlimit first")?.status.success());
        let usual = format!("serve --threads 1 --policy policy.toml --admin 0 --listen {address}");
        serve.args(usual.split(' ')).args(flags.split(' '));
        serve.env("RINGLIMIT_ADMIN_TOKEN", "unused");
        Server::start(serve, address, home)
    }

    /// Those that it takes while `work` runs. It can be asked once.
    pub fn instructions(self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
        let tell = |command: &str| -> Result<()> {
            let mut vgdb = Command::new("vgdb");
            vgdb.args([&format!("--pid={}", self.process.id()), command]);
            ensure!(vgdb.output()?.status.success(), "vgdb could not {command}");
            Ok(())
        };
        tell("zero")?;
        work()?;
        tell("dump")?;
        let counts = fs::read_to_string(self.home.path().join("counts.1"))?;
        let total = counts
            .lines()
            .find_map(|line| line.strip_prefix("summary: "));
        Ok(total.context("valgrind gave no total")?.parse()?)
    }

    /// Of all its threads, with the kernel's work for them.
    pub fn cpu_nanoseconds(&self) -> Result<f64> {
        let of_thread = |thread: &Path| -> Option<f64> {
            let times = fs::read_to_string(thread.join("schedstat")).ok()?;
            times.split(' ').next()?.parse().ok()
        };
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id()))?;
        Ok((threads.filter_map(|thread| of_thread(&thread.ok()?.path()))).sum())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

pub fn free_address() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
}

pub fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
