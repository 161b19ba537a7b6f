//! The Dockerfile, the Kubernetes manifest and the alert rules, as far as they run without a
//! container engine. Addresses and paths are replaced by this machine's, and nothing else.

use crate::{
    redis::servers::{Redis, free_port},
    serve::manual::metric_names,
    support::{Connection, Host, Server, TOKEN, echo, get, wait_until},
};
use std::{
    fs::{self, File},
    net::{SocketAddr, TcpStream},
    path::Path,
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};
use tempfile::TempDir;
use yaml_rust2::{Yaml, YamlLoader};

const DOCKERFILE: &str = include_str!("../../../../../docs/recipes/Dockerfile");
const MANIFEST: &str = include_str!("../../../../../docs/recipes/kubernetes.yaml");
const ALERTS: &str = include_str!("../../../../../docs/recipes/alerts.yml");

fn instructions(name: &str) -> impl Iterator<Item = &'static str> {
    (DOCKERFILE.lines()).filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
}

fn words(instruction: &str) -> Vec<String> {
    serde_json::from_str(instructions(instruction).next().unwrap()).unwrap()
}

/// Runs the image's entry point with its variables, in `home`.
fn run_image(home: TempDir, args: &[String], variables: &[(&str, &str)]) -> Server {
    assert_eq!(words("ENTRYPOINT"), ["ringlimit"]);
    let [at, admin] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
    let here = |text: &str| {
        (text.replace("0.0.0.0:8080", &at.to_string())).replace("0.0.0.0:8081", &admin.to_string())
    };
    let of_image = instructions("ENV").map(|line| line.split_once('=').unwrap());
    let child = Command::new(env!("CARGO_BIN_EXE_ringlimit"))
        .args(args.iter().map(|arg| here(arg)))
        .envs(of_image.map(|(name, value)| (name, here(value))))
        .envs(variables.iter().copied())
        .stdout(File::create(home.path().join("output")).unwrap())
        .stderr(File::create(home.path().join("log")).unwrap())
        .current_dir(&home)
        .spawn();
    let mut server = Server {
        at,
        admin,
        child: child.unwrap(),
        home: home.into(),
    };
    wait_until("it listens", || {
        assert_eq!(server.child.try_wait().unwrap(), None, "{}", server.log());
        TcpStream::connect(admin).is_ok()
    });
    server
}

#[test]
fn the_images_own_command_serves() {
    let token = [("RINGLIMIT_ADMIN_TOKEN", TOKEN)];
    let mut server = run_image(TempDir::new().unwrap(), &words("CMD"), &token).with_key();
    assert_eq!(get("/").key("k1").to(server.at).status, 200);
    server.stop();
    assert!(server.file("ringlimit.db").exists());
}

fn object(kind: &str) -> Yaml {
    let mut objects = YamlLoader::load_from_str(MANIFEST).unwrap().into_iter();
    objects
        .find(|it| it["kind"].as_str() == Some(kind))
        .unwrap()
}

fn items(list: &Yaml) -> impl Iterator<Item = &Yaml> {
    list.as_vec().unwrap().iter()
}

fn text(value: &Yaml) -> &str {
    value.as_str().unwrap()
}

fn pod() -> Yaml {
    object("Deployment")["spec"]["template"]["spec"].clone()
}

/// The manifest's container. `more` follows its own arguments, in place of any of the same name.
fn start_pod(redis: &Redis, upstream: &Host, more: &[&str]) -> Server {
    let (home, container) = (TempDir::new().unwrap(), &pod()["containers"][0]);
    for (name, contents) in object("ConfigMap")["data"].as_hash().unwrap() {
        fs::write(home.path().join(text(name)), text(contents)).unwrap();
    }
    let mount = text(&container["volumeMounts"][0]["mountPath"]);
    let flag = |arg: &str| arg.split('=').next().map(str::to_owned);
    let own = items(&container["args"]).map(text);
    let own = own.filter(|own| more.iter().all(|other| flag(own) != flag(other)));
    let here = |arg: &str| (arg.replace(mount, ".")).replace("http://api:3000", &upstream.url());
    let args = Vec::from_iter(own.chain(more.iter().copied()).map(here));
    let url = redis.url();
    let variables = items(&container["env"]).map(|variable| {
        let secret = match text(&variable["valueFrom"]["secretKeyRef"]["key"]) {
            "redis-url" => &url,
            "admin-token" => TOKEN,
            other => panic!("the manual makes no secret {other}"),
        };
        (text(&variable["name"]), secret)
    });
    run_image(home, &args, &Vec::from_iter(variables))
}

/// The statuses of the manifest's liveness and readiness probes.
fn probe(server: &Server) -> [u16; 2] {
    let container = &pod()["containers"][0];
    ["livenessProbe", "readinessProbe"].map(|probe| {
        let probe = &container[probe]["httpGet"];
        let port = items(&container["ports"]).find(|port| port["name"] == probe["port"]);
        let at = match port.unwrap()["containerPort"].as_i64() {
            Some(8080) => server.at,
            Some(8081) => server.admin,
            other => panic!("nothing listens on {other:?}"),
        };
        get(text(&probe["path"])).to(at).status
    })
}

#[test]
fn kubernetes_waits_for_the_drain_and_the_last_request() {
    let pod = pod();
    let seconds = |flag: &str| -> i64 {
        let mut args = items(&pod["containers"][0]["args"]).map(text);
        let value = args.find_map(|arg| arg.strip_prefix(flag)?.strip_suffix('s'));
        value.unwrap().parse().unwrap()
    };
    let grace = pod["terminationGracePeriodSeconds"].as_i64().unwrap();
    assert!(grace > seconds("--drain=") + seconds("--timeout="));
}

#[test]
#[ignore = "needs redis-server"]
fn the_manifests_pod_follows_redis_and_drains_as_its_probes_expect() {
    let (mut redis, upstream) = (Redis::single(), Host::of(echo()));
    redis.stop();
    let mut pod = start_pod(&redis, &upstream, &["--redis-deadline=30s"]);
    assert_eq!(probe(&pod), [200, 503]);
    redis.start();
    wait_until("it is ready", || probe(&pod) == [200, 200]);
    pod = pod.with_key();

    pod.signal("TERM");
    wait_until("it is draining", || probe(&pod) == [200, 503]);
    let passed_on = get("/").key("k1").to(pod.at).json();
    assert_eq!(passed_on["headers"]["x-account-id"], "acme");
    pod.stop();
}

/// A client that keeps its connection for as long as it may, and never tries a request again.
fn keep_asking(
    endpoints: &Mutex<[SocketAddr; 2]>,
    lane: usize,
    done: &AtomicBool,
    sent: &AtomicU64,
) {
    let mut connection = None;
    while !done.load(Relaxed) {
        let open = || Connection::open(endpoints.lock().unwrap()[lane % 2]);
        let reply = connection.get_or_insert_with(open).ask(&get("/").key("k1"));
        assert_eq!(reply.status, 200, "{reply:?}");
        sent.fetch_add(1, Relaxed);
        connection.take_if(|_| reply.header("Connection") == Some("close"));
        thread::sleep(Duration::from_millis(2));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_rolling_restart_on_redis_drops_no_request_and_no_count() {
    for counting in ["--counting=exact", "--counting=local-first"] {
        let (redis, upstream) = (Redis::single(), Host::of(echo()));
        let start = || {
            let flags = [counting, "--drain=2s", "--redis-deadline=30s"];
            let pod = start_pod(&redis, &upstream, &flags);
            let roomy = "tiers = []\nip = { limit = 1000000 }\n\
                         limits = [{ name = 'daily', limit = 1000000, per = '1d', by = ['account'] }]";
            pod.reload(roomy);
            pod.with_key()
        };
        let mut pods = [start(), start()];
        let endpoints = Mutex::new(pods.each_ref().map(|pod| pod.at));
        let (done, sent) = (AtomicBool::new(false), AtomicU64::new(0));
        thread::scope(|scope| {
            let _ends_the_clients = SetOnDrop(&done);
            for lane in 0..4 {
                let (endpoints, done, sent) = (&endpoints, &done, &sent);
                scope.spawn(move || keep_asking(endpoints, lane, done, sent));
            }
            for (number, pod) in pods.iter_mut().enumerate() {
                let admitted = r#"requests_total{outcome="admitted"}"#;
                wait_until("the old pod is busy", || pod.metric(admitted) > 50);
                let mut old = std::mem::replace(pod, start());
                // As in Kubernetes, the signal comes before the pod has left the endpoints.
                old.signal("TERM");
                wait_until("it is draining", || probe(&old) == [200, 503]);
                endpoints.lock().unwrap()[number] = pod.at;
                assert!(old.child.wait().unwrap().success(), "{}", old.log());
                wait_until("the new pod is busy", || pod.metric(admitted) > 50);
            }
        });
        let mut counted = || {
            pods[0].stop();
            pods[1].stop();
            let status = start().status_of("acme");
            let daily = status["windows"].as_array().unwrap().last().unwrap();
            daily["used"].as_u64()
        };
        assert_eq!(counted(), Some(sent.into_inner()), "{counting}");
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn the_alerts_use_only_metrics_of_the_manual() {
    let names = metric_names();
    for used in ALERTS.split("ringlimit_").skip(1) {
        let name = used
            .split(|it: char| it != '_' && !it.is_alphanumeric())
            .next()
            .unwrap();
        assert!(names.contains(name.trim_end_matches("_bucket")), "{name}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_each_alert_fires_only_when_things_go_wrong() {
    let (server, here) = (Server::start(&[]), Path::new(env!("CARGO_MANIFEST_DIR")));
    get("/").to(server.at);
    fs::write(
        server.file("metrics"),
        get("/metrics").to(server.admin).text,
    )
    .unwrap();
    for args in [
        "check metrics",
        "check rules ../docs/recipes/alerts.yml",
        "test rules tests/http/serve/alerts.test.yml",
    ] {
        let mut promtool = Command::new("promtool");
        promtool.args(args.split(' ')).current_dir(here);
        promtool.stdin(File::open(server.file("metrics")).unwrap());
        let output = promtool.output().expect("needs promtool");
        assert!(output.status.success(), "{output:?}");
    }
}
